// How integer weights, their scales and their zero points lie in one array of bytes.
//
// The array is a series of matrices, each a series of panels of 64 columns, each a series of blocks of 128 of K. A
// block has its integers in the order in which the lanes of a warpgroup take them, then its scales, and then any zero
// points. So a kernel streams a panel from end to end. What lies past the matrix's edges has a scale of 0.
#pragma once

#include <kukri/core/element.hpp>
#include <kukri/core/integers.hpp>

namespace kukri {

/// Weight (k, n) is (q - z) * s, rounded to the type of A. q and z are unsigned.
struct WeightFormat {
  static constexpr int kPanelCols = 64;
  static constexpr int kBlockDepth = 128;

  int bits = 0;                         ///< Of q: 4 or 8, or 0 for a B that is not packed.
  int group = 128;                      ///< Of K, that share s and z: 32, 64 or 128. Longer groups repeat theirs.
  bool zero_points = false;             ///< Without them z is 8, or 128. With them it is up to 16, or 255.
  DataType scale_type = DataType::f16;  ///< f16 or bf16. s is rounded to the type of A first.

  KUKRI_HOST_DEVICE constexpr bool operator==(const WeightFormat& other) const {
    return bits == other.bits && group == other.group && zero_points == other.zero_points &&
           scale_type == other.scale_type;
  }

  /// In a block, the first bit of q. Thread t has 16 bytes in every 2048, and its fragments for wgmma one after another
  /// in those. A word's low half has the first element of each of its registers, and its high half the second.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bit_of(int k, int col) const {
    const int thread = (32 * (col / 16)) + (4 * (col % 8)) + (k % 8 / 2);
    const int registers = (4 * (k / 16)) + (2 * (k / 8 % 2)) + (col / 8 % 2);
    const int word = registers * bits / 16;
    return (8 * ((2048 * (word / 4)) + (16 * thread) + (4 * (word % 4)))) + (16 * (k % 2)) + (registers * bits % 16);
  }
  /// The first of two bytes. Columns that are 8 apart, which one thread has, share a word.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int scale_byte(int k, int col) const {
    return (1024 * bits) + (128 * (k / group)) + (32 * (col / 16)) + (4 * (col % 8)) + (2 * (col / 8 % 2));
  }
  /// Likewise, of a uint16_t.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int zero_point_byte(int k, int col) const {
    return scale_byte(k + kBlockDepth, col);
  }

  /// A multiple of 128.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int block_bytes() const {
    return scale_byte(zero_points ? 2 * kBlockDepth : kBlockDepth, 0);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int64_t panel_bytes(int64_t depth) const {
    return ceil_div<int64_t>(depth, kBlockDepth) * block_bytes();
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int64_t matrix_bytes(int64_t depth, int64_t cols) const {
    return ceil_div<int64_t>(cols, kPanelCols) * panel_bytes(depth);
  }
};
KUKRI_FIELDS(WeightFormat, bits, group, zero_points, scale_type);

}  // namespace kukri
