// A float as one number that tf32 tensor cores can multiply, or as the sum of two.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

#include <kukri/arch/convert.hpp>
#include <kukri/core/bits.hpp>

namespace kukri {

/// A word whose top 19 bits are the nearest tf32, with ties to even. A tensor core drops the other 13.
KUKRI_HOST_DEVICE uint32_t nearest_tf32(float x) {
#if __CUDA_ARCH__ >= 900
  return arch::cvt_rn_tf32_f32(x);
#else
  const auto bits = kukri::bit_cast<uint32_t>(x);
  return fabsf(x) >= 0 ? bits + 0xfffU + ((bits >> 13) & 1U) : 0x7fffffffU;  // A NaN could carry into the sign.
#endif
}

/// Bit patterns of floats. A tensor core drops the last bit of `low`, which loses at most 2^-23 of the sum.
struct Tf32Split {
  uint32_t high;
  uint32_t low;
};

/// `high` is always finite. An infinity or a NaN goes to `low`, where it meets no part of the other operand that is
/// zero or has the opposite sign.
KUKRI_HOST_DEVICE Tf32Split split_tf32(float x) {
  constexpr float kLargest = 0x1.ffcp127F;
  const uint32_t high = (kukri::bit_cast<uint32_t>(fminf(fmaxf(x, -kLargest), kLargest)) + 0x1000U) & 0xffffe000U;
  return {high, kukri::bit_cast<uint32_t>(x - kukri::bit_cast<float>(high))};
}

}  // namespace kukri
