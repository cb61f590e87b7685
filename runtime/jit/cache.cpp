// An entry is a line with the hash of the binary, then the key and a NUL, then the binary. The file is named by the
// hash of the key, and the key inside settles any collision. It is written as a draft under a random name, and then
// renamed.
#include "runtime/jit/cache.hpp"

#include <fmt/format.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>
#include <vector>

namespace kukri::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".kernel";
constexpr std::string_view kDraftExtension = ".kernel-draft";

std::string digest(std::string_view bytes) { return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes)); }

std::string preamble(std::string_view key, std::string_view binary) {
  return fmt::format("{}\n{}{}", digest(binary), key, '\0');
}

fs::path from_environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// The folder's files that have this extension. What cannot be listed is left out.
std::vector<fs::path> files_in(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::directory_iterator(); file.increment(error)) {
    if (file->path().extension() == extension) files.push_back(file->path());
  }
  return files;
}

/// A process that is killed leaves its draft behind. Taking one from a writer that is merely slow only loses an entry.
void remove_old_drafts(const fs::path& folder) {
  const fs::file_time_type limit = fs::file_time_type::clock::now() - std::chrono::minutes(10);
  for (const fs::path& draft : files_in(folder, kDraftExtension)) {
    if (std::error_code error; fs::last_write_time(draft, error) < limit) fs::remove(draft, error);
  }
}

/// A write past RLIMIT_FSIZE sends its thread SIGXFSZ, which ends the process unless it is blocked and then taken.
bool write_file(const fs::path& path, std::string_view first, std::string_view second) {
  sigset_t too_large;
  sigset_t before;
  sigemptyset(&too_large);
  sigaddset(&too_large, SIGXFSZ);
  std::ofstream file(path, std::ios::binary);
  pthread_sigmask(SIG_BLOCK, &too_large, &before);
  file << first << second;
  file.close();
  if (constexpr timespec kNoWait{}; !file) sigtimedwait(&too_large, nullptr, &kNoWait);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return file.good();
}

}  // namespace

fs::path cache_directory() {
  if (fs::path chosen = from_environment("KUKRI_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path xdg = from_environment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "kukri";
  const fs::path home = from_environment("HOME");
  return home.empty() ? home : home / ".cache" / "kukri";
}

CacheUsage cache_usage() {
  CacheUsage usage;
  for (const fs::path& entry : files_in(cache_directory(), kExtension)) {
    std::error_code error;
    const uintmax_t bytes = fs::file_size(entry, error);
    if (error) continue;
    ++usage.kernels;
    usage.bytes += bytes;
  }
  return usage;
}

std::optional<std::string> read_cache(std::string_view key) {
  const fs::path folder = cache_directory();
  if (folder.empty()) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(folder / (digest(key) += kExtension), std::ios::binary).rdbuf();
  const std::string entry = std::move(contents).str();
  const size_t start = preamble(key, {}).size();
  if (entry.size() < start) return std::nullopt;
  std::string binary = entry.substr(start);
  if (!entry.starts_with(preamble(key, binary))) return std::nullopt;
  return binary;
}

void write_cache(std::string_view key, std::string_view binary) {
  const fs::path folder = cache_directory();
  if (folder.empty()) return;
  std::error_code error;
  fs::create_directories(folder, error);
  remove_old_drafts(folder);
  std::random_device random;
  const fs::path draft = folder / fmt::format("{:08x}{:08x}{}", random(), random(), kDraftExtension);
  if (write_file(draft, preamble(key, binary), binary)) fs::rename(draft, folder / (digest(key) += kExtension), error);
  fs::remove(draft, error);
}

}  // namespace kukri::runtime
