// The device that a command plans for or runs on, and whether its jobs fit there.
#pragma once

#include "cli/harness/plan.hpp"

namespace kukri::cli {

struct Target {
  DeviceInfo info{};
  std::string name{};
};

/// Sends the runtime's calls to this kind of device.
Device& choose_device(runtime::DeviceKind kind);

/// Chooses the device and describes it, or an H100 in place of a missing GPU. Refuses a job that no GPU could hold.
Target planning_target(runtime::DeviceKind kind, const std::vector<Job>& jobs);

/// Chooses the device and describes it. Refuses a job that cannot be checked, or does not fit in its memory. If there
/// is no GPU, the message starts with `need`.
Target running_target(runtime::DeviceKind kind, const std::vector<Job>& jobs, std::string_view need);

/// The largest bytes_needed(). Throws if the device has less.
size_t require_memory(runtime::DeviceKind kind, const std::vector<Job>& jobs);

/// Puts the file in force, or if the path is empty the one that KUKRI_TUNING_FILE names.
void use_tuning(const std::filesystem::path& path);

}  // namespace kukri::cli
