// Integer arithmetic whose result, once it is clamped to 32 bits, is that of exact arithmetic.
#pragma once

#include <kukri/core/integers.hpp>

namespace kukri::detail {

/// Further from 0 than any product of two 32-bit numbers by more than 2^31, and as far again from overflowing.
inline constexpr int64_t kOutOfRange = int64_t{3} << 61;

KUKRI_HOST_DEVICE int64_t saturating_product(int32_t x, int32_t y) { return int64_t{x} * y; }

/// It is exact, or else kOutOfRange with the right sign.
KUKRI_HOST_DEVICE int64_t saturating_product(int32_t x, int64_t y) {
  const float estimate = static_cast<float>(x) * static_cast<float>(y);
  if (estimate > static_cast<float>(kOutOfRange)) return kOutOfRange;
  return estimate < -static_cast<float>(kOutOfRange) ? -kOutOfRange : x * y;
}

/// x * y + z, which is exact or else kOutOfRange with the right sign.
KUKRI_HOST_DEVICE int64_t saturating_add(int32_t x, int32_t y, int64_t z) {
  const int64_t product = int64_t{x} * y;
  const auto sum = static_cast<int64_t>(static_cast<uint64_t>(product) + static_cast<uint64_t>(z));
  const bool overflows = ((sum ^ product) & (sum ^ z)) < 0;
  if (overflows) return z < 0 ? -kOutOfRange : kOutOfRange;
  return sum;
}

}  // namespace kukri::detail
