// What the kernel that rearranges tensors copies, and the rows that it numbers.
#pragma once

#include <kukri/conv/im2col.hpp>

namespace kukri::conv::detail {

/// Element i of the copy is element `i - shift` of the source, or zero if there is none. Strides are in elements.
struct CopiedAxis {
  Divisor extent;
  int source_extent = 1;
  int shift = 0;
  int64_t stride = 0;
  int64_t source_stride = 0;
};

/// For a copy that only transposes a batch of matrices, of which one side has whole vectors of 16 bytes.
struct Transposition {
  int read = 0;     ///< The elements of one load, down the rows, or 0 if it is no such copy,
  int written = 0;  ///< and of one store.
  Divisor lanes;    ///< Neighbouring threads have this many blocks along a row, and then those below.
  Divisor down;
  Divisor across;
};

/// A tensor as a matrix: its columns are the axis that is adjacent in the copy, and its rows run through the others.
/// A block copies a tile at a time.
struct TensorCopy {
  static constexpr int kTileBits = 12;
  static constexpr int kMaxRowBits = 10;
  static constexpr int kMaxColBits = 6;

  const void* source = nullptr;
  void* data = nullptr;
  int element_bytes = 2;
  CopiedAxis cols;
  CopiedAxis axes[5];  ///< Of the rows, the fastest first.
  int axis_count = 0;
  int rows = 0;
  int col_bits = kMaxColBits;  ///< Two to this power is a tile's width.
  bool reads_down = false;     ///< The source is adjacent down the rows, and not along them.
  Divisor across;              ///< Tiles.
  int tiles = 0;
  Transposition transposition;  ///< With one, a tile is a block for each thread.
};

/// The table of epilogue::detail::Signature::maps_rows.
struct Numbering {
  int32_t* table = nullptr;
  int count = 0;
  // A weight gradient has no phases. The columns of each tap are `runs` runs of `run` channels, `run_pitch` apart.
  int runs = 0;
  int run = 0;
  Divisor run_pitch;

  [[nodiscard]] KUKRI_HOST_DEVICE int number(const Im2col& im2col, int row) const {
    if (runs == 0) return im2col.result_row(row);
    const Column column = im2col.column_at(row);
    const int which = run_pitch.quotient(column.channel);
    const int channel = run_pitch.remainder(column.channel);
    if (!im2col.has(column) || which >= runs || channel >= run) return -1;
    return (((im2col.tap_of(column) * runs) + which) * run) + channel;
  }
};

struct RearrangeParams {
  static constexpr int kTableBytes = 16 * ((1 << TensorCopy::kMaxRowBits) + (1 << TensorCopy::kMaxColBits));
  /// A tile's rows are one word longer than they need be, so that its columns too cover all banks.
  static constexpr int kTileBytes = 4 * ((1 << TensorCopy::kTileBits) + (1 << TensorCopy::kMaxRowBits));
  static constexpr arch::Launch kLaunch{
      .threads = 256, .shared_bytes = kTableBytes + kTileBytes, .blocks_per_sm = 3, .starts_early = true};

  TensorCopy copies[2];
  Numbering numbering;
  Im2col im2col;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t pieces() const {
    return int64_t{copies[0].tiles} + copies[1].tiles + ceil_div(numbering.count, kLaunch.threads);
  }
};

}  // namespace kukri::conv::detail
