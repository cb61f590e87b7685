// The norm of a view in host memory.
#pragma once

#include <cutlass/detail/for_each_coord.h>
#include <cutlass/tensor_view.h>

namespace cutlass::reference::host {

/// The square root of the sum of squares.
template <class Element, class Layout>
double TensorNorm(const TensorView<Element, Layout>& view) {
  double squares = 0;
  detail::for_each_coord<Layout>(view.extent(), [&](const MatrixCoord& at) {
    const auto value = static_cast<double>(view.at(at));
    squares += value * value;
  });
  return std::sqrt(squares);
}

}  // namespace cutlass::reference::host
