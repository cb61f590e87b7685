#include "runtime/jit/platform.hpp"

#include <atomic>
#include <cstdlib>
#include <utility>

namespace kukri::runtime {
namespace {

std::atomic<const Platform*> chosen = nullptr;
thread_local const Platform* of_thread = nullptr;

}  // namespace

Status parse_device(const std::string& name, DeviceKind& kind) {
  if (name != "gpu" && name != "emu") {
    return Status::error(StatusCode::invalid_argument, "'%s' is not a device: write gpu, or emu for the CPU emulator",
                         name.c_str());
  }
  kind = name == "gpu" ? DeviceKind::gpu : DeviceKind::emulator;
  return {};
}

Status device_from_environment(DeviceKind& kind) {
  const char* const name = std::getenv("KUKRI_DEVICE");
  const Status status = parse_device(name != nullptr && *name != '\0' ? name : "gpu", kind);
  return status.ok() ? Status{} : Status::error(status.code(), "KUKRI_DEVICE: %s", status.message());
}

Status find_platform(DeviceKind kind, const Platform*& platform) {
  if (kind == DeviceKind::gpu) {
    platform = &kGpuPlatform;
    return {};
  }
#ifdef KUKRI_HAS_EMULATOR
  platform = &kEmulatorPlatform;
  return {};
#else
  return Status::error(StatusCode::no_device,
                       "this build of kukri has no emulator: install Boost.Context and build with "
                       "-DKUKRI_BUILD_EMULATOR=ON");
#endif
}

void choose_platform(const Platform* platform) { chosen = platform; }

ThreadPlatform::ThreadPlatform(const Platform& platform) : outer_(std::exchange(of_thread, &platform)) {}

ThreadPlatform::~ThreadPlatform() { of_thread = outer_; }

Status current_platform(const Platform*& platform) {
  platform = of_thread != nullptr ? of_thread : chosen.load();
  if (platform != nullptr) return {};
  DeviceKind kind{};
  KUKRI_TRY(device_from_environment(kind));
  KUKRI_TRY(find_platform(kind, platform));
  const Platform* none = nullptr;
  chosen.compare_exchange_strong(none, platform);
  return {};
}

Status open_device(const Platform*& platform, DeviceInfo& info) {
  KUKRI_TRY(current_platform(platform));
  return platform->device().describe(info);
}

Status open_device(const Platform*& platform, cudaStream_t stream, DeviceInfo& info) {
  KUKRI_TRY(current_platform(platform));
  return platform->device().describe_for(stream, info);
}

}  // namespace kukri::runtime
