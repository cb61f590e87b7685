// Where a functor's matrix operands lie in shared memory. A tile's part of them follows its last step of K through the
// ring of stages, so it needs no memory of its own and is on its way long before it is wanted.
#pragma once

#include <kukri/epilogue/output.hpp>

namespace kukri::epilogue {

namespace detail {

/// Each operand is cut into pieces of all the tile's rows and up to 128 bytes' worth of its columns. The pieces of all
/// operands, and of both halves under a gated functor, are numbered in order and take places of one size.
struct Staging {
  Signature signature{};
  int rows = 0;  ///< Of a tile of D.
  int cols = 0;
  int stage_bytes = 0;  ///< The least that a stage has.

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int piece_cols(int i) const {
    const int size = size_of(signature.operands[i].type);
    int width = 128 / size;
    while ((width / 2 >= cols || rows * width * size > stage_bytes) && width * size > 16) width /= 2;
    return width;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int pieces(int i) const {
    return signature.operands[i].role == Role::per_element ? ceil_div(cols, piece_cols(i)) : 0;
  }
  /// The number of a piece of one half of operand i.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int number(int i, int half, int piece) const {
    for (int before = 0; before < i; ++before) piece += signature.halves * pieces(before);
    return piece + (half == 0 ? 0 : pieces(i));
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int count() const { return number(signature.operands.count, 0, 0); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int operand_of(int piece) const {
    int i = 0;
    while (number(i + 1, 0, 0) <= piece) ++i;
    return i;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr layout::SwizzledTile piece(int i) const {
    const int size = size_of(signature.operands[i].type);
    if (signature.operands[i].order == Order::row_major) return {size, piece_cols(i), rows, size * piece_cols(i)};
    return {size, rows, piece_cols(i), rows * size % 128 == 0 ? 128 : 64};
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int place_bytes() const {
    int bytes = 1024;
    for (int i = 0; i < signature.operands.count; ++i) bytes = greater(bytes, pieces(i) > 0 ? piece(i).bytes() : 0);
    return round_up(bytes, 1024);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int per_stage() const { return stage_bytes / place_bytes(); }
  /// It is huge if a stage cannot hold even one piece.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int stages() const {
    if (count() == 0) return 0;
    return per_stage() == 0 ? static_cast<int>(kMaxExtent) : ceil_div(count(), per_stage());
  }
  /// Where a piece starts in a tile.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int first_col(int piece) const {
    const int i = operand_of(piece);
    return (piece - number(i, 0, 0)) % pieces(i) * piece_cols(i);
  }
};

}  // namespace detail

/// All that a Finisher is compiled for. A kernel without operands needs only `d`.
struct FinisherShape {
  OutputTile d{};
  detail::Staging staging{};

  /// For an output that is_stored(), or each half of it.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr OutputTile output_tile(Declared output) const {
    return {output.type, output.order, d.strips, d.cols, 1, 0, d.tma_only, d.grouped, d.narrows};
  }
  /// Of the buffer for binding `end`. Each TileStore starts at a multiple of its swizzle's period.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int output_offset(int end) const {
    const detail::Signature& signature = staging.signature;
    int offset = round_up(d.bytes_per_warp(), 1024);
    for (int n = signature.next_output(0); n >= 0 && n < end; n = signature.next_output(n + 1)) {
      const Declared output = signature.operands[n / signature.halves];
      if (is_stored(output.role)) offset += round_up(output_tile(output).bytes_per_warp(), 1024);
    }
    return offset;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bytes_per_warp() const {
    return staging.signature.operands.count_stored() == 0 ? d.bytes_per_warp() : output_offset(kAll);
  }

  /// Whether no output's last chunk overlaps the one before.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool has_whole_chunks() const {
    const detail::OperandList& list = staging.signature.operands;
    for (int i = 0; i < list.count; ++i) {
      if (is_stored(list[i].role) && d.cols % output_tile(list[i]).chunk_cols() != 0) return false;
    }
    return d.cols % d.chunk_cols() == 0;
  }

  /// Registers that the functor's outputs take during the epilogue.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int output_registers() const {
    const detail::OperandList& list = staging.signature.operands;
    return (2 * list.count_stored() * d.chunk_registers()) + (8 * list.count_reductions());
  }

  /// Registers in which a lane keeps its share of the vectors during the main loop.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int vector_registers() const {
    const detail::OperandList& list = staging.signature.operands;
    return list.count_of(Role::per_tensor) + list.count_of(Role::maximum) +
           (list.count_of(Role::per_row) * 2 * d.strips * (staging.signature.swap ? staging.signature.halves : 1)) +
           (list.count_of(Role::per_column) * ceil_div(d.cols, 32) * staging.signature.halves);
  }
};

}  // namespace kukri::epilogue
