// A float as the exact sum of three bf16 values, so that six tensor-core products stand for one of f32.
//
// Each part is what the parts before it have left, rounded to nearest. The three products that are left out come to
// 2^-23 of the whole at most.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/numeric/convert.hpp>

namespace kukri::detail {

/// The tensor cores take a subnormal bf16 for as large as the least normal one, and drop bits of the other terms to
/// match. So both operands are split times this, which makes every part of every float normal,
inline constexpr float kSplitScale = 0x1p23F;
/// and their partial sums are multiplied by this.
inline constexpr float kSplitProductScale = 0x1p-46F;

inline constexpr int kSplitParts = 3;
inline constexpr int kSplitTerms = 6;

/// The part of the caller's A, or B, in each product. Part 0 is the largest. The small products come first, while the
/// accumulators are small too, since the tensor cores round toward zero.
KUKRI_HOST_DEVICE constexpr int part_in_term(int term, bool of_b) {
  return ((of_b ? 0x010120 : 0x001102) >> (4 * term)) & 3;
}

/// Each word holds one part of two floats, with the first float's in its low half.
struct SplitPair {
  uint32_t part[kSplitParts];
};

/// The floats have been scaled. If one is not finite, its later parts are NaN, and so is every sum that it is in.
KUKRI_DEVICE SplitPair split_pair(float first, float second) {
  SplitPair pair;
  KUKRI_UNROLL
  for (int i = 0; i < kSplitParts - 1; ++i) {
    Array<float, 2> both;
    both[0] = first;
    both[1] = second;
    pair.part[i] = bit_cast<uint32_t>(NumericArrayConverter<bfloat16_t, float, 2>::convert(both));
    first -= bit_cast<float>(pair.part[i] << 16);
    second -= bit_cast<float>(pair.part[i] & 0xffff0000U);
  }
  pair.part[kSplitParts - 1] = arch::prmt(bit_cast<uint32_t>(first), bit_cast<uint32_t>(second), 0x7632);
  return pair;
}

/// The same for the bits of two floats that are yet to be scaled.
KUKRI_DEVICE SplitPair split_words(uint32_t first, uint32_t second) {
  return split_pair(bit_cast<float>(first) * kSplitScale, bit_cast<float>(second) * kSplitScale);
}

}  // namespace kukri::detail
