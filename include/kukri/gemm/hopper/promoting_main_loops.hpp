// The main loops of the Hopper kernel that need ordinary instructions between their wgmmas. See main_loops.hpp.
#pragma once

#include <kukri/gemm/hopper/block.hpp>
#include <kukri/tile/wgmma/overlapped_mma.hpp>
#include <kukri/tile/wgmma/synchronous_mma.hpp>

namespace kukri::gemm::detail {

/// With an A transform or a promotion. Each stage is waited for while the last wgmmas of the one before run.
template <class Block, tile::detail::MainLoopConfig loop>
struct SynchronousMainLoop {
  template <class Accumulators, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Accumulators& acc, Task task, const typename Block::WarpCoord& coord,
                               typename Block::Ring& ring, Overlap overlap, InLastStep in_last_step) {
    const tile::detail::SynchronousMma<loop> mma(coord.warp_row);
    acc.clear();
    tile::detail::OperandStage next{};
    const auto wait = [&](int left) {
      if (left == 0) return;
      next = Block::wait_for_operands(ring, coord);
      if (left == 1) in_last_step();
    };
    wait(task.steps);
    KUKRI_NO_UNROLL
    for (int left = task.steps; left > 0; --left) {
      const tile::detail::OperandStage stage = next;
      mma.add(acc, stage, overlap, [&] { wait(left - 1); }, [&] { ring.release(); });
    }
  }
};

/// See tile::detail::OverlappedMma. A stage has one batch or two.
template <class Block, tile::detail::MainLoopConfig loop>
struct OverlappedMainLoop {
  template <class Accumulators, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Accumulators& acc, Task task, const typename Block::WarpCoord& coord,
                               typename Block::Ring& ring, Overlap overlap, InLastStep in_last_step) {
    constexpr bool kTwoBatches = loop.a.depth > tile::detail::kScaleDepth;
    tile::detail::OverlappedMma<loop> mma(coord.warp_row);
    acc.clear();
    tile::detail::OperandStage stage = Block::wait_for_operands(ring, coord);
    const int batches = task.steps * (kTwoBatches ? 2 : 1);
    int left = batches;
    const auto wait = [&] {
      if (left > 1) stage = Block::wait_for_operands(ring, coord);
    };
    KUKRI_NO_UNROLL
    do {
      mma.template wait<1>();
      if (left != batches) ring.release();
      mma.template add<0>(acc, stage, 0, [&] {
        if constexpr (!kTwoBatches) wait();
      });
      if (--left == 0) break;
      mma.template wait<0>();
      if constexpr (!kTwoBatches) ring.release();
      mma.template add<1>(acc, stage, kTwoBatches ? 1 : 0, [&] {
        overlap();
        wait();
      });
    } while (--left > 0);
    in_last_step();
    if (batches % 2 == 0) {
      mma.template wait<1>();
      mma.template promote<1>(acc);
    } else {
      mma.template wait<0>();
      mma.template promote<0>(acc);
    }
    ring.release();
  }
};

template <class Block, tile::detail::MainLoopConfig loop>
using PromotingMainLoop =
    kukri::detail::Conditional<loop.overlapped, OverlappedMainLoop<Block, loop>, SynchronousMainLoop<Block, loop>>;

/// Under Config::widest each width has the loop that a kernel for that width alone would have.
template <Spec spec, class Block = HopperBlock<spec>>
struct NarrowingMainLoop {
  template <class Accumulators, class Overlap, class InLastStep>
  static KUKRI_DEVICE void run(Accumulators& acc, Task task, const typename Block::WarpCoord& coord,
                               typename Block::Ring& ring, Overlap /*overlap*/, InLastStep in_last_step) {
    run_at_width<spec, NarrowingMainLoop>(task.cols, acc, task, coord, ring, in_last_step);
  }

  template <int cols, class Accumulators, class InLastStep>
  static KUKRI_DEVICE void run_at(Accumulators& acc, Task task, const typename Block::WarpCoord& coord,
                                  typename Block::Ring& ring, InLastStep in_last_step) {
    constexpr int kCount = Accumulators::kCols / 2;
    tile::Accumulator<Accumulators::kStrips, cols> narrow;
    PromotingMainLoop<Block, HopperTraits(copy_of<spec>().only_for(cols)).main_loop>::run(
        narrow, task, coord, ring, [] {}, in_last_step);
    KUKRI_UNROLL
    for (int i = 0; i < Accumulators::kStrips * kCount; ++i)
      acc.strip[i / kCount][i % kCount] = i % kCount < cols / 2 ? narrow.strip[i / kCount][i % kCount] : 0;
  }
};

}  // namespace kukri::gemm::detail
