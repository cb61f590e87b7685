// The ways in which a MixedInputMma turns packed weights into pairs of 16-bit floats. Each has:
//
// - `set(scales, zeros)`, for a thread's two rows, which are the halves of each word.
// - `expand(word, first_bit, row)`, for the register whose integers would start at that bit of each half of the word.
// - `kSumScale`, by which the sums are to be multiplied in the end.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/main_loop_config.hpp>

namespace kukri::tile::detail {

inline constexpr uint32_t kSigns = 0x80008000;  ///< Of two 16-bit floats. Adding these zeros changes nothing.

template <DataType type>
KUKRI_DEVICE uint32_t fma_pairs(uint32_t a, uint32_t b, uint32_t c = kSigns) {
  return type == DataType::f16 ? arch::fma_f16x2(a, b, c) : arch::fma_bf16x2(a, b, c);
}

/// A word with that half of `pair` twice.
KUKRI_DEVICE uint32_t both_of(uint32_t pair, int half) { return arch::prmt(pair, pair, half == 0 ? 0x1010 : 0x3232); }

/// The fields of a float of one byte or less, put at the top of a 16-bit float's, read as 2^-kShortfall of its value.
/// That holds for subnormals too.
template <DataType type, int bits>
struct Widening {
  static constexpr int kMantissa = type == DataType::f16 ? 10 : 7;
  static constexpr int kBias = type == DataType::f16 ? 15 : 127;
  static constexpr int kShortfall = kBias - (bits == 4 ? 1 : 7);
  static constexpr int kShift = kMantissa - (bits == 4 ? 1 : 3);  ///< Of the magnitude.

  static KUKRI_HOST_DEVICE constexpr uint32_t powers_of_two(int exponent) {
    return 0x00010001U * ((kBias + exponent) << kMantissa);
  }
};

/// Two stored scales, as a pair of `type`.
template <DataType type, DataType stored>
KUKRI_DEVICE uint32_t scales_as(uint32_t scales) {
  if constexpr (stored == type) {
    return scales;
  } else if constexpr (stored == DataType::u8) {
    return scales_as<type, DataType::bf16>(arch::prmt(scales, 0, 0x4140) << 7);
  } else if constexpr (stored == DataType::e4m3) {  // Packing refuses a sign.
    using Wide = Widening<type, 8>;
    return fma_pairs<type>(arch::prmt(scales, 0, 0x4140) << Wide::kShift, Wide::powers_of_two(Wide::kShortfall));
  } else {
    const auto wide =
        NumericArrayConverter<float, ElementOf<stored>, 2>::convert(bit_cast<Array<ElementOf<stored>, 2>>(scales));
    return bit_cast<uint32_t>(NumericArrayConverter<ElementOf<type>, float, 2>::convert(wide));
  }
}

/// Turns integers into pairs of 16-bit floats without a conversion: bits put at the bottom of a power of two's
/// mantissa count in ones. Only the last multiplication rounds.
template <DataType type, WeightFormat format>
class Dequantizer {
  static constexpr bool kF16 = type == DataType::f16;
  static constexpr uint32_t kPower = kF16 ? 0x64006400 : 0x43004300;  // 1024, or 128.
  static constexpr uint32_t kOne = kF16 ? 0x3c003c00 : 0x3f803f80;
  static constexpr bool kTwoParts = !kF16 && format.bits == 8;  // bf16 has only seven bits of mantissa.

 public:
  static constexpr float kSumScale = 1;

  KUKRI_DEVICE void set(uint32_t scales, uint32_t zeros) {
    if constexpr (!format.zero_points) zeros = 0x00010001U << (format.bits - 1);
    zeros = (kTwoParts ? centred(zeros) : zeros | kPower) ^ kSigns;
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) {
      scale_[row] = both_of(scales, row);
      minus_zero_[row] = format.zero_points ? both_of(zeros, row) : zeros;
    }
  }

  [[nodiscard]] KUKRI_DEVICE uint32_t expand(uint32_t word, int first_bit, int row) const {
    const uint32_t bits = word >> first_bit;
    constexpr uint32_t kMask = 0x00010001U * ((1 << format.bits) - 1);
    uint32_t x = kTwoParts ? centred(bits) : arch::lop3<0xea>(bits, kMask, kPower);  // (a & b) | c
    if constexpr (!kTwoParts || format.zero_points) x = fma_pairs<type>(x, kOne, minus_zero_[row]);
    return fma_pairs<type>(x, scale_[row]);
  }

 private:
  /// Each byte less 128: 128 plus its low seven bits, less 128 if its top bit is set, or else 256.
  static KUKRI_DEVICE uint32_t centred(uint32_t bits) {
    return fma_pairs<type>(arch::lop3<0xea>(bits, 0x007f007f, kPower), kOne,
                           arch::lop3<0x6a>(bits, 0x00800080, 0xc380c380));  // (a & b) ^ c
  }

  uint32_t scale_[2];
  uint32_t minus_zero_[2];
};

/// For 4 bits without zero points into bf16, with 9 instructions to a word in place of 15. A nibble in the low byte of
/// a bf16 is a multiple of the least subnormal, and 8 times a scale is exact. So one FMA gives the weight, rounded
/// once. The factor that makes up for the subnormal would overflow, so all weights come out 2^24 times too small. That
/// is exact for every scale in the range of f16.
class SubnormalDequantizer {
  static KUKRI_HOST_DEVICE constexpr uint32_t powers_of_two(int low, int high) {
    return ((127U + low) << 7) | ((127U + high) << 23);
  }

 public:
  static constexpr float kSumScale = 0x1p24F;

