// A walk over a matrix on the host.
#pragma once

#include <cutlass/matrix_coord.h>

#include <kukri/core/view.hpp>

namespace cutlass::detail {

/// Calls `visit(coord)` in the order in which `Layout` stores the elements.
template <class Layout, class Visit>
void for_each_coord(const MatrixCoord& extent, Visit visit) {
  MatrixCoord at;
  const int along = Layout::kOrder == kukri::Order::row_major ? 1 : 0;
  const int length = extent[along];
  int& inner = at[along];
  for (int& outer = at[1 - along]; outer < extent[1 - along]; ++outer) {
    for (inner = 0; inner < length; ++inner) visit(at);
  }
}

}  // namespace cutlass::detail
