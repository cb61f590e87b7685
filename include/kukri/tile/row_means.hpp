// Means over a row that the threads of a block share, and RMSNorm's factors from those.
#pragma once

#include <kukri/numeric/field.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile::detail {

/// It takes 16 bytes of shared memory for each warp.
template <int threads, class Real>
struct RowMeans {
  int64_t cols;

  /// The whole block replaces each of its threads' sums by its mean over the row.
  template <int count>
  KUKRI_DEVICE void average(Real (&sums)[count]) const {
    constexpr int kWarps = threads / arch::kWarpThreads;
    const auto place = [](int warp, int i) { return arch::shared_memory() + (16 * warp) + (8 * i); };
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) {
      sums[i] = sum_lanes(sums[i]);
      if (kWarps > 1 && lane_index() == 0) arch::st_shared(place(arch::thread_index() >> 5, i), sums[i]);
    }
    if constexpr (kWarps > 1) arch::sync_block();
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) {
      KUKRI_UNROLL
      for (int warp = 0; kWarps > 1 && warp < kWarps; ++warp) {
        sums[i] = (warp > 0 ? sums[i] : 0) + arch::ld_shared<Real>(place(warp, i));
      }
      sums[i] /= static_cast<Real>(cols);
    }
  }

  /// A row is normalised by `boost * scale`. The first is a power of two, and 1 unless the squares leave Real's range.
  struct Factors {
    Real boost = 1;
    Real scale = 0;
  };

  /// `add(boost, again)` adds the thread's share of the boosted row to `means`, of which the first is of its squares.
  template <int count, class Add>
  KUKRI_DEVICE Factors measure(double eps, Real (&means)[count], Add add) const {
    constexpr bool kFloat = sizeof(Real) == 4;
    Factors factors;
    KUKRI_NO_UNROLL
    for (bool again = false;; again = true) {
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i) means[i] = 0;
      add(factors.boost, again);
      average(means);
      const Real total = means[0] + static_cast<Real>(again ? eps * factors.boost * factors.boost : eps);
      factors.scale = 1 / kukri::detail::square_root(total);
      const bool tiny = total < static_cast<Real>(kFloat ? 0x1p-100 : 0x1p-900);
      if (again || !(tiny || total > static_cast<Real>(kFloat ? 0x1p80 : 0x1p800))) return factors;
      factors.boost = static_cast<Real>(tiny ? (kFloat ? 0x1p90 : 0x1p600) : (kFloat ? 0x1p-80 : 0x1p-600));
      arch::sync_block();
    }
  }
};

}  // namespace kukri::tile::detail
