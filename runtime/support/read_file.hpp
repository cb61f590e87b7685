// Reads a file that a user names, which may be of any size or have no end.
#pragma once

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// All its bytes. A failure gives the cause without the path.
inline Status read_file(const std::filesystem::path& path, size_t most_mebibytes, std::string& text) {
  constexpr std::streamsize kChunk = 1 << 16;
  std::ifstream file(path, std::ios::binary);
  std::string chunk(kChunk, '\0');
  text.clear();
  while (file) {
    text.append(chunk, 0, file.read(chunk.data(), kChunk).gcount());
    if (text.size() > most_mebibytes << 20) {
      return Status::error(StatusCode::invalid_argument, "it is larger than the limit of %zu MiB", most_mebibytes);
    }
  }
  if (file.eof()) return {};
  return Status::error(StatusCode::invalid_argument, "%s", std::generic_category().message(errno).c_str());
}

}  // namespace kukri::runtime
