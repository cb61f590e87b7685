// The device that a command plans for or runs on, and whether its cases fit there.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <kukri/host/device.hpp>

#include "cli/case.hpp"
#include "runtime/jit/platform.hpp"

namespace kukri::cli {

struct Target {
  DeviceInfo info{};
  std::string name{};
};

/// Sends the runtime's calls to this kind of device.
Device& choose_device(runtime::DeviceKind kind);

/// Chooses the device and describes it, or an H100 in place of a missing GPU. Refuses a case that no GPU could hold.
Target planning_target(runtime::DeviceKind kind, const std::vector<Case>& cases);

/// Chooses the GPU and describes it. Refuses a case that does not fit in its free memory. If there is no GPU, the
/// message starts with `need`.
Target gpu_target(const std::vector<Case>& cases, std::string_view need);

void require_free_gpu_memory(const std::vector<Case>& cases);

/// Throws with the bytes needed, and `limit`, if a case needs more of this kind of memory than is available.
void require_room(const std::vector<Case>& cases, double (*need)(const Case&), const char* memory, double available,
                  std::string_view limit);

/// Puts the file in force, or if the path is empty the one that KUKRI_TUNING_FILE names.
void use_tuning(const std::filesystem::path& path);

}  // namespace kukri::cli
