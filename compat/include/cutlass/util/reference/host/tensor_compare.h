// Comparisons of views in host memory. Views of different extents differ, and so does a NaN from anything.
#pragma once

#include <cutlass/detail/for_each_coord.h>
#include <cutlass/tensor_view.h>
#include <cutlass/util/distribution.h>

namespace cutlass::detail {

template <class Left, class Right, class Match>
bool all_match(const Left& left, const Right& right, Match match) {
  if (left.extent() != right.extent()) return false;
  bool all = true;
  for_each_coord<typename Left::Layout>(left.extent(),
                                        [&](const MatrixCoord& at) { all = all && match(left.at(at), right.at(at)); });
  return all;
}

}  // namespace cutlass::detail

namespace cutlass::reference::host {

template <class Left, class LeftLayout, class Right, class RightLayout>
bool TensorEquals(const TensorView<Left, LeftLayout>& left, const TensorView<Right, RightLayout>& right) {
  return detail::all_match(left, right, [](const Left& x, const Right& y) { return x == y; });
}

template <class Left, class LeftLayout, class Right, class RightLayout>
bool TensorNotEquals(const TensorView<Left, LeftLayout>& left, const TensorView<Right, RightLayout>& right) {
  return !TensorEquals(left, right);
}

/// Two elements match if they are equal, or differ by less than `epsilon` times the sum of their magnitudes.
/// `nonzero_floor` stands in for that sum if it is larger, or if either element is 0.
template <class Left, class LeftLayout, class Right, class RightLayout>
bool TensorRelativelyEquals(const TensorView<Left, LeftLayout>& left, const TensorView<Right, RightLayout>& right,
                            double epsilon, double nonzero_floor) {
  return detail::all_match(left, right, [&](double x, double y) {
    const double scale = x == 0 || y == 0 ? nonzero_floor : std::fmax(std::fabs(x) + std::fabs(y), nonzero_floor);
    return x == y || std::fabs(x - y) < epsilon * scale;
  });
}

}  // namespace cutlass::reference::host
