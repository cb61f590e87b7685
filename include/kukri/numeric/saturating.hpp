// Integer arithmetic whose result, once it is clamped to 32 bits, is that of exact arithmetic.
#pragma once

#ifdef __CUDA_ARCH__
#include <kukri/arch/arithmetic.hpp>
#endif
#include <kukri/core/integers.hpp>

namespace kukri::detail {

/// Further from 0 than any product of two 32-bit numbers by more than 2^31, and as far again from overflowing.
inline constexpr int64_t kOutOfRange = int64_t{3} << 61;

/// It is exact, or else kOutOfRange with the right sign.
KUKRI_HOST_DEVICE int64_t saturating_product(int32_t x, int64_t y) {
  const float estimate = static_cast<float>(x) * static_cast<float>(y);
  if (estimate > static_cast<float>(kOutOfRange)) return kOutOfRange;
  return estimate < -static_cast<float>(kOutOfRange) ? -kOutOfRange : x * y;
}

/// alpha * sum + beta * c + bias. A sum that is known to fit in 32 bits is above -2^31, and then 64 bits hold this.
KUKRI_HOST_DEVICE int64_t combine_integers(int32_t alpha, int32_t sum, int32_t beta, int32_t c, int32_t bias) {
#ifdef __CUDA_ARCH__
  return arch::mad_wide_s32(alpha, sum, arch::mad_wide_s32(beta, c, bias));
#else
  return (int64_t{alpha} * sum) + bias + (int64_t{beta} * c);
#endif
}

/// The same for any sum. It is exact, or else out of range with the right sign.
KUKRI_HOST_DEVICE int64_t combine_integers(int32_t alpha, int64_t sum, int32_t beta, int32_t c, int32_t bias) {
  const int64_t x = saturating_product(alpha, sum) + bias;
  const int64_t y = int64_t{beta} * c;
  const auto total = static_cast<int64_t>(static_cast<uint64_t>(x) + static_cast<uint64_t>(y));
  const bool overflows = ((total ^ x) & (total ^ y)) < 0;
  return overflows ? x : total;
}

}  // namespace kukri::detail
