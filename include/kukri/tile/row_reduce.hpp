// Work on the rows of an Accumulator while it is still in registers: maxima, sums and scaling.
//
// A thread holds parts of two rows in each strip, and shares each of those rows with three neighbouring lanes.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/fragment.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/tile/warpgroup_mma.hpp>

namespace kukri::tile {

/// One value for each of a thread's rows. Value 2 * s belongs to its upper row of strip s, and the next to the row
/// 8 further down.
template <int strips>
using RowValues = Fragment<float, 2 * strips>;

/// Calls `visit(sum, row, col)` with a reference to each of the thread's accumulators. `row` is an index into
/// RowValues, and `col` counts from the thread's first column, layout::accumulator_coord(lane, 0). Both fold to
/// constants.
template <int strips, int cols, class Visit>
KUKRI_DEVICE void for_each_sum(Accumulator<strips, cols>& acc, Visit visit) {
  KUKRI_UNROLL
  for (int s = 0; s < strips; ++s) {
    KUKRI_UNROLL
    for (int i = 0; i < cols / 2; ++i) {
      const MatrixCoord at = layout::accumulator_coord(0, i);
      visit(acc.strip[s][i], (2 * s) + (at.row() / 8), at.column());
    }
  }
}

/// Combines this thread's own quarter of each row. `combine(x, y)` is associative and commutative.
template <int strips, int cols, class Combine>
KUKRI_DEVICE RowValues<strips> reduce_in_thread(const Accumulator<strips, cols>& acc, Combine combine) {
  RowValues<strips> rows;
  KUKRI_UNROLL
  for (int row = 0; row < 2 * strips; ++row) {
    const auto& strip = acc.strip[row / 2];
    const int first = 2 * (row % 2);
    // Two chains, so that an instruction need not wait for the one before it.
    float even = strip[first];
    float odd = strip[first + 1];
    KUKRI_UNROLL
    for (int i = first + 4; i < cols / 2; i += 4) {
      even = combine(even, strip[i]);
      odd = combine(odd, strip[i + 1]);
    }
    rows[row] = combine(even, odd);
  }
  return rows;
}

/// Combines the values of the four lanes that share each row, and gives all four the result. The whole warp calls it.
template <int count, class Combine>
KUKRI_DEVICE Fragment<float, count> reduce_across_lanes(Fragment<float, count> rows, Combine combine) {
  KUKRI_UNROLL
  for (int mask = 1; mask <= 2; ++mask) {
    KUKRI_UNROLL
    for (int row = 0; row < count; ++row) rows[row] = combine(rows[row], arch::shfl_xor_sync(rows[row], mask));
  }
  return rows;
}

/// Combines each whole row. The whole warp calls it.
template <int strips, int cols, class Combine>
KUKRI_DEVICE RowValues<strips> reduce_rows(const Accumulator<strips, cols>& acc, Combine combine) {
  return reduce_across_lanes(reduce_in_thread(acc, combine), combine);
}

template <int strips, int cols>
KUKRI_DEVICE void scale_rows(Accumulator<strips, cols>& acc, const RowValues<strips>& factors) {
  for_each_sum(acc, [&](float& sum, int row, int /*col*/) { sum *= factors[row]; });
}

}  // namespace kukri::tile
