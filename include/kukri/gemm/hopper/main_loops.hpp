// The main loops of the Hopper kernel's consumers. Each has one function:
//
//     run(acc, steps, coord, last_tile, ring, overlap, in_last_step)
//
// It waits for `steps` stages, releases each, and leaves their product in `acc`. It calls `overlap()` in each step
// while the tensor cores work, and `in_last_step()` once it has waited for its last stage.
#pragma once

#include <kukri/gemm/hopper/block.hpp>
#include <kukri/gemm/hopper/doubles_main_loop.hpp>
#include <kukri/tile/mixed_input_mma.hpp>
#include <kukri/tile/synchronous_mma.hpp>
#include <kukri/tile/warpgroup_mma.hpp>

namespace kukri::gemm::detail {

/// Both operands stay in shared memory. One step's wgmmas run while the step before is released.
template <Spec spec, class Block = HopperBlock<spec>>
struct PipelinedMainLoop {
  template <class Accumulators, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Accumulators& acc, int steps, const typename Block::WarpCoord& coord, bool last_tile,
                               typename Block::Ring& ring, Overlap overlap, InLastStep in_last_step) {
    const int first_row = coord.first_row;
    const auto start_step = [&](bool accumulate) {
      const arch::SharedAddress stage = ring.wait();
      if constexpr (spec.config.unaligned) arch::fence_proxy_async();
      arch::wgmma_fence();
      tile::multiply<Block::kTraits.main_loop.a, Block::kTraits.main_loop.b>(acc, stage, first_row,
                                                                             stage + Block::kOffsetOfB, accumulate);
      arch::wgmma_commit_group();
    };

    // No main loop follows the last tile to hide its stores. So the second consumer lets the first finish a little
    // early, and half of the stores overlap the remaining products.
    constexpr int kStagger = Block::kTraits.stagger();
    const bool staggers = kStagger > 0 && last_tile && steps > kStagger;

    start_step(false);
    KUKRI_NO_UNROLL
    for (int step = 1; step < steps; ++step) {
      if (staggers && first_row != 0 && step == steps - kStagger) {
        arch::bar_sync(kStaggerBarrier, 2 * arch::kWarpgroupThreads);
      }
      start_step(true);
      arch::wgmma_wait_group<1>();
      ring.release();
      overlap();
    }
    if (staggers && first_row == 0) arch::bar_arrive(kStaggerBarrier, 2 * arch::kWarpgroupThreads);
    in_last_step();
    arch::wgmma_wait_group<0>();
    acc.pin();
    ring.release();
  }
};

/// The same in runs that cannot overflow 32 bits, each of which is added to the 64-bit totals.
template <Spec spec, class Block = HopperBlock<spec>>
struct WideningMainLoop {
  template <class Totals, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Totals& totals, int steps, const typename Block::WarpCoord& coord, bool last_tile,
                               typename Block::Ring& ring, Overlap overlap, InLastStep in_last_step) {
    constexpr int kRun = kExactIntegerDepth / spec.config.tile.k;
    constexpr int kCount = Totals::kCols / 2;
    totals.clear();
    KUKRI_NO_UNROLL
    for (int left = steps; left > 0; left -= kRun) {
      tile::Accumulator<Totals::kStrips, Totals::kCols, int32_t> acc;
      PipelinedMainLoop<spec>::run(acc, lesser(left, kRun), coord, last_tile && left <= kRun, ring, overlap, [&] {
        if (left <= kRun) in_last_step();
      });
      KUKRI_UNROLL
      for (int i = 0; i < Totals::kStrips * kCount; ++i) {
        totals.strip[i / kCount][i % kCount] += acc.strip[i / kCount][i % kCount];
      }
    }
  }
};

/// With an A transform or a promotion. Each stage is waited for while the last wgmmas of the one before run.
template <Spec spec, class Block = HopperBlock<spec>>
struct SynchronousMainLoop {
  template <class Accumulators, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Accumulators& acc, int steps, const typename Block::WarpCoord& coord, bool /*last_tile*/,
                               typename Block::Ring& ring, Overlap overlap, InLastStep in_last_step) {
    const tile::detail::SynchronousMma<Block::kTraits.main_loop> mma(coord.first_row, coord.warp_row);
    acc.clear();
    typename decltype(mma)::Stage next{};
    const auto wait = [&](int left) {
      if (left == 0) return;
      next.scales = Block::scales_of(ring);
      next.a = ring.wait();
      next.b = next.a + Block::kOffsetOfB;
      if (left == 1) in_last_step();
    };
    wait(steps);
    KUKRI_NO_UNROLL
    for (int left = steps; left > 0; --left) {
      const auto stage = next;
      mma.add(acc, stage, overlap, [&] { wait(left - 1); }, [&] { ring.release(); });
    }
  }
};

/// A is packed integers.
template <Spec spec, class Block = HopperBlock<spec>>
struct MixedInputMainLoop {
  template <class Accumulators, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Accumulators& acc, int steps, const typename Block::WarpCoord& coord, bool /*last_tile*/,
                               typename Block::Ring& ring, Overlap overlap, InLastStep in_last_step) {
    tile::detail::MixedInputMma<Block::kTraits.main_loop> mma(coord.first_row);
    acc.clear();
    acc.pin();
    KUKRI_NO_UNROLL
    for (int step = 0; step < steps; ++step) {
      const arch::SharedAddress stage = ring.wait();
      mma.add(acc, stage, stage + Block::kOffsetOfB, [&] {
        if (step > 0) ring.release();
        overlap();
      });
    }
    in_last_step();
    arch::wgmma_wait_group<0>();
    acc.pin();
    ring.release();
  }
};

template <Spec spec>
KUKRI_DEVICE auto main_loop_for([[maybe_unused]] const Params& params,
                                [[maybe_unused]] const typename HopperBlock<spec>::WarpCoord& coord) {
  constexpr tile::detail::MainLoopConfig loop = HopperBlock<spec>::kTraits.main_loop;
  if constexpr (loop.in_doubles()) {
    return DoublesMainLoop<spec>(params, coord);
  } else if constexpr (loop.dequantizes()) {
    return MixedInputMainLoop<spec>{};
  } else if constexpr (loop.synchronous()) {
    return SynchronousMainLoop<spec>{};
  } else if constexpr (loop.accumulation == tile::detail::Accumulation::widened) {
    return WideningMainLoop<spec>{};
  } else {
    return PipelinedMainLoop<spec>{};
  }
}

}  // namespace kukri::gemm::detail
