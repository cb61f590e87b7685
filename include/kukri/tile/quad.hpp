// Sums that are only a slice of K travel four at a time.
#pragma once

#include <kukri/core/fragment.hpp>
#include <kukri/core/traits.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile::detail {

/// A lane's share of 16 x 8 sums, as layout::accumulator_coord() places them.
template <class Sum>
using Quad = Fragment<Sum, 4>;

template <class Sum>
KUKRI_DEVICE Quad<Sum> quad_at(const Sum* four) {
  return {{four[0], four[1], four[2], four[3]}};
}

/// Integers wrap, as they do in the tensor cores.
template <class Sum>
KUKRI_DEVICE void add(Sum* totals, const Quad<Sum>& sums) {
  using Term = kukri::detail::Conditional<kukri::detail::kSame<Sum, int32_t>, uint32_t, Sum>;
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) totals[i] = static_cast<Sum>(static_cast<Term>(totals[i]) + static_cast<Term>(sums[i]));
}

/// Calls `visit(index, four)` with the address of each quad of an Accumulator, strip by strip.
template <class Sums, class Visit>
KUKRI_DEVICE void for_each_quad(Sums& sums, Visit visit) {
  constexpr int kAcross = Sums::kCols / 8;
  KUKRI_UNROLL
  for (int s = 0; s < Sums::kStrips; ++s) {
    KUKRI_UNROLL
    for (int i = 0; i < kAcross; ++i) visit((s * kAcross) + i, &sums.strip[s][4 * i]);
  }
}

}  // namespace kukri::tile::detail
