// What the warps of a block of the Hopper kernel share.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/gemm/hopper_shape.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/tile/exchange.hpp>
#include <kukri/tile/ring.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::gemm::detail {

template <Spec spec>
struct HopperBlock {
  static constexpr HopperShape kShape{spec};
  static constexpr int kBarrierOffset = kShape.barrier_offset();
  static constexpr int kScaleOffset = kShape.scale_offset();
  static constexpr int kScaleBytes = kShape.product.scale_bytes();
  /// Whether consumers read the stages with other instructions than wgmma.
  static constexpr bool kReadsStages = kShape.product.pauses() || spec.packed.bits != 0;
  /// What other threads than TMA's add to the arrivals for a stage: three warps with scales, or one with gathered rows,
  /// or three warps twice with unaligned tiles.
  static constexpr int kArrivals =
      arch::kWarpThreads * (kScaleBytes > 0 ? 3 : (spec.gathers ? 1 : (spec.config.unaligned ? 6 : 0)));

  using Sum = SumOf<spec>;
  using Ring =
      tile::Ring<kShape.stages, kShape.stage_bytes(), spec.config.cluster.m * spec.config.cluster.n, kReadsStages>;
  using Exchange = tile::detail::Exchange<kShape.exchange>;

  /// The whole warp calls it.
  static KUKRI_DEVICE Ring ring() {
    const arch::SharedAddress memory = kReadsStages ? tile::detail::shared_start() : arch::shared_memory();
    return {memory, memory + kBarrierOffset};
  }

  /// For the turns of ping-pong or for the exchange, which never come together.
  static KUKRI_DEVICE arch::SharedAddress other_barriers() {
    return arch::shared_memory() + kBarrierOffset + Ring::kBarrierBytes;
  }
  static KUKRI_DEVICE Exchange exchange() { return {arch::shared_memory(), other_barriers()}; }

  /// Of the stage that the thread comes to next.
  static KUKRI_DEVICE arch::SharedAddress scales_of(const Ring& ring) {
    return ring.start() + kScaleOffset + (ring.slot() * kScaleBytes);
  }
};

}  // namespace kukri::gemm::detail
