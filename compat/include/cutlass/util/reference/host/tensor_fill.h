// Fills of host memory. They leave a layout's gaps alone, and round as NumericConverter does.
#pragma once

#include <cutlass/detail/fills.h>
#include <cutlass/detail/for_each_coord.h>
#include <cutlass/numeric_conversion.h>
#include <cutlass/util/distribution.h>

namespace cutlass::detail {

template <class Element, class Layout, class Value>
void fill_on_host(const TensorView<Element, Layout>& view, Value value) {
  for_each_coord<Layout>(view.extent(), Fill<Element, Layout, Value>{view, value});
}

}  // namespace cutlass::detail

namespace cutlass::reference::host {

template <class Element, class Layout, class Value = int>
void TensorFill(const TensorView<Element, Layout>& view, Value value = 0) {
  detail::fill_on_host(view, detail::Constant<Element>{static_cast<Element>(value)});
}

/// With `bits` of 0 or more, each value is a multiple of 2^-bits.
template <class Element, class Layout>
void TensorFillRandomUniform(const TensorView<Element, Layout>& view, std::uint64_t key, double max = 1, double min = 0,
                             int bits = -1) {
  detail::fill_on_host(view, detail::Uniform{key, max, min, bits});
}

template <class Element, class Layout>
void TensorFillRandomGaussian(const TensorView<Element, Layout>& view, std::uint64_t key, double mean = 0,
                              double stddev = 1, int bits = -1) {
  detail::fill_on_host(view, detail::Gaussian{key, mean, stddev, bits});
}

template <class Element, class Layout>
void TensorFillIdentity(const TensorView<Element, Layout>& view) {
  detail::for_each_coord<Layout>(view.extent(), [&](const MatrixCoord& at) {
    view.at(at) = static_cast<Element>(at.row() == at.column() ? 1 : 0);
  });
}

/// It counts down each column in turn, whatever the layout.
template <class Element, class Layout>
void TensorFillSequential(const TensorView<Element, Layout>& view, double start = 0) {
  detail::fill_on_host(view, [start](std::int64_t i) { return start + static_cast<double>(i); });
}

/// Integers wrap.
template <class Element, class Step = int, class Start = int>
void BlockFillSequential(Element* data, std::int64_t count, Step step = 1, Start start = 0) {
  using Wide = std::conditional_t<std::is_integral_v<Element>, std::int64_t, double>;
  for (std::int64_t i = 0; i < count; ++i) {
    data[i] = static_cast<Element>(static_cast<Wide>(start) + (static_cast<Wide>(i) * static_cast<Wide>(step)));
  }
}

}  // namespace cutlass::reference::host
