// The main loops of the Hopper kernel's consumers. Each has one function:
//
//     run(acc, task, coord, ring, overlap, in_last_step)
//
// It waits for `task.steps` stages, releases each, and leaves their product in `acc`. It calls `overlap()` in some
// steps while the tensor cores work, and `in_last_step()` once it has waited for its last stage.
#pragma once

#include <kukri/gemm/hopper/block.hpp>
#include <kukri/gemm/hopper/doubles_main_loop.hpp>
#include <kukri/gemm/hopper/promoting_main_loops.hpp>
#include <kukri/tile/warpgroup_mma.hpp>
#include <kukri/tile/wgmma/mixed_input_mma.hpp>

namespace kukri::gemm::detail {

/// Both operands stay in shared memory. One step's wgmmas run while the step before is released.
template <Spec spec, class Block = HopperBlock<spec>>
struct PipelinedMainLoop {
  template <class Accumulators, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Accumulators& acc, Task task, const typename Block::WarpCoord& coord,
                               typename Block::Ring& ring, Overlap overlap, InLastStep in_last_step) {
    // No main loop follows the last tile to hide its stores. So the second consumer lets the first finish a little
    // early, and half of the stores overlap the remaining products.
    constexpr int kStagger = Block::kTraits.stagger();
    constexpr int kUnstaggered = Block::kTraits.widest_unstaggered();
    const bool staggers =
        kStagger > 0 && task.last_tile && task.steps > kStagger + 1 && (!Block::kNarrows || task.cols > kUnstaggered);
    const int pause = staggers && coord.first_row != 0 ? task.steps - kStagger : -1;

    // A first step of its own ends the old accumulators' lives. With many widths, clearing them takes far less code.
    int step = 0;
    if constexpr (Block::kNarrows) {
      acc.clear();
      acc.pin();
    } else {
      start_step<Accumulators::kCols>(acc, coord, ring, false);
      ++step;
    }
    KUKRI_NO_UNROLL
    while (step < task.steps) {
      const int end = step <= task.held && task.held > 0 ? step + 1 : (step < pause ? pause : task.steps);
      run_at_width<spec, PipelinedMainLoop>(task.cols, acc, coord, ring, step, end);
      overlap();
      if (step == pause) arch::bar_sync(kStaggerBarrier, 2 * arch::kWarpgroupThreads);
    }
    if (staggers && coord.first_row == 0) arch::bar_arrive(kStaggerBarrier, 2 * arch::kWarpgroupThreads);
    in_last_step();
    arch::wgmma_wait_group<0>();
    acc.pin();
    ring.release();
  }

  /// One step or more.
  template <int width, class Accumulators>
  static KUKRI_DEVICE void run_at(Accumulators& acc, const typename Block::WarpCoord& coord, typename Block::Ring& ring,
                                  int& step, int end) {
    KUKRI_NO_UNROLL
    do {
      start_step<(Block::kNarrows ? width : Accumulators::kCols)>(acc, coord, ring, true);
      arch::wgmma_wait_group<1>();
      if (!Block::kNarrows || step > 0) ring.release();
    } while (++step < end);
  }

 private:
  template <int cols, class Accumulators>
  static KUKRI_DEVICE void start_step(Accumulators& acc, const typename Block::WarpCoord& coord,
                                      typename Block::Ring& ring, bool accumulate) {
    const tile::detail::OperandStage stage = Block::wait_for_operands(ring, coord);
    if constexpr (spec.config.unaligned) arch::fence_proxy_async();
    arch::wgmma_fence();
    tile::detail::multiply_cols<Block::kTraits.main_loop.a, Block::kTraits.main_loop.b, cols>(
        acc, stage.a_descriptor, stage.b_descriptor, accumulate);
    arch::wgmma_commit_group();
  }
};

/// A is packed weights, and the tensor cores accumulate all of K.
template <Spec spec, class Block = HopperBlock<spec>>
struct MixedInputMainLoop {
  template <class Accumulators, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Accumulators& acc, Task task, const typename Block::WarpCoord& coord,
                               typename Block::Ring& ring, Overlap overlap, InLastStep in_last_step) {
    tile::detail::MixedInputMma<Block::kTraits.main_loop> mma(coord.first_row);
    acc.clear();
    acc.pin();
    KUKRI_NO_UNROLL
    for (int step = 0; step < task.steps; ++step) {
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
    mma.finish(acc);
  }
};

/// Another main loop in runs that cannot overflow 32 bits, each of which is added to the 64-bit totals.
template <Spec spec, class Narrow, class Block = HopperBlock<spec>>
struct WideningMainLoop {
  template <class Totals, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Totals& totals, Task task, const typename Block::WarpCoord& coord,
                               typename Block::Ring& ring, Overlap overlap, InLastStep in_last_step) {
    constexpr int kRun = kExactIntegerDepth / spec.config.tile.k;
    constexpr int kCount = Totals::kCols / 2;
    totals.clear();
    KUKRI_NO_UNROLL
    for (int left = task.steps; left > 0; left -= kRun) {
      tile::Accumulator<Totals::kStrips, Totals::kCols, int32_t> acc;
      Narrow::run(acc, {lesser(left, kRun), task.cols, task.held, task.last_tile && left <= kRun}, coord, ring, overlap,
                  [&] {
                    if (left <= kRun) in_last_step();
                  });
      KUKRI_UNROLL
      for (int i = 0; i < Totals::kStrips * kCount; ++i) {
        totals.strip[i / kCount][i % kCount] += acc.strip[i / kCount][i % kCount];
      }
    }
  }
};

template <Spec spec>
KUKRI_DEVICE auto main_loop_for([[maybe_unused]] const Params& params,
                                [[maybe_unused]] const typename HopperBlock<spec>::WarpCoord& coord) {
  constexpr tile::detail::MainLoopConfig loop = HopperBlock<spec>::kTraits.main_loop;
  using Direct = kukri::detail::Conditional<loop.dequantizes(), MixedInputMainLoop<spec>, PipelinedMainLoop<spec>>;
  if constexpr (loop.in_doubles()) {
    return DoublesMainLoop<spec>(params, coord);
  } else if constexpr (loop.synchronous()) {
    return kukri::detail::Conditional<spec.config.widest != 0, NarrowingMainLoop<spec>,
                                      PromotingMainLoop<HopperBlock<spec>, loop>>{};
  } else if constexpr (loop.accumulation == tile::detail::Accumulation::widened) {
    return WideningMainLoop<spec, Direct>{};
  } else {
    return Direct{};
  }
}

}  // namespace kukri::gemm::detail
