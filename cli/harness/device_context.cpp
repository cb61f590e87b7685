#include "cli/harness/device_context.hpp"

#include <cstring>

#include "cli/support/error.hpp"

namespace kukri::cli {

void DeviceContext::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  if (!emulated) return require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy to or from the GPU");
  std::memcpy(to, from, bytes);
}

void DeviceContext::set_bytes(void* to, int value, size_t bytes) const {
  if (!emulated) return require(cudaMemsetAsync(to, value, bytes, stream), "write to the GPU's memory");
  std::memset(to, value, bytes);
}

void DeviceContext::wait() const {
  if (!emulated) require(cudaStreamSynchronize(stream), "run the kernels");
}

void DeviceContext::recover() const {
  if (!emulated) static_cast<void>(cudaGetLastError());  // Or the next check would take a refused launch for its own.
  wait();
}

void DeviceContext::require_launch(cudaError_t error, const char* action) { require(error, action); }

}  // namespace kukri::cli
