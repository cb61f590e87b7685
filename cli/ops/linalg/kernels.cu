#include "cli/harness/launch.cuh"
#include "cli/ops/linalg/reference.hpp"

namespace kukri::cli {
namespace {

/// A warp takes a row at a time. Left to aim at more than 2 blocks on an SM, the compiler would spill registers.
__global__ void __launch_bounds__(kThreads, 2) vector_kernel(Operator matrix, const Probe* x, Probe* y) {
  const int lane = static_cast<int>(threadIdx.x) % 32;
  for (int64_t line = my_first_element() / 32; line < matrix.lines(); line += threads_in_row() / 32) {
    const Probe mine = matrix.times(x, line, lane, 32);
    const Probe sum{{sum_over_warp(mine.value.re), sum_over_warp(mine.value.im)}, sum_over_warp(mine.squares)};
    if (lane == 0) y[line] = sum;
  }
}

}  // namespace

void fill(const RotatingBuffer& buffer, const RandomMatrix& matrix, const DeviceContext& device) {
  fill_copies(buffer, matrix, buffer.elements(), device);
}

void multiply_in_f64(const Operator& matrix, const Probe* x, Probe* y, const DeviceContext& device) {
  if (device.emulated) {
    for (int64_t line = 0; line < matrix.lines(); ++line) y[line] = matrix.times(x, line, 0, 1);
    return;
  }
  const auto blocks = static_cast<unsigned>(std::min(ceil_div<int64_t>(matrix.lines(), kThreads / 32), kBlocks));
  DeviceContext::require_launch(try_launch(vector_kernel, blocks, device.stream, matrix, x, y), "compute the residual");
}

}  // namespace kukri::cli
