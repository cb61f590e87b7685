// A comparison of device memory.
#pragma once

#include <cutlass/util/device_memory.h>

#include <vector>

namespace cutlass::reference::device {

/// It waits for the device's work, and compares values, so -0 equals 0 and a NaN equals nothing.
template <class Element>
bool BlockCompareEqual(const Element* left, const Element* right, std::size_t count) {
  std::vector<Element> x(count);
  std::vector<Element> y(count);
  device_memory::copy_to_host(x.data(), left, count);
  device_memory::copy_to_host(y.data(), right, count);
  return x == y;
}

}  // namespace cutlass::reference::device
