// How quantised weights, their scales and their zero points lie in one array of bytes.
//
// The array is a series of matrices, each a series of panels of 64 columns, each a series of blocks of 128 of K. A
// block has its codes in the order in which the lanes of a warpgroup take them, then its scales, and then any zero
// points. So a kernel streams a panel from end to end. What lies past the matrix's edges has a scale of 0.
#pragma once

#include <kukri/core/element.hpp>
#include <kukri/core/encoding.hpp>
#include <kukri/core/integers.hpp>

namespace kukri {

/// Weight (k, n) is value_of(q, z) * s. Both are rounded to the type of A, and then so is their product.
struct WeightFormat {
  static constexpr int kPanelCols = 64;
  static constexpr int kBlockDepth = 128;

  int bits = 0;     ///< Of q: 4 or 8, or 0 for a B that is not packed.
  int group = 128;  ///< Of K, that share s and z: 32, 64 or 128, or for floats 16. Longer groups repeat theirs.
  bool zero_points = false;             ///< Without them z is 8, or 128. With them it is up to 16, or 255.
  DataType scale_type = DataType::f16;  ///< f16 or bf16. For e2m1 in groups up to 64, also e4m3, or u8 for E8M0.
  Encoding encoding = Encoding::integer;

  KUKRI_HOST_DEVICE constexpr bool operator==(const WeightFormat& other) const {
    return bits == other.bits && group == other.group && zero_points == other.zero_points &&
           scale_type == other.scale_type && encoding == other.encoding;
  }

  /// Of the bytes that it describes. Stored weights keep theirs, and every later release reads it.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int version() const { return encoding == Encoding::integer ? 1 : 2; }

  /// The code of 0, and for integers the zero point of weights that store none.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int zero_code() const {
    return encoding == Encoding::integer ? 1 << (bits - 1) : (encoding == Encoding::nf4 ? 7 : 0);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr float value_of(int q, int z) const {
    if (encoding == Encoding::integer) return static_cast<float>(q - z);
    return encoding == Encoding::nf4 ? detail::normal_float(q) : detail::minifloat(q, bits, bits == 4 ? 1 : 3);
  }

  /// In a block, the first bit of q. Thread t has 16 bytes in every 2048, and its fragments for wgmma one after another
  /// in those. A word's low half has the first element of each of its registers, and its high half the second.
  /// NF4 has a byte for each register instead, since its look-up keeps neighbours together.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bit_of(int k, int col) const {
    const int thread = (32 * (col / 16)) + (4 * (col % 8)) + (k % 8 / 2);
    const int registers = (4 * (k / 16)) + (2 * (k / 8 % 2)) + (col / 8 % 2);
    const int word = registers * bits / 16;
    const int in_word =
        encoding == Encoding::nf4 ? (8 * (registers % 4)) + (4 * (k % 2)) : (16 * (k % 2)) + (registers * bits % 16);
    return (8 * ((2048 * (word / 4)) + (16 * thread) + (4 * (word % 4)))) + in_word;
  }
  /// Its first byte. Columns that are 8 apart, which one thread has, are neighbours.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int scale_byte(int k, int col) const {
    return (1024 * bits) +
           (size_of(scale_type) * ((64 * (k / group)) + (16 * (col / 16)) + (2 * (col % 8)) + (col / 8 % 2)));
  }
  /// Likewise, of a uint16_t.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int zero_point_byte(int k, int col) const {
    return scale_byte(k + kBlockDepth, col);
  }

  /// q, s and z at a place in a block.
  [[nodiscard]] KUKRI_HOST_DEVICE int code_at(const uint8_t* block, int k, int col) const {
    const int bit = bit_of(k, col);
    return (block[bit / 8] >> (bit % 8)) & ((1 << bits) - 1);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE float scale_at(const uint8_t* block, int k, int col) const {
    const uint8_t* const first = block + scale_byte(k, col);
    return detail::scale_from_bits(scale_type, first[0] | (size_of(scale_type) == 2 ? first[1] << 8 : 0));
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int zero_point_at(const uint8_t* block, int k, int col) const {
    return zero_points ? block[zero_point_byte(k, col)] | (block[zero_point_byte(k, col) + 1] << 8) : zero_code();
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
KUKRI_FIELDS(WeightFormat, bits, group, zero_points, scale_type, encoding);

}  // namespace kukri
