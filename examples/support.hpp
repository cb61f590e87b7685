// What the examples that call the runtime share. Each runs on a GPU, or with KUKRI_DEVICE=emu on the emulator.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <kukri/host/status.hpp>

namespace example {

inline bool has_gpu() {
  int gpus = 0;
  return cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0;
}

/// Memory that the host, the GPU and the emulator can all use. It lasts until the program ends.
template <class T>
T* filled(size_t count, T value) {
  void* memory = has_gpu() ? nullptr : std::malloc(count * sizeof(T));
  if (has_gpu()) cudaMallocManaged(&memory, count * sizeof(T));
  if (memory == nullptr) {
    std::fputs("out of memory\n", stderr);
    std::exit(1);
  }
  std::fill_n(static_cast<T*>(memory), count, value);
  return static_cast<T*>(memory);
}

/// Waits for the device, and compares each `found[i]` with `expected(i)`.
template <class T, class Expected>
kukri::Status check(const char* name, const T* found, int count, Expected expected, double tolerance = 0) {
  if (const cudaError_t error = has_gpu() ? cudaDeviceSynchronize() : cudaSuccess; error != cudaSuccess) {
    return kukri::Status::error(kukri::StatusCode::device_error, "%s", cudaGetErrorString(error));
  }
  for (int i = 0; i < count; ++i) {
    const double is = found[i];
    const double wanted = expected(i);
    if (std::abs(is - wanted) <= tolerance) continue;
    return kukri::Status::error(kukri::StatusCode::device_error, "%s[%d] is %g, not %g", name, i, is, wanted);
  }
  std::printf("%s is right\n", name);
  return {};
}

/// Prints a failure. To CTest, 77 means that the example was skipped.
inline int exit_code(const kukri::Status& status) {
  if (status.ok()) return 0;
  std::fprintf(stderr, "%s\n", status.message());
  return status.code() == kukri::StatusCode::no_device ? 77 : 1;
}

}  // namespace example
