// The memory that a routine's matrices are in, and what the tool itself does to them there.
#pragma once

#include <driver_types.h>

#include <vector>

#include "cli/ring.hpp"
#include "cli/routine_reference.hpp"
#include "runtime/jit/platform.hpp"

namespace kukri::cli {

/// A GPU and a stream, in whose order all of this happens, or the emulator, whose memory is the host's.
struct Site {
  runtime::DeviceKind kind = runtime::DeviceKind::emulator;
  cudaStream_t stream = nullptr;

  /// Every copy gets the same values.
  void fill(const Ring& ring, const RandomMatrix& matrix) const;
  /// `y` gets a vector for each batch: the matrix times that batch's vector in `x`.
  void multiply(const Operator& matrix, const Probe* x, Probe* y) const;
  /// Either end may be on the host.
  void copy(void* to, const void* from, size_t bytes) const;
  /// Throws if a kernel has failed.
  void wait() const;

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
