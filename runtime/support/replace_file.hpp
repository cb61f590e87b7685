// Rewrites a file that others may be reading or rewriting.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// Calls `compose`, which may read the file, while no other such call can change it, and gives the file that text.
/// Readers see the old text or the new, whenever the process dies. After a failure the file is as it was.
Status replace_file(const std::filesystem::path& path, const std::function<Status(std::string& text)>& compose);

}  // namespace kukri::runtime