  KUKRI_DEVICE void set(uint32_t scales, uint32_t /*zeros*/) {
    const uint32_t factors = arch::fma_bf16x2(scales, powers_of_two(133 - 24, 129 - 24), kSigns);
    const uint32_t offsets = arch::fma_bf16x2(scales, powers_of_two(3 - 24, 3 - 24) | kSigns, kSigns);
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) {
      factor_[row] = both_of(factors, row);
      offset_[row] = both_of(offsets, row);
    }
  }

  /// The first row has the low nibble of each byte, and the second the high one.
  [[nodiscard]] KUKRI_DEVICE uint32_t expand(uint32_t word, int first_bit, int row) const {
    const uint32_t nibbles = (word >> (first_bit & 8)) & (row == 0 ? 0x000f000f : 0x00f000f0);
    return arch::fma_bf16x2(nibbles, factor_[row], offset_[row]);
  }

 private:
  uint32_t factor_[2];
  uint32_t offset_[2];
};

/// For e2m1 and e4m3. With `folds`, for bf16, the scale makes up for all of a Widening's shortfall but 2^24, as in
/// SubnormalDequantizer. That saves an FMA.
template <DataType type, int bits, bool folds>
class FloatDequantizer {
  using Wide = Widening<type, bits>;

 public:
  static constexpr float kSumScale = folds ? 0x1p24F : 1;

  KUKRI_DEVICE void set(uint32_t scales, uint32_t /*zeros*/) {
    if constexpr (folds) scales = fma_pairs<type>(scales, Wide::powers_of_two(Wide::kShortfall - 24));
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) scale_[row] = both_of(scales, row);
  }

  [[nodiscard]] KUKRI_DEVICE uint32_t expand(uint32_t word, int first_bit, int row) const {
    constexpr uint32_t kMagnitudes = 0x00010001U * (((1 << (bits - 1)) - 1) << Wide::kShift);
    const int up = Wide::kShift - first_bit;
    const uint32_t magnitudes = (up >= 0 ? word << up : word >> -up) & kMagnitudes;
    uint32_t x = arch::lop3<0xea>(word << (16 - bits - first_bit), kSigns, magnitudes);  // (a & b) | c
    if constexpr (!folds) x = fma_pairs<type>(x, Wide::powers_of_two(Wide::kShortfall));
    return fma_pairs<type>(x, scale_[row]);
  }

 private:
  uint32_t scale_[2];
};

/// For NF4. prmt picks four bytes from eight, so a table of 16 takes three for the values' low bytes and three for
/// their high ones. Two registers share those.
template <DataType type>
class TableDequantizer {
 public:
  static constexpr float kSumScale = 1;

  KUKRI_DEVICE void set(uint32_t scales, uint32_t /*zeros*/) {
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) scale_[row] = both_of(scales, row);
  }

  [[nodiscard]] KUKRI_DEVICE uint32_t expand(uint32_t word, int first_bit, int row) const {
    const int shift = first_bit < 8 ? 0 : 16;
    const uint32_t places = (word & 0x77777777) >> shift;
    const uint32_t tables = arch::lop3<0xea>(word >> (shift + 1), 0x4444, 0x3210);  // (a & b) | c
    const uint32_t low = look_up<0>(places, tables);
    const uint32_t high = look_up<1>(places, tables);
    return fma_pairs<type>(arch::prmt(low, high, row == 0 ? 0x5140 : 0x7362), scale_[row]);
  }

 private:
  /// The nearest value of `type`. None is a tie, and none but 0 is subnormal.
  static KUKRI_HOST_DEVICE constexpr uint32_t bits_of(float value) {
    using Wide = Widening<type, 4>;
    if (value == 0) return 0;
    float magnitude = value < 0 ? -value : value;
    int exponent = Wide::kBias;
    for (; exponent > 0 && magnitude < 1; --exponent) magnitude *= 2;
    const auto halves = static_cast<uint32_t>((magnitude - 1) * (2 << Wide::kMantissa));
    return (value < 0 ? 0x8000 : 0) + (exponent << Wide::kMantissa) + ((halves + 1) / 2);
  }
  /// That byte of four values.
  static KUKRI_HOST_DEVICE constexpr uint32_t bytes_of(int first, int byte) {
    uint32_t word = 0;
    for (int i = 0; i < 4; ++i)
      word |= ((bits_of(kukri::detail::normal_float(first + i)) >> (8 * byte)) & 0xff) << (8 * i);
    return word;
  }

  template <int byte>
  static KUKRI_DEVICE uint32_t look_up(uint32_t places, uint32_t tables) {
    constexpr uint32_t kTable[] = {bytes_of(0, byte), bytes_of(4, byte), bytes_of(8, byte), bytes_of(12, byte)};
    return arch::prmt(arch::prmt(kTable[0], kTable[1], places), arch::prmt(kTable[2], kTable[3], places), tables);
  }

  uint32_t scale_[2];
};

/// `by_subnormals` is for scales in the range of f16, and a `type` of bf16.
template <DataType type, WeightFormat format, bool by_subnormals>
KUKRI_DEVICE auto make_dequantizer() {
  if constexpr (format.encoding == Encoding::nf4) {
    return TableDequantizer<type>();
  } else if constexpr (format.encoding != Encoding::integer) {
    return FloatDequantizer<type, format.bits, by_subnormals>();
  } else if constexpr (by_subnormals && format.bits == 4 && !format.zero_points) {
    return SubnormalDequantizer();
  } else {
    return Dequantizer<type, format>();
  }
}

template <MainLoopConfig config>
using DequantizerFor = decltype(make_dequantizer<config.b.type, config.packed, config.by_subnormals>());

}  // namespace kukri::tile::detail
