// Partial accumulators travel four at a time.
#pragma once

#include <kukri/arch.hpp>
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

/// To global memory and back, 16 bytes at a time.
template <class Sum>
KUKRI_DEVICE void store_quad(Quad<Sum>* to, const Sum* four) {
  if constexpr (sizeof(Sum) == 4) {
    arch::st_global(to, quad_at(four));
  } else if constexpr (sizeof(Sum) == 16) {
    KUKRI_UNROLL
    for (int i = 0; i < 4; ++i) arch::st_global(&(*to)[i], four[i]);
  } else {
    arch::st_global(&(*to)[0], Fragment<Sum, 2>{{four[0], four[1]}});
    arch::st_global(&(*to)[2], Fragment<Sum, 2>{{four[2], four[3]}});
  }
}
template <class Sum>
KUKRI_DEVICE Quad<Sum> load_quad(const Quad<Sum>* from) {
  if constexpr (sizeof(Sum) == 4) {
    return arch::ld_global<Quad<Sum>>(from);
  } else if constexpr (sizeof(Sum) == 16) {
    const auto load = [&](int i) { return arch::ld_global<Sum>(&(*from)[i]); };
    return {{load(0), load(1), load(2), load(3)}};
  } else {
    const auto low = arch::ld_global<Fragment<Sum, 2>>(&(*from)[0]);
    const auto high = arch::ld_global<Fragment<Sum, 2>>(&(*from)[2]);
    return {{low[0], low[1], high[0], high[1]}};
  }
}

/// Integers past the edges of D may be anything, so they are added as unsigned ones, which may wrap.
template <class Sum>
KUKRI_DEVICE void add(Sum* totals, const Quad<Sum>& acc) {
  using Term = kukri::detail::Conditional<kukri::detail::kSame<Sum, int32_t>, uint32_t, Sum>;
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) totals[i] = static_cast<Sum>(static_cast<Term>(totals[i]) + static_cast<Term>(acc[i]));
}

/// Calls `visit(index, four)` with the address of each quad in an Accumulator's first `cols` columns, strip by strip.
template <class Accumulators, class Visit>
KUKRI_DEVICE void for_each_quad(Accumulators& acc, int cols, Visit visit) {
  constexpr int kAcross = Accumulators::kCols / 8;
  KUKRI_UNROLL
  for (int s = 0; s < Accumulators::kStrips; ++s) {
    KUKRI_UNROLL
    for (int i = 0; i < kAcross; ++i) {
      if (8 * i < cols) visit((s * kAcross) + i, &acc.strip[s][4 * i]);
    }
  }
}

}  // namespace kukri::tile::detail
