// The other warpgroups of the Hopper kernel. They multiply the stages with wgmma, apply the functor and send the
// results to D.
#pragma once

#include <kukri/epilogue/finisher.hpp>
#include <kukri/gemm/f32x3_redo.hpp>
#include <kukri/gemm/hopper_block.hpp>
#include <kukri/gemm/slices.hpp>
#include <kukri/tile/expanding_mma.hpp>
#include <kukri/tile/paused_mma.hpp>
#include <kukri/tile/warpgroup_mma.hpp>

namespace kukri::gemm::detail {

template <Spec spec, class Functor, class Tiles>
class HopperConsumer {
  using Block = HopperBlock<spec>;
  using Ring = typename Block::Ring;
  using Sum = typename Block::Sum;

  static constexpr HopperShape kShape = Block::kShape;
  static constexpr int kOutputOffset = kShape.output_offset();
  static constexpr int kOutputBytes = kShape.finisher.bytes_per_warp();
  static constexpr int kOffsetOfB = kShape.product.offset_of_b();
  static constexpr bool kPingpong = spec.config.schedule == Schedule::pingpong;
  static constexpr int kLead = kShape.lead();
  static constexpr int kUnits = kShape.units();
  static constexpr int kOperandStages = kShape.finisher.staging.stages();

  using Sums = tile::Accumulator<kShape.product.strips, kShape.product.b.extent, Sum>;
  using Finisher = epilogue::Finisher<kShape.finisher, Functor>;

  /// A consumer warp's place in a tile.
  struct Seat {
    int consumer;
    int first_row;  ///< The warpgroup's.
    int warp_row;

    KUKRI_DEVICE explicit Seat(int warp)
        : consumer(warp >> 2),
          first_row(kPingpong ? 0 : consumer * 64 * kShape.finisher.d.strips),
          warp_row(first_row + (16 * (warp & 3))) {}
  };

 public:
  /// `warp` counts the consumers' warps only.
  static KUKRI_DEVICE void run(const Params& params, const Functor& functor, const epilogue::Output* operands,
                               Ring& ring, Tiles& tiles, int warp) {
    const Seat seat(warp);
    tile::Turns turns(Block::other_barriers(), seat.consumer);
    [[maybe_unused]] auto exchange = Block::exchange();
    Finisher finisher(functor, params.d, arch::shared_memory() + kOutputOffset + (warp * kOutputBytes), operands,
                      seat.warp_row);
    arch::griddepcontrol_wait();
    if (params.invites_next) arch::griddepcontrol_launch_dependents();

    for (int turn = 0; !tiles.done(); turn ^= 1) {
      const Work work = tiles.next();
      if (kPingpong && turn != seat.consumer) {
        ring.skip(work.steps + (work.slot < 0 ? kOperandStages : 0));
        continue;
      }
      if (spec.grouping == Grouping::rows && !kPingpong && seat.first_row >= work.extent.row()) {
        stand_by(work.steps + kOperandStages, seat, ring, finisher);
        continue;
      }
      const epilogue::Patch patch = work.patch().from({seat.warp_row, 0});
      finisher.inputs.load_vectors(patch);
      // The other consumer may go on once this one has waited for its last stage.
      const auto pass_turn = [&](bool after_operands) {
        if (kPingpong && after_operands == (kOperandStages > 0)) turns.pass();
      };
      if constexpr (kPingpong) turns.wait();
      Sums sums;
      sum_steps(sums, work.steps, seat, tiles.done(), ring, [&] { finisher.send_one(); }, [&] { pass_turn(false); });
      if constexpr (kShape.product.splits) F32x3Redo<kShape.product>::run(sums, params, work, seat.warp_row);
      if (work.slot >= 0) {
        pass_turn(true);
        store_slice(sums, seat.warp_row, params.slots, work);
        continue;
      }
      bool finishes = true;
      if constexpr (spec.config.cluster.k > 1) finishes = exchange.add_up(sums, warp);
      if constexpr (kOperandStages > 0) finisher.inputs.wait_for_matrices(ring, patch);
      pass_turn(true);
      if (finishes) finisher.finish(sums, patch, !tiles.done());
      if constexpr (kOperandStages > 0) release_together(kOperandStages, seat, ring);
    }
    finisher.close();
  }

 private:
  /// For stages that no wgmma has read, which would have kept the warps together.
  static KUKRI_DEVICE void release_together(int stages, const Seat& seat, Ring& ring) {
    if constexpr (!Block::kReadsStages) arch::bar_sync(2 + seat.consumer, arch::kWarpgroupThreads);
    for (int stage = 0; stage < stages; ++stage) ring.release();
  }

  /// A consumer whose rows lie past the end of a group leaves the tensor cores to the others.
  static KUKRI_DEVICE void stand_by(int stages, const Seat& seat, Ring& ring, Finisher& finisher) {
    KUKRI_NO_UNROLL
    for (int stage = 0; stage < stages; ++stage) {
      ring.wait();
      release_together(1, seat, ring);
      finisher.send_one();
    }
  }

  /// SliceSum takes it from there.
  static KUKRI_DEVICE void store_slice(const Sums& sums, int warp_row, void* slots, const Work& work) {
    if (warp_row >= work.extent.row()) return;
    constexpr int kAcross = Sums::kCols / 8;
    const int64_t first_unit = (int64_t{work.slot} * kUnits) + ((warp_row >> 4) * kAcross);
    auto* const mine =
        static_cast<tile::detail::Quad<Sum>*>(slots) + (first_unit * arch::kWarpThreads) + tile::lane_index();
    tile::detail::for_each_quad(sums, [&](int index, const Sum* four) {
      const int unit = (index / kAcross * 4 * kAcross) + (index % kAcross);  // Strips are 64 rows apart.
      tile::detail::store_quad(mine + (unit * arch::kWarpThreads), four);
    });
  }

