// The device that operands lie on, and what the tool itself does to them there.
#pragma once

#include <driver_types.h>

#include <vector>

#include <kukri/core/view.hpp>

namespace kukri::cli {

/// Copies of a batch of matrices. Calls use them in turn, so that none finds its input in the L2 cache.
struct RotatingBuffer {
  AnyView first;  ///< Its batches lie end to end.
  int count = 1;
  int64_t stride = 0;  ///< In bytes.

  /// In one copy, any padding included.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t elements() const { return first.batch_count * first.batch_stride; }
  [[nodiscard]] KUKRI_HOST_DEVICE AnyView at(int call) const {
    return {static_cast<char*>(first.data) + (call % count * stride), first.type, first};
  }
};

/// The emulator, whose memory is the host's, or a GPU and the stream that orders all of this.
struct DeviceContext {
  bool emulated = true;
  cudaStream_t stream = nullptr;

  /// Either end may be on the host.
  void copy(void* to, const void* from, size_t bytes) const;
  void set_bytes(void* to, int value, size_t bytes) const;
  /// Throws if a kernel has failed.
  void wait() const;
  /// Lets the run go on after a failed call, or throws if it cannot.
  void recover() const;
  /// As require(), for files that nvcc compiles, which do without {fmt}.
  static void require_launch(cudaError_t error, const char* action);

  template <class T>
  void put(T* to, const std::vector<T>& values) const {
    copy(static_cast<void*>(to), static_cast<const void*>(values.data()), values.size() * sizeof(T));
    wait();
  }
  template <class T>
  [[nodiscard]] std::vector<T> get(const T* from, size_t count) const {
    std::vector<T> values(count);
    copy(values.data(), from, count * sizeof(T));
    wait();
    return values;
  }
};

}  // namespace kukri::cli
