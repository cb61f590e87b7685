// What the kernel that transposes and splits operands copies, and where to.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/view.hpp>

#ifndef __CUDACC_RTC__
#include <kukri/host/tensor_map.hpp>
#endif

namespace kukri::copies::detail {

/// One batch of matrices with elements of 1, 4 or 8 bytes. A block copies a square piece of it at a time.
struct RelayoutCopy {
  static constexpr int kPieceBytes = 16384;
  /// A split line is a series of groups: the first parts of this many floats, their second parts, and their third.
  /// Within each eight, the floats are in the order 0, 4, 1, 5, 2, 6, 3, 7, in which a lane finds those of A.
  /// The parts of complex numbers stay in their order.
  static constexpr int kSplitGroup = 32;

  AnyConstView from;  ///< A row here is a line of the copy.
  void* to = nullptr;
  int64_t line_bytes = 0;  ///< From one line of the copy to the next.
  bool split = false;
  int pieces = 0;
  Divisor per_line;  ///< Pieces along a line, and in a matrix.
  Divisor per_batch;

  /// The elements along each side of a piece.
  static KUKRI_HOST_DEVICE constexpr int side(int element_bytes) {
    return element_bytes == 1 ? 128 : (element_bytes == 4 ? 64 : 32);
  }
};

struct RelayoutParams {
  static constexpr arch::Launch kLaunch{.target = arch::Target::sm_70,
                                        .threads = 256,
                                        .shared_bytes = RelayoutCopy::kPieceBytes,
                                        .blocks_per_sm = 4,
                                        .starts_early = true};

  RelayoutCopy copies[3];
  bool enable_pdl = true;  ///< As in Params.

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t pieces() const {
    return int64_t{copies[0].pieces} + copies[1].pieces + copies[2].pieces;
  }
};

#ifndef __CUDACC_RTC__
/// The bytes that a line of `cols` floats takes once it is split.
constexpr int64_t split_line_bytes(int64_t cols) {
  return 3 * size_of(DataType::bf16) * round_up<int64_t>(cols, RelayoutCopy::kSplitGroup);
}

/// `from` is not empty, and is f32 or c64 if it is to be split, which conjugates it if its view says so. `to` and
/// `line_bytes` are multiples of 16. Batches lie end to end, and a shared matrix is copied once. Zeros fill a line's
/// last 16 bytes, or its last group if it is split.
inline RelayoutCopy describe_relayout(const AnyConstView& from, void* to, int64_t line_bytes, bool split) {
  const int64_t side = RelayoutCopy::side(size_of(from.type));
  const auto per_line = static_cast<int>(ceil_div(from.cols, side));
  const auto per_batch = static_cast<int>(per_line * ceil_div(from.rows, side));
  const auto pieces = static_cast<int>(per_batch * (kukri::detail::shares_matrix(from) ? 1 : from.batch_count));
  return {from, to, line_bytes, split, pieces, Divisor(per_line), Divisor(per_batch)};
}
#endif

}  // namespace kukri::copies::detail
