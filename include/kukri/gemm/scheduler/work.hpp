// What a scheduler gives a block to do.
#pragma once

#include <kukri/core/coord.hpp>
#include <kukri/core/integers.hpp>
#include <kukri/epilogue/output.hpp>

namespace kukri::gemm::detail {

/// One tile of D, and the steps (k-tiles) to accumulate for it.
struct Work {
  int batch;
  MatrixCoord origin;
  /// How much of D lies at and beyond the origin. It is not positive for a block that lies outside D, and runs only
  /// because the rest of its cluster does.
  MatrixCoord extent;
  /// An empty range of K is the single step -1, which lies outside A and B and so loads zeros. That spares the main
  /// loop a second way to define its accumulators, which would cost a copy of them all.
  int first_step;
  int steps;
  int partial;  ///< Where in the workspace the accumulators go if they cover only a slice of K, or else -1.

  [[nodiscard]] KUKRI_HOST_DEVICE bool is_partial() const { return partial >= 0; }
  [[nodiscard]] KUKRI_HOST_DEVICE epilogue::Patch patch() const { return {origin, extent, batch}; }

  /// Gives block `rank` of a cluster, whose `blocks` split K, its share of `all` steps.
  template <int blocks>
  KUKRI_HOST_DEVICE void split_in_cluster(int all, int rank) {
    const int begin = rank * all / blocks;
    const int end = (rank + 1) * all / blocks;
    first_step = end > begin ? begin : -1;
    steps = greater(end - begin, 1);
  }
};

}  // namespace kukri::gemm::detail
