// Stream output of a view in host memory.
#pragma once

#include <cutlass/core_io.h>
#include <cutlass/tensor_view.h>

#include <iomanip>

namespace cutlass {

/// A line for each row, with commas between all elements. The stream's width serves each of them.
template <class Element, class Layout>
std::ostream& operator<<(std::ostream& out, const TensorView<Element, Layout>& view) {
  const auto width = static_cast<int>(out.width(0));
  for (int row = 0; row < view.extent(0); ++row) {
    if (row > 0) out << ",\n";
    for (int col = 0; col < view.extent(1); ++col) {
      out << (col > 0 ? ", " : "") << std::setw(width) << detail::printable(view.at({row, col}));
    }
  }
  return out;
}

}  // namespace cutlass
