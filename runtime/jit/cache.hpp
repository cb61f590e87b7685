// Compiled kernels on disk. Any number of processes may share the folder, and any file in it may be deleted.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace kukri::runtime {

/// KUKRI_CACHE_DIR, else kukri/ in the XDG cache folder. Empty if there is neither, and then nothing is cached.
std::filesystem::path cache_directory();

struct CacheUsage {
  size_t kernels = 0;
  uintmax_t bytes = 0;
};
CacheUsage cache_usage();

/// The binary stored under `key`, the text of everything that it depends on. A damaged entry counts as none.
std::optional<std::string> read_cache(std::string_view key);

/// An entry appears whole or not at all. Failure is not reported: it only costs a later process a compile.
/// It also clears away what writers that were killed ten minutes ago or more have left.
void write_cache(std::string_view key, std::string_view binary);

}  // namespace kukri::runtime
