// What the repacking kernel copies, and where to.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/view.hpp>

namespace kukri::copies::detail {

/// One batch of matrices. A block copies a piece of it at a time: a few kilobytes of each of a few lines.
struct Copy {
  static constexpr int kThreads = 256;
  static constexpr int kVectors = 4;  ///< Of 16 bytes, for each thread in a piece.

  AnyConstView from;  ///< A row here is a line of the copy.
  void* to = nullptr;
  int64_t lines = 0;  ///< In each matrix of the copy.
  /// If set, the row of `from` that each line is, and its column for each element. A row outside `from` gives zeros,
  /// and a column NaN.
  const int32_t* rows = nullptr;
  const int32_t* columns = nullptr;
  int element_bytes = 0;
  int lane_bits = 0;       ///< Two to this power threads share a line.
  int64_t line_bytes = 0;  ///< From one line of the copy to the next.
  int64_t span_bytes = 0;  ///< From the first element of a matrix to the end of its last; 0 unless rows are contiguous.
  int pieces = 0;
  Divisor per_line;  ///< Pieces along a line, and in a matrix.
  Divisor per_batch;

  [[nodiscard]] KUKRI_HOST_DEVICE int lines_per_piece() const { return kThreads >> lane_bits; }
  [[nodiscard]] KUKRI_HOST_DEVICE int bytes_per_piece() const { return (16 * kVectors) << lane_bits; }
};

/// One launch serves A and B, which may come in two halves, and A's scales.
struct RepackParams {
  static constexpr arch::Launch kLaunch{
      .target = arch::Target::sm_70, .threads = Copy::kThreads, .blocks_per_sm = 3, .starts_early = true};

  Copy copies[4];
  bool enable_pdl = true;  ///< As in Params.

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t pieces() const {
    return int64_t{copies[0].pieces} + copies[1].pieces + copies[2].pieces + copies[3].pieces;
  }
};

}  // namespace kukri::copies::detail
