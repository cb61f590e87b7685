// The ways in which a MixedInputMma turns packed integers into pairs of 16-bit floats. Each has:
//
// - `set(scales, zeros)`, for a thread's two rows, which are the halves of each word.
// - `expand(word, first_bit, row)`, for the integers that start at that bit of each half of the word.
// - `kSumScale`, by which the sums are to be multiplied in the end.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/main_loop_config.hpp>

namespace kukri::tile::detail {

inline constexpr uint32_t kSigns = 0x80008000;  ///< Of two 16-bit floats. Adding these zeros changes nothing.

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
      scale_[row] = arch::prmt(scales, scales, row == 0 ? 0x1010 : 0x3232);
      minus_zero_[row] = format.zero_points ? arch::prmt(zeros, zeros, row == 0 ? 0x1010 : 0x3232) : zeros;
    }
  }

  [[nodiscard]] KUKRI_DEVICE uint32_t expand(uint32_t word, int first_bit, int row) const {
    const uint32_t bits = word >> first_bit;
    constexpr uint32_t kMask = 0x00010001U * ((1 << format.bits) - 1);
    uint32_t x = kTwoParts ? centred(bits) : arch::lop3<0xea>(bits, kMask, kPower);  // (a & b) | c
    if constexpr (!kTwoParts || format.zero_points) x = fma(x, kOne, minus_zero_[row]);
    return fma(x, scale_[row], kSigns);
  }

 private:
  static KUKRI_DEVICE uint32_t fma(uint32_t a, uint32_t b, uint32_t c) {
    return kF16 ? arch::fma_f16x2(a, b, c) : arch::fma_bf16x2(a, b, c);
  }
  /// Each byte less 128: 128 plus its low seven bits, less 128 if its top bit is set, or else 256.
  static KUKRI_DEVICE uint32_t centred(uint32_t bits) {
    return fma(arch::lop3<0xea>(bits, 0x007f007f, kPower), kOne,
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
      factor_[row] = arch::prmt(factors, factors, row == 0 ? 0x1010 : 0x3232);
      offset_[row] = arch::prmt(offsets, offsets, row == 0 ? 0x1010 : 0x3232);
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

template <MainLoopConfig config>
using DequantizerFor =
    kukri::detail::Conditional<config.by_subnormals, SubnormalDequantizer, Dequantizer<config.b.type, config.packed>>;

}  // namespace kukri::tile::detail
