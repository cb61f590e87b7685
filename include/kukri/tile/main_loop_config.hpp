// How a warpgroup multiplies one stage.
#pragma once

#include <kukri/core/packing.hpp>
#include <kukri/tile/block_scales.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::tile::detail {

/// What happens to A between shared memory and the wgmma.
enum class ATransform : uint8_t {
  none,          ///< The wgmma reads shared memory itself.
  to_registers,  ///< 32-bit elements, which the wgmma cannot transpose.
  bf16_split,    ///< Into three parts, so that six bf16 products stand for one of f32.
  dequantize,    ///< From packed integers.
};

enum class Accumulation : uint8_t {
  direct,    ///< The tensor cores accumulate all of K.
  promoted,  ///< They truncate, so they accumulate one batch, which an FMA then scales and adds to the totals.
  widened,   ///< 32-bit integer accumulators are added to 64-bit totals before they can overflow.
};

/// How a Ring divides its memory.
struct RingSize {
  int stages = 0;
  int stage_bytes = 0;
};

struct MainLoopConfig {
  OperandTile a;
  OperandTile
      b;  ///< Under ATransform::bf16_split it has three parts for each of A's floats: see RelayoutCopy::kSplitGroup.
  int strips = 1;  ///< Of 64 rows, in one warpgroup. For c64 there are two of the same rows: real parts, and imaginary.
  ATransform a_transform = ATransform::none;
  Accumulation accumulation = Accumulation::direct;
  int parts = 1;      ///< The columns are promoted in this many pieces, to save registers.
  bool swap = false;  ///< A is the caller's B.
  ScaleTile scale_a{};
  ScaleTile scale_b{};
  WeightFormat packed{};       ///< A's, under ATransform::dequantize.
  bool by_subnormals = false;  ///< See make_dequantizer().
  bool overlapped = false;     ///< There are registers for two batches: see OverlappedMma.

  /// wgmma has no f64, so each warp multiplies by mma.sync: a quarter of the rows, and half of the columns.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool in_doubles() const {
    return a.type == DataType::f64 || a.type == DataType::c128;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool dequantizes() const { return a_transform == ATransform::dequantize; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool splits() const { return a_transform == ATransform::bf16_split; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool a_in_registers() const {
    return splits() || a_transform == ATransform::to_registers;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool promotes() const { return accumulation == Accumulation::promoted; }
  /// Whether the warpgroup works on each batch of wgmmas, before they start or once they have ended.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool synchronous() const { return a_in_registers() || promotes(); }
  /// The K of such a batch.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int depth() const { return lesser(a.depth, 128 / size_of(a.type)); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int part_cols() const { return b.extent / parts; }

  /// Where A's rows from `row` on start in a stage. `row` is a multiple of 64, or the start of a gated half.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int offset_in_a(int row) const {
    return dequantizes() ? static_cast<int>(packed.matrix_bytes(a.depth, row)) : a.plain_offset(row, 0);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int offset_of_b() const {
    return dequantizes() ? round_up(offset_in_a(a.extent), 1024) : a.footprint();
  }

  /// A stage has A's scales and then B's for each batch.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int batch_scale_bytes() const { return scale_a.bytes() + scale_b.bytes(); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int scale_bytes() const { return a.depth / depth() * batch_scale_bytes(); }
  /// The scales of B that a lane needs for one part.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int column_scales() const {
    if (scale_b.extent == 0) return 0;
    return scale_b.granule == 1 ? part_cols() / 4 : ceil_div(part_cols(), scale_b.granule);
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int accumulator_registers() const {
    return in_doubles() ? a.extent * b.extent * size_of(a.type) / 1024 : strips * b.extent / 2;
  }
};

/// See ClusterReduction.
struct ClusterReductionShape {
  int blocks = 1;
  int warps = 0;       ///< That have accumulators, in each block.
  int warp_bytes = 0;  ///< Of one warp's accumulators.

  /// The warps that a block finishes. The last blocks may have fewer, or none.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int share() const { return ceil_div(warps, blocks); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bytes() const { return (blocks - 1) * share() * warp_bytes; }
};

}  // namespace kukri::tile::detail
