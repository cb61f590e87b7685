// What a launch tells a GEMM kernel, whatever its Spec. The functor is a second argument, and its operands a third.
#pragma once

#include <kukri/epilogue/output.hpp>
#include <kukri/gemm/group_scheduler.hpp>
#include <kukri/gemm/scheduler.hpp>
#include <kukri/gemm/spec.hpp>
#include <kukri/tile/block_scales.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::gemm::detail {

/// Operands are as the kernel sees them, after any Config::swap.
struct Params {
  tile::TmaSource a;
  tile::TmaSource b;
  tile::TmaSource second_half;  ///< Of the caller's B, in a gated kernel.
  epilogue::Output d;
  tile::detail::ScaleSource scale_a;
  tile::detail::ScaleSource scale_b;
  tile::StridedSource strided_a;  ///< For what does not come by TMA.
  tile::StridedSource strided_b;
  tile::StridedSource strided_second_half;
  TileOrder tiles;
  Tail tail;
  GroupSizes groups;
  void* slots = nullptr;   ///< The workspace for the tail's slices. Each slot is a block's tile of sums.
  int prefetch_steps = 0;  ///< How much of its first tile a block asks L2 for while the kernel ahead finishes.
  /// Lets the next kernel start early. Under Options::max_sms its blocks would take the SMs that are to stay free.
  bool invites_next = true;

  KUKRI_HOST_DEVICE tile::StridedSource& strided(bool of_second_half, bool of_b) {
    if (of_second_half) return strided_second_half;
    return of_b ? strided_b : strided_a;
  }
};

/// Whether the Hopper kernel's A (0) or B (1) comes by TMA.
template <Spec spec>
KUKRI_HOST_DEVICE bool by_tma(const Params& params, int side) {
  if (spec.gathers) return side != (spec.config.swap ? 1 : 0);
  return !spec.config.unaligned || (side == 0 ? params.strided_a : params.strided_b).lines.rows == 0;
}

/// This block's scheduler.
template <Spec spec>
KUKRI_HOST_DEVICE auto scheduler_for(const Params& params, int block, int blocks) {
  const Scheduler<spec.config, spec.config.backend == Backend::hopper, spec.mask()> tiles(params.tiles, params.tail,
                                                                                          block, blocks);
  if constexpr (spec.grouping == Grouping::none) {
    return tiles;
  } else if constexpr (spec.grouping == Grouping::depth) {
    return DepthScheduler<spec.config>(params.groups, tiles);
  } else {
    return RowScheduler<spec.config>(params.groups, params.tiles, block, blocks);
  }
}

/// The little of a Spec that the kernel that adds up slices is compiled for.
KUKRI_HOST_DEVICE constexpr Spec slice_sum_spec(const Spec& spec) {
  return {.config = {.swap = spec.config.swap},
          .a = {sum_type(spec.a.type)},
          .d = {spec.d.type},
          .operands = spec.operands,
          .unfolds = spec.unfolds,
          .renumbers = spec.renumbers,
          .lower = spec.lower,
          .wide_sums = spec.wide_sums};
}

/// For the kernel that adds up the tail's slices.
struct SliceSumParams {
  static constexpr arch::Launch kLaunch{
      .target = arch::Target::sm_70, .threads = 128, .blocks_per_sm = 4, .starts_early = true};

  epilogue::Output d;
  Config config;
  TileOrder tiles;
  Tail tail;
  const void* slots = nullptr;
  bool invites_next = true;

  /// Each is one warp's: 128 sums.
  [[nodiscard]] KUKRI_HOST_DEVICE int jobs() const {
    return tail.tiles() * config.cluster.m * config.cluster.n * (config.tile.m * config.tile.n / 128);
  }
};

}  // namespace kukri::gemm::detail