  /// The main loop. It calls `meanwhile()` in each step while the tensor cores work, and `ending()` in the last.
  template <class Meanwhile, class Ending>
  static KUKRI_DEVICE void sum_steps(Sums& sums, int steps, const Seat& seat, [[maybe_unused]] bool last_tile,
                                     Ring& ring, Meanwhile meanwhile, Ending ending) {
    if constexpr (spec.packed.bits != 0) {
      expand_steps(sums, steps, seat.first_row, ring, meanwhile, ending);
    } else if constexpr (spec.wide_sums) {
      widen_steps(sums, steps, seat.first_row, last_tile, ring, meanwhile, ending);
    } else if constexpr (Block::kReadsStages) {
      pause_steps(sums, steps, seat, ring, meanwhile, ending);
    } else {
      overlap_steps(sums, steps, seat.first_row, last_tile, ring, meanwhile, ending);
    }
  }

  /// One step's wgmmas run while the step before is released.
  template <class Accumulator, class Meanwhile, class Ending>
  static KUKRI_DEVICE void overlap_steps(Accumulator& sums, int steps, int first_row, bool last_tile, Ring& ring,
                                         Meanwhile meanwhile, Ending ending) {
    const auto start_step = [&](bool accumulate) {
      const arch::SharedAddress stage = ring.wait();
      if constexpr (spec.config.unaligned) arch::fence_proxy_async();
      arch::wgmma_fence();
      tile::multiply<kShape.product.a, kShape.product.b>(sums, stage, first_row, stage + kOffsetOfB, accumulate);
      arch::wgmma_commit_group();
    };

    // Nothing follows the last tile to hide its stores. So the second consumer lets the first finish a little early,
    // and half of the stores overlap the remaining products.
    const bool staggers = kLead > 0 && last_tile && steps > kLead;

    start_step(false);
    KUKRI_NO_UNROLL
    for (int step = 1; step < steps; ++step) {
      if (staggers && first_row != 0 && step == steps - kLead) arch::bar_sync(1, 2 * arch::kWarpgroupThreads);
      start_step(true);
      arch::wgmma_wait_group<1>();
      ring.release();
      meanwhile();
    }
    if (staggers && first_row == 0) arch::bar_arrive(1, 2 * arch::kWarpgroupThreads);
    ending();
    arch::wgmma_wait_group<0>();
    sums.pin();
    ring.release();
  }

  /// The same in runs that cannot leave 32 bits, each of which is added to the 64-bit totals.
  template <class Meanwhile, class Ending>
  static KUKRI_DEVICE void widen_steps(Sums& totals, int steps, int first_row, bool last_tile, Ring& ring,
                                       Meanwhile meanwhile, Ending ending) {
    constexpr int kRun = kExactIntegerDepth / spec.config.tile.k;
    constexpr int kCount = Sums::kCols / 2;
    totals.clear();
    KUKRI_NO_UNROLL
    for (int left = steps; left > 0; left -= kRun) {
      tile::Accumulator<Sums::kStrips, Sums::kCols, int32_t> sums;
      overlap_steps(sums, lesser(left, kRun), first_row, last_tile && left <= kRun, ring, meanwhile, [&] {
        if (left <= kRun) ending();
      });
      KUKRI_UNROLL
      for (int i = 0; i < Sums::kStrips * kCount; ++i) {
        totals.strip[i / kCount][i % kCount] += sums.strip[i / kCount][i % kCount];
      }
    }
  }

  /// Each stage is waited for while the last products of the one before run.
  template <class Meanwhile, class Ending>
  static KUKRI_DEVICE void pause_steps(Sums& sums, int steps, const Seat& seat, Ring& ring, Meanwhile meanwhile,
                                       Ending ending) {
    const tile::detail::PausedMma<kShape.product> mma(seat.first_row, seat.warp_row);
    sums.clear();
    typename decltype(mma)::Stage next{};
    const auto wait = [&](int left) {
      if (left == 0) return;
      next.scales = Block::scales_of(ring);
      next.a = ring.wait();
      next.b = next.a + kOffsetOfB;
      if (left == 1) ending();
    };
    wait(steps);
    KUKRI_NO_UNROLL
    for (int left = steps; left > 0; --left) {
      const auto stage = next;
      mma.add(sums, stage, meanwhile, [&] { wait(left - 1); }, [&] { ring.release(); });
    }
  }

  template <class Meanwhile, class Ending>
  static KUKRI_DEVICE void expand_steps(Sums& sums, int steps, int first_row, Ring& ring, Meanwhile meanwhile,
                                        Ending ending) {
    tile::detail::ExpandingMma<kShape.product> mma(first_row);
    sums.clear();
    sums.pin();
    KUKRI_NO_UNROLL
    for (int step = 0; step < steps; ++step) {
      const arch::SharedAddress stage = ring.wait();
      mma.add(sums, stage, stage + kOffsetOfB, [&] {
        if (step > 0) ring.release();
        meanwhile();
      });
    }
    ending();
    arch::wgmma_wait_group<0>();
    sums.pin();
    ring.release();
  }
};

}  // namespace kukri::gemm::detail
