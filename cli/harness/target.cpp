#include "cli/harness/target.hpp"

#include <unistd.h>

#include <kukri/runtime.hpp>

#include "cli/harness/bench.hpp"

namespace kukri::cli {
namespace {

std::string gpu_name() {
  int ordinal = 0;
  cudaDeviceProp properties{};
  require(cudaGetDevice(&ordinal), "find the GPU");
  require(cudaGetDeviceProperties(&properties, ordinal), "describe the GPU");
  return properties.name;
}

/// Returns the largest need, or throws with it and `limit`.
size_t require_room(const std::vector<Job>& jobs, bool emulated, double available, std::string_view limit) {
  double most = 0;
  for (const Job& job : jobs) {
    most = std::max(most, bytes_needed(job, emulated));
    if (most <= available) continue;
    fail("{} needs {:.0f} bytes ({:.1f} GiB) of {} memory with {}, {}", job.subject->label(), most, most / 0x1p30,
         emulated ? "host" : "GPU", job.subject->benchmark->style.extra_memory, limit);
  }
  return static_cast<size_t>(most);
}

}  // namespace

Device& choose_device(runtime::DeviceKind kind) {
  const runtime::Platform* platform = nullptr;
  require(runtime::find_platform(kind, platform));
  runtime::choose_platform(platform);
  return platform->device();
}

Target planning_target(runtime::DeviceKind kind, const std::vector<Job>& jobs) {
  require_room(jobs, false, kMostBytes, "more than any GPU has");
  DeviceInfo info;
  const Status status = choose_device(kind).describe(info);
  if (kind == runtime::DeviceKind::emulator) {
    require(status);
    return {info, "the emulator"};
  }
  return status.ok() ? Target{info, gpu_name()} : Target{.name = "an H100, as there is no GPU here"};
}

Target running_target(runtime::DeviceKind kind, const std::vector<Job>& jobs, std::string_view need) {
  const bool emulated = kind == runtime::DeviceKind::emulator;
  require_experiment(jobs.front());
  DeviceInfo info;
  within(emulated ? "" : need, [&] { require(choose_device(kind).describe(info)); });
  require_memory(kind, jobs);
  return {info, emulated ? "emulator" : gpu_name()};
}

size_t require_memory(runtime::DeviceKind kind, const std::vector<Job>& jobs) {
  if (kind == runtime::DeviceKind::emulator) {
    const int64_t memory = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    return require_room(jobs, true, static_cast<double>(memory), fmt::format("but this machine has {} bytes", memory));
  }
  size_t free = 0;
  size_t total = 0;
  require(cudaMemGetInfo(&free, &total), "ask for the GPU's free memory");
  return require_room(jobs, false, static_cast<double>(free), fmt::format("but {} bytes are free", free));
}

void use_tuning(const std::filesystem::path& path) {
  runtime::reset_tuning();
  std::shared_ptr<const runtime::Tuning> tuning;
  require(path.empty() ? runtime::current_tuning(tuning) : load_tuning(path.c_str()));
}

}  // namespace kukri::cli
