// Turns packed 4-bit integers into words of e4m3 or s8. A row's group has only 16 different weights, so each of those
// is rounded once into a lookup table, and prmt picks from that.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/packing.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile::detail {

template <DataType type, WeightFormat format>
class ByteDequantizer {
 public:
  static constexpr float kSumScale = 1;

  /// For a thread's two rows, which are the halves of each word. The whole warp calls it: the four lanes of a quad have
  /// the same rows, so each rounds a quarter of the tables.
  KUKRI_DEVICE void set(uint32_t stored_scales, uint32_t zeros) {
    using Scale = ElementOf<format.scale_type>;
    const auto scales = NumericArrayConverter<float, Scale, 2>::convert(bit_cast<Array<Scale, 2>>(stored_scales));
    const int lane = lane_index();
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) {
      const int zero = format.zero_points ? static_cast<int>((zeros >> (16 * row)) & 0xffff) : 8;
      const auto first = static_cast<float>((4 * (lane & 3)) - zero);
      Array<float, 4> weights;  // They are exact in f32.
      KUKRI_UNROLL
      for (int i = 0; i < 4; ++i) weights[i] = (i == 0 ? first : first + static_cast<float>(i)) * scales[row];
      const auto quarter = bit_cast<uint32_t>(NumericArrayConverter<ElementOf<type>, float, 4>::convert(weights));
      KUKRI_UNROLL
      for (int i = 0; i < 4; ++i) table_[row][i] = arch::shfl_sync(quarter, (lane & ~3) + i);
    }
  }

  /// Four weights along K, whose codes are in bytes 0, 2, 1 and 3 of `codes`: in the low nibbles for the first row, and
  /// in the high ones for the second. prmt picks from eight bytes, so a code's top bit chooses between two lookups.
  [[nodiscard]] KUKRI_DEVICE uint32_t expand(uint32_t codes, int row) const {
    const uint32_t places = selector(codes & (0x07070707U << (4 * row)), 4 * row);
    const uint32_t in_order = 0x3210U << (13 + (4 * row));  // It leaves selector() as 0x3210.
    const uint32_t halves = selector(arch::lop3<0xea>(codes, 0x08080808U << (4 * row), in_order), (4 * row) + 1);
    const uint32_t* const table = table_[row];
    return arch::prmt(arch::prmt(table[0], table[1], places), arch::prmt(table[2], table[3], places), halves);
  }

 private:
  /// (fields >> shift) + (fields >> (shift + 12)), whose four lowest nibbles come from bytes 0, 2, 1 and 3. As one
  /// multiplication it leaves the integer ALU to prmt.
  static KUKRI_DEVICE uint32_t selector(uint32_t fields, int shift) {
    if (shift == 0) return fields + (fields >> 12);
    return arch::mul_hi_u32(fields, 0x80080000U >> (shift - 1));
  }

  uint32_t table_[2][4];
};

}  // namespace kukri::tile::detail
