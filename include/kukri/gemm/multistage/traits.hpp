// What follows from a Spec for the multistage kernel.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/epilogue/shared_sums_shape.hpp>
#include <kukri/gemm/spec.hpp>
#include <kukri/tile/block_scales.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::gemm::detail {

/// Shared memory holds the stages, each A and then B, and each of those followed by any block scales. After the main
/// loop it may hold the tile's accumulators.
struct MultistageTraits {
  /// The most that each of two blocks can have on an H100.
  static constexpr int kHalfOfSharedMemory = 113 << 10;

  tile::OperandTile a;
  tile::OperandTile b;
  tile::detail::ScaleTile scale_a;
  tile::detail::ScaleTile scale_b;
  bool async = true;      ///< cp.async fills the stages. Otherwise the operands come through registers.
  bool splits = false;    ///< See Precision::f32x3.
  bool widens = false;    ///< The f64 tensor cores multiply f32 or c64.
  bool promotes = false;  ///< FP8 sums leave the tensor cores: see tile::PromotingMma.
  bool skewed = false;    ///< The stages are those of tile::CoreStorage.
  int stages = 2;
  int cluster = 1;
  int depth = 1;  ///< Of the operands that a warp loads at once.
  Extent warps;
  epilogue::detail::SumsShape sums;

  KUKRI_HOST_DEVICE constexpr explicit MultistageTraits(const Spec& spec)
      : a(spec.tile_of_a()),
        b(spec.tile_of_b()),
        scale_a(scales_of(a, spec.as_computed().a.scales)),
        scale_b(scales_of(b, spec.as_computed().b.scales)),
        async(is_async(spec.config)),
        splits(spec.config.precision == Precision::f32x3),
        widens(spec.config.backend == Backend::ampere && spec.config.precision == Precision::full &&
               suits(Precision::fma, a.type)),
        promotes(is_fp8(a.type) && (spec.config.precision == Precision::full || spec.has_block_scales())),
        skewed(!async && spec.config.backend != Backend::volta),
        cluster(spec.config.cluster.k),
        warps(spec.config.warps) {
    const Config& config = spec.config;
    if (async) stages = config.stages != 0 ? config.stages : 3;
    if (async) depth = (config.backend == Backend::cuda_cores ? 16 : (splits || size() > 4 ? 64 : 32)) / size();
    if (warps.m == 0) choose_warps(spec);
    sums = {a.extent, b.extent, spec.wide_sums ? 8 : size_of(sum_type(a.type)), warps.k, spec.halves()};
  }

  static KUKRI_HOST_DEVICE constexpr bool is_async(const Config& config) {
    return config.backend == Backend::ampere || (config.backend == Backend::cuda_cores && config.stages > 2);
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int size() const { return size_of(a.type); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool scaled() const { return scale_a.extent + scale_b.extent > 0; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int warp_count() const { return warps.m * warps.n * warps.k; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int threads() const { return warp_count() * arch::kWarpThreads; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Extent warp_tile() const {
    return {a.extent / warps.m, b.extent / warps.n, a.depth / warps.k};
  }
  /// A lane's registers for its accumulators. Real f32x3 counts twice, for the split operands beside them, and promoted
  /// FP8 has two sets.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int accumulator_registers() const {
    const int bytes = sums.halves * warp_tile().m * warp_tile().n * sums.sum_bytes;
    return bytes / (4 * arch::kWarpThreads) * (widens || promotes || (splits && !is_complex(a.type)) ? 2 : 1);
  }

  /// The CUDA cores' tiles are skewed by up to 128 bytes.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bytes_of(tile::OperandTile operand) const {
    return async ? operand.storage().bytes() : (operand.extent * operand.depth * size()) + (skewed ? 128 : 0);
  }
  /// The next tile has to start at the first bank again.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bytes_of(tile::detail::ScaleTile scales) const {
    return round_up(scales.offset(0, a.depth), 128);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int offset_of_b() const { return bytes_of(a) + bytes_of(scale_a); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int stage_bytes() const {
    return offset_of_b() + bytes_of(b) + bytes_of(scale_b);
  }

  /// Whether several warps have a part of each sum.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool reduces() const { return warps.k * cluster > 1; }
  /// Whether accumulators may leave through shared memory. Those that need no reduction do so only at the edges of D,
  /// or if it is not aligned.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool shares_sums() const {
    return reduces() || sums.bytes() <= stages * stage_bytes();
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    return {.target = target(),
            .threads = threads(),
            .shared_bytes = greater(stages * stage_bytes(), shares_sums() ? sums.bytes() : 0),
            .cluster = cluster,
            .starts_early = true};
  }

 private:
  /// A tile's side is a power of two, so the tile lies inside a block of scales, or covers whole ones.
  static KUKRI_HOST_DEVICE constexpr tile::detail::ScaleTile scales_of(tile::OperandTile operand, epilogue::Role role) {
    if (role == epilogue::Role::none) return {};
    return {operand.extent, role == epilogue::Role::per_block ? lesser(operand.extent, 128) : 1};
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Target target() const {
    if (cluster > 1) return arch::Target::sm_90a;
    if (is_fp8(a.type)) return arch::Target::sm_89;
    return async ? arch::Target::sm_80 : arch::Target::sm_70;
  }

  KUKRI_HOST_DEVICE constexpr void choose_warps(const Spec& spec) {
    // A lane's accumulators take at most 128 registers, with any second set.
    int rows = is_complex(a.type) || splits || spec.wide_sums || b.extent == 96 ? 32 : 64;
    int cols = a.type == DataType::f64 || a.type == DataType::c128 || widens || splits || spec.wide_sums ? 32 : 64;
    if (promotes) cols = 32;
    if (b.extent == 96) cols = 48;
    rows /= spec.halves();
    const auto count = [&] { return ceil_div(a.extent, rows) * ceil_div(b.extent, cols); };

    // Where mma.m8n8k4 is emulated, the calls need registers of their own. And the f64 tensor cores need eight warps
    // on an SM, which a block must bring itself if its stages leave no room for a second.
    const bool alone = a.type == DataType::f64 && stages > kHalfOfSharedMemory / stage_bytes();
    if (count() < (spec.config.backend == Backend::volta || alone ? 8 : 4)) rows = lesser(rows, 32);
    if (count() < 4) cols = 32;
    warps = {ceil_div(a.extent, rows), ceil_div(b.extent, cols), 1};
    while (async && warp_count() < 4 && 2 * warps.k * depth <= a.depth) warps.k *= 2;
  }
};

}  // namespace kukri::gemm::detail
