// `kukri info`.
#include "cli/commands/commands.hpp"
#include "cli/support/output.hpp"
#include "runtime/jit/cache.hpp"

namespace kukri::cli {
namespace {

std::string line(std::string_view name, std::string_view value) { return fmt::format("{:<17}{}\n", name, value); }

std::string cuda_version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

std::string gpus(bool has_driver) {
  if (!has_driver) return line("GPU", "none: no NVIDIA driver is installed");
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return line("GPU", fmt::format("none: {}", cudaGetErrorString(error)));
  }
  std::string text;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp gpu{};
    require(cudaGetDeviceProperties(&gpu, ordinal), "describe a GPU");
    text +=
        line(fmt::format("GPU {}", ordinal),
             fmt::format("{}, compute capability {}.{}, {} SMs, {} MiB of L2, {} MiB of memory", gpu.name, gpu.major,
                         gpu.minor, gpu.multiProcessorCount, gpu.l2CacheSize >> 20, gpu.totalGlobalMem >> 20));
  }
  return text;
}

std::string emulator() {
  const runtime::Platform* platform = nullptr;
  DeviceInfo emulated;
  Status status = runtime::find_platform(runtime::DeviceKind::emulator, platform);
  if (status.ok()) status = platform->device().describe(emulated);
  if (!status.ok()) return fmt::format("none: {}", status.message());
  return fmt::format("compute capability {}.{}, {} SMs; choose it with --device=emu or KUKRI_DEVICE=emu",
                     emulated.capability / 10, emulated.capability % 10, emulated.sm_count);
}

bool info(const Benchmarks& benchmarks) {
  int driver = 0;  // Stays 0 if there is none.
  require(cudaDriverGetVersion(&driver), "ask for the driver's version");
  // Without a driver the runtime may refuse to say, and then it is the one that the tool was built with.
  int cuda_runtime = CUDART_VERSION;
  if (driver != 0) require(cudaRuntimeGetVersion(&cuda_runtime), "ask for the CUDA runtime's version");
  std::filesystem::path headers;
  const Status found = runtime::find_toolkit_headers(headers);
  const runtime::CacheUsage usage = runtime::cache_usage();

  std::string text = line("kukri", KUKRI_VERSION) + gpus(driver != 0) + line("Emulator", emulator());
  text += line("Driver", driver != 0 ? "for CUDA " + cuda_version(driver) : "none");
  text += line("CUDA runtime", cuda_version(cuda_runtime));
  text += line("NVRTC", runtime::compiler_version());
  for (const Benchmark& benchmark : benchmarks) {
    for (const auto& [name, version] : benchmark.libraries) text += line(name, version());
  }
  text += line("Toolkit headers", found.ok() ? headers.string() : found.message());
  text += line("Kernel cache", fmt::format("{} ({} kernels, {:.1f} MiB)", runtime::cache_directory().string(),
                                           usage.kernels, static_cast<double>(usage.bytes) / 0x1p20));
  show(text);
  return true;
}

}  // namespace

Command info_command(const Benchmarks& benchmarks) {
  return {"info", "Show the GPUs, the emulator, the toolkit and the kernel cache",
          [&](const GivenFlags&) { return info(benchmarks); }};
}

}  // namespace kukri::cli
