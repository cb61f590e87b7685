// How a warpgroup multiplies one stage, and how the blocks of a cluster add up their products.
#pragma once

#include <kukri/core/packing.hpp>
#include <kukri/tile/block_scales.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::tile::detail {

struct ProductShape {
  OperandTile a;
  OperandTile b;   ///< If `splits`, it has twice A's depth: 32 high parts, then their low ones, and so on.
  int strips = 1;  ///< Of 64 rows, in one warpgroup.

  bool a_in_registers = false;
  /// Tensor cores truncate their sums. So they sum only depth() of K, which is then added to the totals by an FMA.
  bool promotes = false;
  int parts = 1;           ///< The columns are promoted in this many pieces, to save registers.
  bool splits = false;     ///< Three tf32 products stand for one of f32.
  bool wide_sums = false;  ///< Each 32-bit accumulator is added at intervals to a total of 64 bits.
  bool swap = false;       ///< A is the caller's B.
  ScaleTile scale_a{};
  ScaleTile scale_b{};
  WeightFormat packed{};  ///< If it has bits, A is in this format.

  /// Where A's rows from `row` on start in a stage. It is a multiple of 64, or else the start of a half.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int offset_in_a(int row) const {
    return packed.bits == 0 ? a.plain_offset(row, 0) : static_cast<int>(packed.matrix_bytes(a.depth, row));
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int offset_of_b() const {
    return packed.bits == 0 ? a.footprint() : round_up(offset_in_a(a.extent), 1024);
  }

  /// Whether the warpgroup waits for each batch of wgmmas before it issues the next.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool pauses() const { return a_in_registers || promotes; }
  /// Of K, in such a batch.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int depth() const { return lesser(a.depth, 128 / size_of(a.type)); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int part_cols() const { return b.extent / parts; }

  /// A stage has A's scales and then B's for each batch.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int batch_scale_bytes() const { return scale_a.bytes() + scale_b.bytes(); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int scale_bytes() const { return a.depth / depth() * batch_scale_bytes(); }
  /// The scales of B that a lane needs for one part.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int column_scales() const {
    if (scale_b.extent == 0) return 0;
    return scale_b.granule == 1 ? part_cols() / 4 : ceil_div(part_cols(), scale_b.granule);
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int sum_registers() const { return strips * b.extent / 2; }
  /// What the main loop needs besides.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int scratch_registers() const {
    if (wide_sums) return (2 * sum_registers()) + 32;  // The totals, and an epilogue in 64 bits.
    if (packed.bits != 0) return strips * ((a.depth / 128 * (32 + packed.bits)) + 4);
    return (promotes ? part_cols() / 2 : 0) + (a_in_registers ? depth() / (splits ? 1 : 2) : 0) + column_scales();
  }
};

/// See Exchange.
struct ExchangeShape {
  int blocks = 1;
  int warps = 0;       ///< That have sums, in each block.
  int warp_bytes = 0;  ///< Of one warp's sums.

  /// The warps that a block finishes. The last blocks may have fewer, or none.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int share() const { return ceil_div(warps, blocks); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bytes() const { return (blocks - 1) * share() * warp_bytes; }
};

}  // namespace kukri::tile::detail
