// What the tool's own kernels share. A kernel over a RotatingBuffer gives each copy one row of the grid, whose threads
// stride through its elements.
#pragma once

#include <algorithm>
#include <type_traits>

#include "cli/harness/device_context.hpp"

namespace kukri::cli {

inline constexpr int kThreads = 256;
inline constexpr int64_t kBlocks = 8192;  ///< Enough to fill any GPU.

inline dim3 grid_over(const RotatingBuffer& buffer) {
  const auto across =
      std::min(ceil_div<int64_t>(buffer.elements(), kThreads), ceil_div<int64_t>(kBlocks, buffer.count));
  return {static_cast<unsigned>(across), static_cast<unsigned>(buffer.count)};
}
__device__ inline int my_copy() { return static_cast<int>(blockIdx.y); }
__device__ inline int64_t my_first_element() { return (int64_t{blockIdx.x} * kThreads) + threadIdx.x; }
__device__ inline int64_t threads_in_row() { return int64_t{gridDim.x} * kThreads; }

/// All of a warp's threads call it.
__device__ inline double sum_over_warp(double mine) {
  for (int distance = 16; distance > 0; distance /= 2) mine += __shfl_xor_sync(~0U, mine, distance);
  return mine;
}

/// Returns this launch's own error, where cudaGetLastError() might return one that the library has handled.
template <class... Parameters>
cudaError_t try_launch(void (*kernel)(Parameters...), dim3 grid, cudaStream_t stream,
                       std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {static_cast<void*>(&arguments)...};
  return cudaLaunchKernel(kernel, grid, kThreads, addresses, 0, stream);
}

template <class Values>
__global__ void __launch_bounds__(kThreads) fill_kernel(RotatingBuffer buffer, Values values, int64_t count) {
  const AnyView copy = buffer.at(my_copy());
  for (int64_t index = my_first_element(); index < count; index += threads_in_row()) values.fill(copy, index);
}

/// Calls `values.fill(copy, index)` for each index below `count`. All copies get the same values, so one reference
/// serves every call.
template <class Values>
void fill_copies(const RotatingBuffer& buffer, const Values& values, int64_t count, const DeviceContext& device) {
  if (count == 0) return;
  if (device.emulated) {
    for (int64_t index = 0; index < count; ++index) values.fill(buffer.first, index);
    return;
  }
  DeviceContext::require_launch(
      try_launch(fill_kernel<Values>, grid_over(buffer), device.stream, buffer, values, count), "fill the inputs");
}

}  // namespace kukri::cli
