// What each part of the Hopper kernel takes from its block. HopperTraits adds them up.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/tile/main_loop_config.hpp>

namespace kukri::gemm::detail {

struct Resources {
  int stage_bytes = 0;         ///< Shared memory in each stage,
  int side_bytes = 0;          ///< and for each stage but apart from it, with no need for a swizzle's alignment.
  int scratch_bytes = 0;       ///< Shared memory for the block, in place of output buffers.
  int arrivals = 0;            ///< At a stage's "full" barrier, besides that of the TMA thread.
  int releases = 0;            ///< Warps besides the consumers' that read each stage.
  int tma_registers = 0;       ///< For the TMA thread, beyond kProducerRegisters.
  int helper_registers = 0;    ///< For the other warps of the producer, beyond the same.
  int consumer_registers = 0;  ///< During the main loop, beyond the accumulators.

  KUKRI_HOST_DEVICE constexpr Resources operator+(const Resources& other) const {
    return {stage_bytes + other.stage_bytes,
            side_bytes + other.side_bytes,
            scratch_bytes + other.scratch_bytes,
            arrivals + other.arrivals,
            releases + other.releases,
            tma_registers + other.tma_registers,
            helper_registers + other.helper_registers,
            consumer_registers + other.consumer_registers};
  }
};

/// For the scheduler and the ring. A plain TMA loader just fits in them too.
inline constexpr int kProducerRegisters = 24;
/// The producer's warps besides the one with the TMA thread.
inline constexpr int kHelperWarps = 3;

/// MatrixLoader, or a convolution's loader. One that `walks` steps through groups, or through a filter's taps.
KUKRI_HOST_DEVICE constexpr Resources tma_loader_needs(const tile::detail::MainLoopConfig& loop, bool walks) {
  return {.stage_bytes = loop.offset_of_b() + loop.b.footprint(), .tma_registers = walks ? 16 : 0};
}

/// ScaleHelper, of which `warps` warps come to each stage.
KUKRI_HOST_DEVICE constexpr Resources scale_loader_needs(const tile::detail::MainLoopConfig& loop, int warps) {
  return {.side_bytes = loop.scale_bytes(), .arrivals = warps * arch::kWarpThreads, .helper_registers = 16};
}

/// GatherHelper. One warp fills a stage.
KUKRI_HOST_DEVICE constexpr Resources gather_loader_needs() {
  return {.arrivals = arch::kWarpThreads, .helper_registers = 16};
}

/// UnalignedHelper. Each thread arrives for its cp.async copies, and again for its own stores.
KUKRI_HOST_DEVICE constexpr Resources unaligned_loader_needs() {
  return {.arrivals = 2 * kHelperWarps * arch::kWarpThreads, .helper_registers = 64};
}

/// EdgeMasker. Each stage has a second mbarrier.
KUKRI_HOST_DEVICE constexpr Resources edge_masker_needs() {
  return {.side_bytes = 8, .arrivals = kHelperWarps * arch::kWarpThreads, .helper_registers = 16};
}

/// ColumnSummer.
KUKRI_HOST_DEVICE constexpr Resources column_summer_needs() {
  return {.releases = kHelperWarps, .helper_registers = 16};
}

KUKRI_HOST_DEVICE constexpr Resources a_transform_needs(const tile::detail::MainLoopConfig& loop) {
  if (loop.dequantizes() && size_of(loop.b.type) == 1) {
    // One batch of results. Its codes and tables are gone before the sums that will be promoted need their registers.
    if (loop.promotes()) return {.consumer_registers = 16};
    // Two batches of results, and one of codes and their tables.
    const int batch = loop.a.depth / 2;
    return {.consumer_registers = loop.strips * ((3 * batch / 8) + (8 * ceil_div(batch, loop.packed.group)))};
  }
  if (loop.dequantizes()) {  // Two batches of results, and one of integers and their scales.
    return {.consumer_registers = loop.strips * ((loop.a.depth / 128 * (32 + loop.packed.bits)) + 4)};
  }
  if (loop.in_doubles()) return {.consumer_registers = 64};  // Both operands.
  if (loop.splits()) return {.consumer_registers = 32};      // The parts, and the floats that are yet to be split.
  return {.consumer_registers = loop.a_in_registers() ? loop.depth() / 2 : 0};
}

KUKRI_HOST_DEVICE constexpr Resources accumulation_needs(const tile::detail::MainLoopConfig& loop) {
  if (loop.accumulation == tile::detail::Accumulation::widened) {
    // The totals, and an epilogue in 64 bits. ptxas also keeps more of the block's state alive in the producer.
    return {.tma_registers = 16, .consumer_registers = (2 * loop.accumulator_registers()) + 32};
  }
  if (loop.in_doubles())
    return {.scratch_bytes = loop.a.extent * loop.b.extent * size_of(loop.a.type) / 2};  // HighWords.
  return {.consumer_registers =
              ((loop.promotes() ? loop.part_cols() / 2 : 0) + loop.column_scales()) * (loop.overlapped ? 2 : 1)};
}

}  // namespace kukri::gemm::detail
