// What a launch tells a GEMM kernel, whatever its Spec. The functor is a second argument, and its operands a third.
#pragma once

#include <kukri/epilogue/output.hpp>
#include <kukri/gemm/batched/layout.hpp>
#include <kukri/gemm/scheduler/grouped.hpp>
#include <kukri/gemm/scheduler/scheduler.hpp>
#include <kukri/gemm/scheduler/staircase.hpp>
#include <kukri/gemm/spec.hpp>
#include <kukri/tile/main_loop_config.hpp>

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
  Rasterizer tiles;
  StreamK stream_k;
  GroupSizes groups;
  tile::detail::RingSize ring;  ///< Under Config::widest.
  void* partials = nullptr;     ///< In the workspace: see PartialLayout.
  int prefetch_steps = 0;       ///< How much of its first tile a block asks L2 for while the kernel ahead finishes.
  int prefetch_blocks = 0;      ///< The same for the multistage kernel: how many of its first blocks ask.
  /// Programmatic dependent launch lets the next kernel start early. Under Options::max_sms its blocks would take the
  /// SMs that are to stay free.
  bool enable_pdl = true;
  Staircase staircase;
  BatchLayout batch;
  AnyView column_sums;  ///< Under Spec::sums_b: see Kernels.

  KUKRI_HOST_DEVICE tile::StridedSource& strided(bool of_second_half, bool of_b) {
    if (of_second_half) return strided_second_half;
    return of_b ? strided_b : strided_a;
  }
};

/// This block's scheduler. Groups split K only inside a cluster.
template <Spec spec, bool splits_k>
KUKRI_HOST_DEVICE auto scheduler_for(const Params& params, int block, int blocks) {
  if constexpr (spec.triangular_a) {
    return StaircaseScheduler<spec.config>(params.staircase, block, blocks);
  } else if constexpr (spec.grouping == Grouping::none) {
    return Scheduler<spec.config, splits_k, spec.mask()>(params.tiles, params.stream_k, block, blocks);
  } else if constexpr (spec.grouping == Grouping::depth) {
    return DepthScheduler<spec.config, copy_of<spec>().masks_groups()>(params.groups,
                                                                       {params.tiles, params.stream_k, block, blocks});
  } else {
    return RowScheduler<spec.config>(params.groups, params.tiles, block, blocks);
  }
}

/// The part of a Spec that SplitKReduce depends on.
KUKRI_HOST_DEVICE constexpr Spec split_k_reduce_spec(const Spec& spec) {
  return {.config = {.swap = spec.config.swap},
          .a = {sum_type(spec.a.type)},
          .d = {spec.d.type},
          .gated = spec.gated,
          .operands = spec.operands,
          .im2col = spec.im2col,
          .maps_rows = spec.maps_rows,
          .lower = spec.lower,
          .wide_sums = spec.wide_sums};
}

struct SplitKReduceParams {
  static constexpr arch::Launch kLaunch{
      .target = arch::Target::sm_70, .threads = 128, .blocks_per_sm = 4, .starts_early = true};

  epilogue::Output d;
  Config config;
  Rasterizer tiles;
  StreamK stream_k;
  const void* partials = nullptr;
  bool enable_pdl = true;
  bool waits_first = false;  ///< The next kernel may not start before the GEMM has ended.

  /// Each is one warp's: 128 sums.
  [[nodiscard]] KUKRI_HOST_DEVICE int jobs() const {
    return stream_k.tiles() * config.cluster.m * config.cluster.n * (config.tile.m * config.tile.n / 128);
  }
};

}  // namespace kukri::gemm::detail
