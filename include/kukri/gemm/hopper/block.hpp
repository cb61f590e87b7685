// What the warps of a block of the Hopper kernel share.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/gemm/hopper/traits.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/tile/cluster_reduction.hpp>
#include <kukri/tile/ring.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::gemm::detail {

/// Numbers for arch::bar_sync(). Number 0 is the whole block's.
inline constexpr int kStaggerBarrier = 1;
inline constexpr int kFirstConsumerBarrier = 2;

/// Whether the kernel's A (0) or B (1) comes by TMA.
template <Spec spec>
KUKRI_DEVICE bool by_tma(const Params& params, int side) {
  if (spec.gathers) return side != (spec.config.swap ? 1 : 0);
  return !spec.config.unaligned || (side == 0 ? params.strided_a : params.strided_b).lines.rows == 0;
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

  using Ring = tile::Ring<kTraits.stages, kTraits.needs.stage_bytes, spec.config.cluster.m * spec.config.cluster.n,
                          kReadsStages>;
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
  static KUKRI_DEVICE Ring ring() {
    const arch::SharedAddress memory = kReadsStages ? tile::detail::shared_start() : arch::shared_memory();
    return {memory, memory + kBarrierOffset};
  }

  /// For the turns of ping-pong or for the reduction, which never come together.
  static KUKRI_DEVICE arch::SharedAddress other_barriers() {
    return arch::shared_memory() + kBarrierOffset + Ring::kBarrierBytes;
  }
  /// It borrows the stages.
  static KUKRI_DEVICE Reduction reduction() { return {arch::shared_memory(), other_barriers()}; }

  /// Of the stage that the thread comes to next.
  static KUKRI_DEVICE arch::SharedAddress scales_of(const Ring& ring) {
    return ring.start() + kSideOffset + (ring.slot() * kSideBytes);
  }
};

}  // namespace kukri::gemm::detail
