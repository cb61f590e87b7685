// A row and a column.
#pragma once

#include <cutlass/coord.h>

namespace cutlass {

struct MatrixCoord : kukri::detail::NamedCoord<MatrixCoord, 2, int> {
  constexpr MatrixCoord() = default;
  template <class I, class L>
  CUTLASS_HOST_DEVICE constexpr MatrixCoord(const Coord<2, I, L>& coord) : NamedCoord(Base(coord)) {}
  template <detail::Integer Row, detail::Integer Column>
  CUTLASS_HOST_DEVICE constexpr MatrixCoord(Row row, Column column)
      : NamedCoord(make_Coord(static_cast<int>(row), static_cast<int>(column))) {}

  CUTLASS_HOST_DEVICE constexpr int& row() { return at(0); }
  CUTLASS_HOST_DEVICE constexpr const int& row() const { return at(0); }
  CUTLASS_HOST_DEVICE constexpr int& column() { return at(1); }
  CUTLASS_HOST_DEVICE constexpr const int& column() const { return at(1); }
};

}  // namespace cutlass
