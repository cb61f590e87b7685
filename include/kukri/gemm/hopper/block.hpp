// What the warps of a block of the Hopper kernel share.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/gemm/hopper/traits.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/tile/cluster_reduction.hpp>
#include <kukri/tile/ring.hpp>
#include <kukri/tile/warpgroup.hpp>
#include <kukri/tile/warpgroup_mma.hpp>

namespace kukri::gemm::detail {

/// Numbers for arch::bar_sync(). Number 0 is the whole block's.
inline constexpr int kStaggerBarrier = 1;
inline constexpr int kFirstConsumerBarrier = 2;
inline constexpr int kHelperBarrier = 5;

/// Whether the kernel's A (0) or B (1) comes by TMA.
template <Spec spec>
KUKRI_DEVICE bool by_tma(const Params& params, int side) {
  if (spec.gathers) return side != (spec.config.swap ? 1 : 0);
  return !spec.config.unaligned || (side == 0 ? params.strided_a : params.strided_b).lines.rows == 0;
}

/// What a main loop is to multiply.
struct Task {
  int steps;
  int cols;  ///< Those that D has. Under Config::widest the wgmmas leave out the others.
  int held;  ///< Chunks of the tile before, which wait for calls of `overlap()`.
  bool last_tile;
};

/// Calls `Loop::run_at<width>(arguments...)` with the least of the kernel's widths that covers `cols`. wgmmas may be in
/// flight across the branches, but those take too long to come between every two steps.
template <Spec spec, class Loop, int least = copy_of<spec>().narrowest(), int most = spec.config.tile.n,
          class... Arguments>
KUKRI_DEVICE void run_at_width([[maybe_unused]] int cols, Arguments&&... arguments) {
  constexpr int kStep = copy_of<spec>().width_step();
  if constexpr (least == most) {
    Loop::template run_at<most>(arguments...);
  } else if (constexpr int kMiddle = (least + most) / (2 * kStep) * kStep; cols <= kMiddle) {
    run_at_width<spec, Loop, least, kMiddle>(cols, arguments...);
  } else {
    run_at_width<spec, Loop, kMiddle + kStep, most>(cols, arguments...);
  }
}

template <Spec spec>
struct HopperBlock {
  static constexpr HopperTraits kTraits{spec};
  static constexpr int kBarrierOffset = kTraits.barrier_offset();
  static constexpr int kSideOffset = kTraits.side_offset();
  static constexpr int kSideBytes = kTraits.needs.side_bytes;
  static constexpr int kOffsetOfB = kTraits.main_loop.offset_of_b();
  /// The stages in which the epilogue's matrix operands follow a tile's last step.
  static constexpr int kOperandStages = kTraits.finisher.staging.stages();
  /// Whether consumers read the stages with other instructions than wgmma.
  static constexpr bool kReadsStages =
      kTraits.main_loop.synchronous() || kTraits.main_loop.dequantizes() || kTraits.main_loop.in_doubles();
  static constexpr bool kNarrows = spec.config.widest != 0;
  static constexpr bool kMasksEdges = copy_of<spec>().masks_groups();

  template <bool by_warps>
  using RingOf = tile::Ring<kTraits.ring_for(spec.config, copy_of<spec>().narrowest()).stages,
                            kTraits.needs.stage_bytes, spec.config.cluster.m * spec.config.cluster.n, by_warps>;
  using Ring = RingOf<kReadsStages>;
  using Reduction =
      kukri::detail::Conditional<(spec.config.cluster.k > 1), tile::detail::ClusterReduction<kTraits.reduction>,
                                 tile::detail::NoReduction>;

  /// A consumer warp's place in a tile.
  struct WarpCoord {
    int consumer;
    int first_row;  ///< The warpgroup's.
    int warp_row;
    int warp_col = 0;

    /// `warp` counts the consumers' warps only.
    KUKRI_DEVICE explicit WarpCoord(int warp)
        : consumer(warp >> 2),
          first_row(kTraits.readers == kTraits.consumers ? consumer * 64 * kTraits.finisher.d.strips : 0),
          warp_row(first_row + (16 * (warp & 3))) {
      if constexpr (kTraits.main_loop.in_doubles()) {
        first_row = 0;
        warp_row = (warp & 3) * spec.config.tile.m / 4;
        warp_col = consumer * spec.config.tile.n / 2;
      }
    }
  };

  /// How many stages of the ring a Work takes. Every role must agree, or the block hangs.
  static KUKRI_DEVICE int stages_of(const Work& work) { return work.steps + (work.is_partial() ? 0 : kOperandStages); }

  /// The whole warp calls it.
  template <class Of = Ring>
  static KUKRI_DEVICE Of ring([[maybe_unused]] const Params& params) {
    const arch::SharedAddress memory = kReadsStages ? tile::detail::shared_start() : arch::shared_memory();
    if constexpr (kNarrows) return {memory, memory + kBarrierOffset, params.ring};
    return {memory, memory + kBarrierOffset};
  }

  /// Config::tile.n as the launch has it.
  static KUKRI_DEVICE int width(const Params& params) { return kNarrows ? params.tiles.width() : spec.config.tile.n; }

  /// For the turns of ping-pong or for the reduction, which never come together.
  static KUKRI_DEVICE arch::SharedAddress other_barriers() {
    return arch::shared_memory() + kBarrierOffset + Ring::kBarrierBytes;
  }
  /// It borrows the stages.
  static KUKRI_DEVICE Reduction reduction() { return {arch::shared_memory(), other_barriers()}; }

  /// The addresses are worked out first, so that the wgmmas can follow the wait at once.
  static KUKRI_DEVICE tile::detail::OperandStage wait_for_operands(Ring& ring, const WarpCoord& coord) {
    constexpr tile::detail::MainLoopConfig kLoop = kTraits.main_loop;
    const arch::SharedAddress start = ring.start();
    const auto offset = static_cast<int>(ring.next_data() - start);
    const tile::detail::OperandStage stage{
        start + offset,
        arch::advance_descriptor(kLoop.a.descriptor(start + kLoop.a.plain_offset(coord.first_row, 0)), offset),
        arch::advance_descriptor(kLoop.b.descriptor(start + kOffsetOfB), offset), side_of(ring, ring.slot())};
    ring.wait();
    return stage;
  }

  /// A stage's Resources::side_bytes: its scales, or EdgeMasker's barrier.
  static KUKRI_DEVICE arch::SharedAddress side_of(const Ring& ring, int slot) {
    return ring.start() + kSideOffset + (slot * kSideBytes);
  }
};

}  // namespace kukri::gemm::detail
