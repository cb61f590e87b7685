#include "cli/target.hpp"

#include "cli/case_text.hpp"
#include "cli/error.hpp"
#include "cli/operands.hpp"
#include "runtime/exec/tuning.hpp"

namespace kukri::cli {
namespace {

std::string gpu_name() {
  int ordinal = 0;
  cudaDeviceProp properties{};
  require(cudaGetDevice(&ordinal), "find the GPU");
  require(cudaGetDeviceProperties(&properties, ordinal), "describe the GPU");
  return properties.name;
}

}  // namespace

Device& choose_device(runtime::DeviceKind kind) {
  const runtime::Platform* platform = nullptr;
  require(runtime::find_platform(kind, platform));
  runtime::choose_platform(platform);
  return platform->device();
}

Target planning_target(runtime::DeviceKind kind, const std::vector<Case>& cases) {
  require_room(cases, bytes_needed, "GPU", kMostBytes, "more than any GPU has");
  DeviceInfo info;
  const Status status = choose_device(kind).describe(info);
  if (kind == runtime::DeviceKind::emulator) {
    require(status);
    return {info, "the emulator"};
  }
  return status.ok() ? Target{info, gpu_name()} : Target{.name = "an H100, as there is no GPU here"};
}

Target gpu_target(const std::vector<Case>& cases, std::string_view need) {
  DeviceInfo info;
  within(need, [&] { require(choose_device(runtime::DeviceKind::gpu).describe(info)); });
  require_free_gpu_memory(cases);
  return {info, gpu_name()};
}

void require_free_gpu_memory(const std::vector<Case>& cases) {
  size_t free = 0;
  size_t total = 0;
  require(cudaMemGetInfo(&free, &total), "ask for the GPU's free memory");
  require_room(cases, bytes_needed, "GPU", static_cast<double>(free), fmt::format("but {} bytes are free", free));
}

void require_room(const std::vector<Case>& cases, double (*need)(const Case&), const char* memory, double available,
                  std::string_view limit) {
  for (const Case& gemm : cases) {
    if (const double needed = need(gemm); needed > available) {
      fail("{} needs {:.0f} bytes ({:.1f} GiB) of {} memory with {}, {}", label(gemm), needed, needed / 0x1p30, memory,
           gemm.routine ? "its copies" : "its f64 reference", limit);
    }
  }
}

void use_tuning(const std::filesystem::path& path) {
  runtime::reset_tuning();
  std::shared_ptr<const runtime::Tuning> tuning;
  require(path.empty() ? runtime::current_tuning(tuning) : runtime::set_tuning(path.c_str()));
}

}  // namespace kukri::cli
