// Where an operation runs: on its arrays' device, in the framework's stream, with the framework's memory.
#pragma once

#include <exception>
#include <optional>

#include "python/src/framework.hpp"
#include "python/src/gpu_scope.hpp"
#include "runtime/jit/platform.hpp"

namespace kukri::python {

/// Counts the kukri.emulate() blocks that are open, in any thread.
void enter_emulation();
void leave_emulation();
bool is_emulating();

/// While it lives, the calling thread's calls of the runtime go to the device of an operation's first array.
class Site {
 public:
  /// Refuses an array on the host outside kukri.emulate().
  Site(const Framework& framework, nb::handle object, const Array& first);
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site();

  [[nodiscard]] const Framework& framework() const { return framework_; }
  [[nodiscard]] cudaStream_t stream() const { return device_ == kHost ? nullptr : framework_.stream(device_); }
  [[nodiscard]] bool allows_tf32(const char* operation) const { return framework_.allows_tf32(operation, device_); }

  /// Refuses an array on another device.
  [[nodiscard]] Array read(const char* name, nb::handle object) const;
  [[nodiscard]] Array read_output(const char* name, nb::handle object) const;
  [[nodiscard]] nb::object empty(const Axes& shape, DataType type) const {
    return empty(shape, type, shape.size() - 1);
  }
  [[nodiscard]] nb::object empty(const Axes& shape, DataType type, int innermost) const {
    return framework_.empty(like_, device_, shape, type, innermost);
  }

  /// Sets every byte of a contiguous array to 0.
  void clear(const Array& array, cudaStream_t stream) const;

  /// Calls the runtime without the GIL, since a call may compile or wait for room in the stream.
  template <class Work>
  Status run(const Work& work) {
    Status status;
    {
      const nb::gil_scoped_release released;
      status = work();
    }
    if (refusal_) std::rethrow_exception(refusal_);
    return status;
  }

  /// For the runtime, during run(): a workspace that lasts until the next. Null if the framework has none to give.
  Status lend(void*& data, size_t bytes);
  [[nodiscard]] bool has_lent(const void* data) const { return data == lent_; }

 private:
  const Framework& framework_;
  nb::handle like_;
  const char* first_name_;
  int device_;
  std::optional<GpuScope> gpu_;
  Site* outer_ = nullptr;
  std::optional<runtime::ThreadPlatform> platform_;

  nb::object scratch_;
  void* lent_ = nullptr;
  size_t lent_bytes_ = 0;
  std::exception_ptr refusal_;  ///< The allocator's own exception, which callers know how to catch.
};

}  // namespace kukri::python
