// Kernels for the GPU: NVRTC compiles them and the CUDA runtime loads them.
#include <cuda_runtime_api.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <kukri/host/cuda_device.hpp>

#include "runtime/jit/compiler.hpp"
#include "runtime/jit/platform.hpp"

namespace kukri::runtime {
namespace {

Status compile_cubin(const Source& source, int capability, Compiled& compiled) {
  return compile_for_gpu(translation_unit(source), capability, compiled);
}

Status load_cubin(const std::string& binary, const void*& function) {
  const detail::AllowedInCapture allowed;
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  KUKRI_TRY(
      kukri::detail::to_status(cudaLibraryLoadData(&library, binary.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
                               "load a compiled kernel"));
  KUKRI_TRY(
      kukri::detail::to_status(cudaLibraryEnumerateKernels(&kernel, 1, library), "find the kernel in its binary"));
  function = kernel;
  return {};
}

}  // namespace

std::string translation_unit(const Source& source) {
  return fmt::format("{}template __global__ void kukri::entry<Body, {}>(const __grid_constant__ {});\n",
                     source.declarations, fmt::join(source.arguments, ", "),
                     fmt::join(source.arguments, ", const __grid_constant__ "));
}

const Platform kGpuPlatform{cuda_device, compile_cubin, load_cubin};

}  // namespace kukri::runtime
