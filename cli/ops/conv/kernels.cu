#include "cli/harness/launch.cuh"
#include "cli/ops/conv/reference.hpp"

namespace kukri::cli {
namespace {

/// Each row of the grid adds one share of every element to a result that starts as zeros.
__global__ void __launch_bounds__(kThreads) convolution_kernel(ConvTerms terms, double* result) {
  for (int64_t index = my_first_element(); index < terms.elements(); index += threads_in_row()) {
    atomicAdd(result + index, terms.share_of(index, blockIdx.y, gridDim.y));
  }
}

}  // namespace

void convolve_in_f64(const ConvTerms& terms, double* x, const DeviceContext& device) {
  if (device.emulated) {
    for (int64_t index = 0; index < terms.elements(); ++index) x[index] = terms.share_of(index, 0, 1);
    return;
  }
  device.set_bytes(x, 0, terms.elements() * sizeof(double));
  const int64_t across = std::min(ceil_div<int64_t>(terms.elements(), kThreads), kBlocks);
  const dim3 grid(static_cast<unsigned>(across),
                  static_cast<unsigned>(std::min(kBlocks / across, terms.most_shares())));
  DeviceContext::require_launch(try_launch(convolution_kernel, grid, device.stream, terms, x), "compute the reference");
}

}  // namespace kukri::cli
