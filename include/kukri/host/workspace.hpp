// The scratch memory of one call: the caller's, or else some that is ordered with the call's stream.
#pragma once

#include <kukri/host/device.hpp>
#include <kukri/host/execution.hpp>
#include <kukri/host/status.hpp>

namespace kukri::detail {

/// It may be destroyed as soon as the kernels that use it have been enqueued.
class Scratch {
 public:
  Scratch(Device& device, Workspace given, cudaStream_t stream) : device_(device), given_(given), stream_(stream) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (borrowed_ != nullptr) device_.give_back(borrowed_, stream_);
  }

  /// Call it once.
  Status take(size_t bytes) {
    if (bytes == 0) return {};
    if (given_.data == nullptr) return device_.borrow(borrowed_, bytes, stream_);
    if (given_.bytes >= bytes && reinterpret_cast<uintptr_t>(given_.data) % 16 == 0) return {};
    return Status::error(
        StatusCode::invalid_argument,
        "options.workspace is %zu bytes at %p: this call needs %zu at a multiple of 16, or no workspace at all",
        given_.bytes, given_.data, bytes);
  }

  [[nodiscard]] char* data() const { return static_cast<char*>(borrowed_ != nullptr ? borrowed_ : given_.data); }

 private:
  Device& device_;
  Workspace given_;
  cudaStream_t stream_;
  void* borrowed_ = nullptr;
};

}  // namespace kukri::detail
