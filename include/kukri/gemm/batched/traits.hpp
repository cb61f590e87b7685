// What follows from a Spec for the batched kernel.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/epilogue/shared_sums_shape.hpp>
#include <kukri/gemm/spec.hpp>

namespace kukri::gemm::detail {

/// Shared memory holds the A of a group of matrices, their B, and then each warp's accumulators.
struct BatchedTraits {
  static constexpr int kBytesPerWarp = 6 << 10;  ///< Of the matrices.
  /// Of all those, to align the operands, and for reads past the end of the last line.
  static constexpr int kSpareBytes = 64 + 256;

  int warps;
  epilogue::detail::SumsShape sums;

  KUKRI_HOST_DEVICE constexpr explicit BatchedTraits(const Spec& spec)
      : warps(warps_of(spec.config)), sums{spec.config.tile.m, spec.config.tile.n, size_of(sum_type(spec.a.type))} {}

  static KUKRI_HOST_DEVICE constexpr int warps_of(const Config& config) {
    return config.warps.m != 0 ? config.warps.m : 4;
  }
  static KUKRI_HOST_DEVICE constexpr int blocks_per_sm_of(const Config& config) {
    return greater(20 / warps_of(config), 1);
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    return {.target = arch::Target::sm_80,
            .threads = warps * arch::kWarpThreads,
            .shared_bytes = warps * (kBytesPerWarp + sums.bytes()),
            .blocks_per_sm = greater(16 / warps, 1),
            .starts_early = true};
  }
};

}  // namespace kukri::gemm::detail
