// Kernels for the emulator: the host compiler makes each a shared object, and the dynamic loader opens it.
#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include <kukri/emulator/device.hpp>

#include "runtime/jit/host_compiler.hpp"
#include "runtime/jit/platform.hpp"

namespace kukri::runtime {
namespace {

constexpr const char* kEntrySymbol = "kukri_entry";

Status compile_shared_object(const Source& source, int /*capability*/, Compiled& compiled) {
  const std::string unit = fmt::format(R"({}extern "C" [[gnu::visibility("default")]] const void* const {} =
    reinterpret_cast<const void*>(&kukri::emulator::entry<Body, {}>);
)",
                                       source.declarations, kEntrySymbol, fmt::join(source.arguments, ", "));
  return compile_for_emulator(unit, compiled);
}

Status load_failure(const char* cause) {
  return Status::error(StatusCode::device_error, "could not load an emulated kernel: %s", cause);
}

/// A file in memory needs no folder that is writable and allows programs.
Status load_shared_object(const std::string& binary, const void*& function) {
  // It stays open: the loader knows a library by its path, so no later kernel may get the same number.
  const int descriptor = memfd_create("kukri-kernel", MFD_CLOEXEC);
  if (descriptor < 0) return load_failure(std::generic_category().message(errno).c_str());
  // A debugger opens this path too, and would take "self" for its own process.
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical("/proc/self/fd", error) / std::to_string(descriptor);
  if (error || !(std::ofstream(path, std::ios::binary) << binary << std::flush)) {
    close(descriptor);
    return load_failure("its file in /proc/self/fd cannot be written");
  }
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    close(descriptor);
    return load_failure(dlerror());
  }
  const void* const entry = dlsym(library, kEntrySymbol);
  if (entry == nullptr) return load_failure(dlerror());
  function = *static_cast<const void* const*>(entry);
  return {};
}

}  // namespace

const Platform kEmulatorPlatform{emulator::device, compile_shared_object, load_shared_object};

}  // namespace kukri::runtime
