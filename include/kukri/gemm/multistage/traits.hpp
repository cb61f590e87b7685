// What follows from a Spec for the kernel that all back ends but Hopper share.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/gemm/spec.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::gemm::detail {

/// Shared memory holds the stages, each A and then B.
struct MultistageTraits {
  /// The most that each of two blocks can have on an H100.
  static constexpr int kHalfOfSharedMemory = 113 << 10;

  Backend backend = Backend::ampere;
  tile::OperandTile a;
  tile::OperandTile b;
  int warp_rows = 64;
  int warp_cols = 64;
  int stages = 2;

  KUKRI_HOST_DEVICE constexpr explicit MultistageTraits(const Spec& spec)
      : backend(spec.config.backend), a(spec.tile_of_a()), b(spec.tile_of_b()) {
    if (backend == Backend::ampere) stages = spec.config.stages != 0 ? spec.config.stages : 3;

    // A lane's accumulators take at most 128 registers. Those of f32x3 take 32, since its partial accumulators pile up
    // beside them, and so do those that have 64-bit totals beside them.
    const bool split = spec.config.precision == Precision::f32x3 || spec.wide_sums;
    if (is_complex(a.type) || split || b.extent == 96) warp_rows = 32;
    if (a.type == DataType::f64 || a.type == DataType::c128 || split) warp_cols = b.extent == 96 ? 48 : 32;
    warp_rows /= spec.halves();

    // Where mma.m8n8k4 is emulated, the calls need registers of their own. And the f64 tensor cores need eight warps
    // on an SM, which a block must bring itself if its stages leave no room for a second.
    const bool alone = a.type == DataType::f64 && stages > kHalfOfSharedMemory / stage_bytes();
    if (warps() < (backend == Backend::volta || alone ? 8 : 4)) warp_rows = lesser(warp_rows, 32);
    if (warps() < 4) warp_cols = 32;
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int warps() const { return a.extent / warp_rows * (b.extent / warp_cols); }

  /// The CUDA cores' tiles are skewed by up to 128 bytes.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bytes_of(tile::OperandTile operand) const {
    const bool skewed = backend == Backend::cuda_cores || backend == Backend::half2;
    return (operand.extent * operand.depth * size_of(operand.type)) + (skewed ? 128 : 0);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int stage_bytes() const { return bytes_of(a) + bytes_of(b); }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    return {.target = backend == Backend::ampere ? arch::Target::sm_80 : arch::Target::sm_70,
            .threads = warps() * arch::kWarpThreads,
            .shared_bytes = stages * stage_bytes(),
            .starts_early = true};
  }
};

}  // namespace kukri::gemm::detail
