// A device together with the tools that turn source text into a kernel for it, and which of them the runtime uses.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <kukri/host/device.hpp>
#include <kukri/host/status.hpp>

#include "runtime/jit/compiler.hpp"

namespace kukri::runtime {

/// One kernel, in words that every platform understands.
struct Source {
  std::string declarations;            ///< C++ that names the kernel's class `Body`.
  std::vector<std::string> arguments;  ///< The types that `Body::run` takes.
  std::string user_code{};             ///< The option whose text the declarations hold, under a #line of that name.
};

/// The text that NVRTC compiles.
std::string translation_unit(const Source& source);

/// Many threads may call these functions at once.
struct Platform {
  Device& (*device)();
  /// Goes through the cache on disk, and does not need the device.
  Status (*compile)(const Source& source, int capability, Compiled& compiled);
  /// Gives Kernel::function. The binary must stay where it is until the process ends.
  Status (*load)(const std::string& binary, const void*& function);
};

extern const Platform kGpuPlatform;
/// Defined only if KUKRI_HAS_EMULATOR is.
extern const Platform kEmulatorPlatform;

enum class DeviceKind : uint8_t { gpu, emulator };

/// Reads `gpu` or `emu`.
Status parse_device(const std::string& name, DeviceKind& kind);

/// What KUKRI_DEVICE names. If it is unset or empty, that is the GPU.
Status device_from_environment(DeviceKind& kind);

/// Fails for the emulator in a build without it.
Status find_platform(DeviceKind kind, const Platform*& platform);

/// Sends the later calls of all threads to this platform, or with null to the one that KUKRI_DEVICE names.
void choose_platform(const Platform* platform);

/// While it lives, the calling thread's calls go to this platform, whatever the other threads use.
class ThreadPlatform {
 public:
  explicit ThreadPlatform(const Platform& platform);
  ThreadPlatform(const ThreadPlatform&) = delete;
  ThreadPlatform& operator=(const ThreadPlatform&) = delete;
  ~ThreadPlatform();

 private:
  const Platform* outer_;
};

Status current_platform(const Platform*& platform);

/// The current platform, and a description of its device.
Status open_device(const Platform*& platform, DeviceInfo& info);
/// The same for a call on this stream, which may have only a part of the GPU.
Status open_device(const Platform*& platform, cudaStream_t stream, DeviceInfo& info);

}  // namespace kukri::runtime
