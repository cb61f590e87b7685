#include "cli/site.hpp"

#include <cstring>

#include "cli/error.hpp"
#include "cli/kernels.hpp"

namespace kukri::cli {

using runtime::DeviceKind;

void Site::fill(const Ring& ring, const RandomMatrix& matrix) const {
  if (ring.elements() == 0) return;
  if (kind == DeviceKind::gpu) return require(cli::fill(ring, matrix, stream), "fill the inputs");
  for (int number = 0; number < ring.count; ++number) {
    for (int64_t index = 0; index < ring.elements(); ++index) matrix.fill(ring.at(number), index);
  }
}

void Site::multiply(const Operator& matrix, const Probe* x, Probe* y) const {
  if (kind == DeviceKind::gpu) return require(multiply_in_f64(matrix, x, y, stream), "compute the residual");
  for (int64_t line = 0; line < matrix.lines(); ++line) y[line] = matrix.times(x, line, 0, 1);
}

void Site::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  if (kind == DeviceKind::gpu) {
    require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy to or from the GPU");
  } else {
    std::memcpy(to, from, bytes);
  }
}

void Site::wait() const {
  if (kind == DeviceKind::gpu) require(cudaStreamSynchronize(stream), "run the kernels");
}

}  // namespace kukri::cli
