// The fills of <cutlass/util/reference/host/tensor_fill.h>, in device memory and on the default stream. They throw if
// they cannot be launched.
#pragma once

#include <cutlass/detail/fills.h>
#include <cutlass/util/device_memory.h>
#include <cutlass/util/distribution.h>

#include <kukri/testing/for_each.hpp>

namespace cutlass::detail {

template <class Element, class Layout, class Value>
void fill_on_device(const TensorView<Element, Layout>& view, Value value) {
  require(kukri::testing::for_each_index(view.size(), Fill<Element, Layout, Value>{view, value}));
}

}  // namespace cutlass::detail

namespace cutlass::reference::device {

template <class Element, class Layout, class Value = int>
void TensorFill(const TensorView<Element, Layout>& view, Value value = 0) {
  detail::fill_on_device(view, detail::Constant<Element>{static_cast<Element>(value)});
}

template <class Element, class Layout>
void TensorFillRandomUniform(const TensorView<Element, Layout>& view, std::uint64_t key, double max = 1, double min = 0,
                             int bits = -1) {
  detail::fill_on_device(view, detail::Uniform{key, max, min, bits});
}

template <class Element, class Layout>
void TensorFillRandomGaussian(const TensorView<Element, Layout>& view, std::uint64_t key, double mean = 0,
                              double stddev = 1, int bits = -1) {
  detail::fill_on_device(view, detail::Gaussian{key, mean, stddev, bits});
}

}  // namespace cutlass::reference::device
