// The consumer warpgroups of the Hopper kernel. For each tile they run the main loop, any split-K reduction, and the
// epilogue.
#pragma once

#include <kukri/epilogue/finisher.hpp>
#include <kukri/gemm/hopper/direct_finisher.hpp>
#include <kukri/gemm/hopper/f32x3_redo.hpp>
#include <kukri/gemm/hopper/main_loops.hpp>
#include <kukri/gemm/split_k.hpp>

namespace kukri::gemm::detail {

/// A null pointer to what says how the accumulators of a DirectFinisher lie.
template <Spec spec>
KUKRI_HOST_DEVICE constexpr auto* direct_layout() {
  if constexpr (HopperBlock<spec>::kTraits.main_loop.in_doubles()) {
    return static_cast<typename DoublesMainLoop<spec>::Mma*>(nullptr);
  } else {
    return static_cast<ComplexStrips<spec.config.tile.n>*>(nullptr);
  }
}

template <Spec spec, class Functor, class Tiles>
class HopperConsumer {
  using Block = HopperBlock<spec>;
  using Ring = typename Block::Ring;
  using WarpCoord = typename Block::WarpCoord;

  static constexpr HopperTraits kTraits = Block::kTraits;
  static constexpr int kOutputOffset = kTraits.output_offset();
  static constexpr int kOutputBytes = kTraits.finisher.bytes_per_warp();
  static constexpr int kOperandStages = Block::kOperandStages;
  static constexpr bool kPingpong = spec.config.schedule == Schedule::pingpong;
  /// A consumer whose rows lie past the end of a group leaves the tensor cores to the others. A reduction needs all.
  static constexpr bool kSkipsEmptyRows = spec.grouping == Grouping::rows && !kPingpong && spec.config.cluster.k == 1;

  static constexpr bool kDirect = kTraits.stores_directly();

  using Direct = decltype(kukri::detail::pointee(direct_layout<spec>()));
  using Accumulators =
      kukri::detail::Conditional<kDirect, typename Direct::Sums,
                                 tile::Accumulator<kTraits.main_loop.strips, kTraits.main_loop.b.extent, SumOf<spec>>>;
  using Finisher = kukri::detail::Conditional<kDirect, DirectFinisher<spec, Functor, Direct>,
                                              epilogue::Finisher<kTraits.finisher, Functor>>;

 public:
  /// `warp` counts the consumers' warps only.
  static KUKRI_DEVICE void run(const Params& params, const Functor& functor, const epilogue::Output* operands,
                               Ring& ring, Tiles& tiles, int warp) {
    const WarpCoord coord(warp);
    tile::Turns turns(Block::other_barriers(), coord.consumer);
    auto reduction = Block::reduction();
    Finisher finisher(functor, params.d, arch::shared_memory() + kOutputOffset + (warp * kOutputBytes), operands,
                      coord.warp_row);
    const auto main_loop = main_loop_for<spec>(params, coord);
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();

    for (int turn = 0; !tiles.done(); turn ^= 1) {
      const Work work = tiles.next();
      if (kPingpong && turn != coord.consumer) {
        ring.skip(Block::stages_of(work));
        continue;
      }
      if (kSkipsEmptyRows && coord.first_row >= work.extent.row()) {
        pass_stages(Block::stages_of(work), coord, ring, finisher);
        continue;
      }
      const epilogue::Patch patch = work.patch().from({coord.warp_row, coord.warp_col});
      finisher.inputs.load_vectors(patch);
      // The other consumer may go on once this one has waited for its last stage.
      const auto pass_turn = [&](bool after_operands) {
        if (kPingpong && after_operands == (kOperandStages > 0)) turns.pass();
      };
      if constexpr (kPingpong) turns.wait();
      Accumulators acc;
      main_loop.run(
          acc, {work.steps, work.extent.column(), finisher.held(), tiles.done()}, coord, ring,
          [&] { finisher.send_one(); }, [&] { pass_turn(false); });
      if constexpr (spec.a.type == DataType::c64) Direct::conjugate_if(params.strided_a.lines.conjugate, acc);
      if constexpr (kTraits.main_loop.splits()) F32x3Redo<kTraits.main_loop>::run(acc, params, work, coord.warp_row);
      if (work.is_partial()) {
        pass_turn(true);
        if constexpr (kDirect) {
          Partials<spec>::template store<Direct>({acc}, {coord.warp_row, coord.warp_col}, params.partials, work);
        } else {
          Partials<spec>::store(acc, coord.warp_row, Block::width(params), params.partials, work);
        }
        continue;
      }
      const bool finishes = reduction.reduce(acc, warp, Block::width(params) * (spec.config.swap ? 1 : spec.halves()));
      if constexpr (kOperandStages > 0) finisher.inputs.wait_for_matrices(ring, patch);
      pass_turn(true);
      if (finishes) finisher.finish(acc, patch, !tiles.done());
      if constexpr (kOperandStages > 0) release_together(kOperandStages, coord, ring);
    }
    finisher.close();
  }

 private:
  /// For stages that no wgmma has read, which would have kept the warps together.
  static KUKRI_DEVICE void release_together(int stages, const WarpCoord& coord, Ring& ring) {
    if constexpr (!Block::kReadsStages) arch::bar_sync(kFirstConsumerBarrier + coord.consumer, arch::kWarpgroupThreads);
    for (int stage = 0; stage < stages; ++stage) ring.release();
  }

  static KUKRI_DEVICE void pass_stages(int stages, const WarpCoord& coord, Ring& ring, Finisher& finisher) {
    KUKRI_NO_UNROLL
    for (int stage = 0; stage < stages; ++stage) {
      ring.wait();
      release_together(1, coord, ring);
      finisher.send_one();
    }
  }
};

}  // namespace kukri::gemm::detail
