// Small copies between the host and an array, for the calls that wait for their stream.
#pragma once

#include <cstring>

#include <kukri/host/cuda_device.hpp>

#include "python/src/common/array.hpp"

namespace kukri::python {

/// Copies in the stream's order, to or from memory of `device`, and waits until it is done.
inline Status transfer(void* to, const void* from, size_t bytes, int device, cudaStream_t stream) {
  if (bytes == 0) return {};
  if (device == kHost) {
    std::memcpy(to, from, bytes);
    return {};
  }
  KUKRI_TRY(
      kukri::detail::to_status(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy a solver's outcome"));
  return kukri::detail::to_status(cudaStreamSynchronize(stream), "wait for the solver");
}

}  // namespace kukri::python
