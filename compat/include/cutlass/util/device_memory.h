// Device memory that frees itself, and copies. All throw std::runtime_error if they fail.
#pragma once

#include <cutlass/numeric_types.h>
#include <cutlass/platform/platform.h>

#include <iostream>
#include <memory>
#include <sstream>
#include <stdexcept>

#include <kukri/testing/buffer.hpp>

#ifdef KUKRI_EMULATOR
#include <kukri/emulator/device.hpp>
#else
#include <kukri/host/cuda_device.hpp>
#endif

namespace cutlass {
namespace detail {

using kukri::testing::detail::require;

/// kukri::default_device(), for a file that a host compiler may build.
inline kukri::Device& device() {
#ifdef KUKRI_EMULATOR
  return kukri::emulator::device();
#else
  return kukri::cuda_device();
#endif
}

/// It comes after all the device's work, and returns when done.
template <class T>
void copy_elements(T* to, const T* from, std::size_t count) {
  if (count > 0) require(device().copy(static_cast<void*>(to), static_cast<const void*>(from), count * sizeof(T)));
}

}  // namespace detail

/// Uninitialised elements. A copy of it has its own.
template <class T>
class DeviceAllocation {
 public:
  DeviceAllocation() = default;
  DeviceAllocation(std::size_t count) { reset(count); }
  DeviceAllocation(const DeviceAllocation& other) : DeviceAllocation(other.size()) { copy_from_device(other.get()); }
  DeviceAllocation(DeviceAllocation&&) noexcept = default;
  DeviceAllocation& operator=(DeviceAllocation other) noexcept {
    buffer_.swap(other.buffer_);
    return *this;
  }
  ~DeviceAllocation() = default;

  T* get() const { return buffer_ ? buffer_->template data<T>() : nullptr; }
  std::size_t bytes() const { return buffer_ ? buffer_->bytes() : 0; }
  std::size_t size() const { return bytes() / sizeof(T); }

  /// Frees the elements, and allocates as many as asked.
  void reset(std::size_t count = 0) {
    if (count > std::numeric_limits<std::size_t>::max() / sizeof(T)) {
      detail::require(kukri::Status::error(kukri::StatusCode::out_of_memory, "no device holds %zu elements", count));
    }
    buffer_.reset();
    if (count > 0) buffer_ = std::make_unique<kukri::testing::Buffer>(detail::device(), count * sizeof(T));
  }

  void copy_from_host(const T* from) const { copy_from_host(from, size()); }
  void copy_from_host(const T* from, std::size_t count) const { detail::copy_elements(get(), from, within(count)); }
  void copy_from_device(const T* from) const { copy_from_host(from); }
  void copy_from_device(const T* from, std::size_t count) const { copy_from_host(from, count); }
  void copy_to_host(T* to) const { copy_to_host(to, size()); }
  void copy_to_host(T* to, std::size_t count) const { detail::copy_elements<T>(to, get(), within(count)); }

 private:
  std::size_t within(std::size_t count) const {
    if (count > size()) {
      detail::require(kukri::Status::error(kukri::StatusCode::invalid_argument,
                                           "cannot copy %zu elements: the allocation has %zu", count, size()));
    }
    return count;
  }

  std::unique_ptr<kukri::testing::Buffer> buffer_;
};

namespace device_memory {

template <class T>
using allocation = DeviceAllocation<T>;

template <class T>
void copy_to_device(T* to, const T* from, std::size_t count = 1) {
  detail::copy_elements(to, from, count);
}
template <class T>
void copy_to_host(T* to, const T* from, std::size_t count = 1) {
  detail::copy_elements(to, from, count);
}
template <class T>
void copy_device_to_device(T* to, const T* from, std::size_t count = 1) {
  detail::copy_elements(to, from, count);
}

}  // namespace device_memory
}  // namespace cutlass
