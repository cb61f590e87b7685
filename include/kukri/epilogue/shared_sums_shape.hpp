// The room that SharedSums takes.
#pragma once

#include <kukri/core/macros.hpp>

namespace kukri::epilogue::detail {

/// Shared memory holds a tile for each half of a gated kernel, and within that for each slice of K.
struct SumsShape {
  int rows = 0;
  int cols = 0;
  int sum_bytes = 4;
  int slices = 1;
  int halves = 1;

  /// With 8 more in a row, the rows of an mma.sync fragment fall in different banks.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int row_bytes() const { return (cols + 8) * sum_bytes; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int offset(int row, int col, int half = 0, int slice = 0) const {
    return (((((half * slices) + slice) * rows) + row) * row_bytes()) + (col * sum_bytes);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bytes() const { return offset(0, 0, halves); }
};

}  // namespace kukri::epilogue::detail
