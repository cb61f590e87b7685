// The emulator's side of arch/arithmetic.hpp, which says what each function does.
#pragma once

#include <math.h>

#include <kukri/core/number_types.hpp>
#include <kukri/emulator/machine.hpp>

namespace kukri::emulator {

template <class Half>
uint32_t fma_halves(uint32_t a, uint32_t b, uint32_t c) {
  const auto half = [&](int shift) -> uint32_t {
    const auto value = [shift](uint32_t word) -> double {
      return kukri::detail::widened(kukri::bit_cast<Half>(static_cast<uint16_t>(word >> shift)));
    };
    const double product = value(a) * value(b);
    double sum = product + value(c);
    // The product is exact, and may be a tie that an addend too small for a double must still break.
    if (sum == product && value(c) != 0 && isfinite(sum)) sum = nextafter(sum, value(c) * INFINITY);
    return kukri::bit_cast<uint16_t>(kukri::detail::round_to<Half>(sum));
  };
  return half(0) | (half(16) << 16);
}

}  // namespace kukri::emulator

namespace kukri::arch::inline emulated {

inline uint32_t fma_f16x2(uint32_t a, uint32_t b, uint32_t c) { return emulator::fma_halves<half_t>(a, b, c); }
inline uint32_t fma_bf16x2(uint32_t a, uint32_t b, uint32_t c, Site site = Site::current()) {
  issue(__func__, site, 80);
  return emulator::fma_halves<bfloat16_t>(a, b, c);
}

inline int64_t mad_wide_s32(int32_t a, int32_t b, int64_t c) {
  return static_cast<int64_t>(static_cast<uint64_t>(int64_t{a} * b) + static_cast<uint64_t>(c));
}
inline uint32_t mul_hi_u32(uint32_t a, uint32_t b) { return static_cast<uint32_t>((uint64_t{a} * b) >> 32); }
inline float add_rn(float x, float y) { return x + y; }
inline double add_rn(double x, double y) { return x + y; }
inline float ex2_approx(float x) { return x < -126 ? 0 : exp2f(x); }

inline float rcp_approx(float x) {
  const auto flushed = [](float value) { return fabsf(value) < 0x1p-126F ? copysignf(0, value) : value; };
  return flushed(1 / flushed(x));
}

inline float rsqrt_approx(float x) { return 1 / sqrtf(fabsf(x) < 0x1p-126F ? copysignf(0, x) : x); }
/// The instruction leaves the low word of its result zero.
inline double rsqrt_approx(double x) {
  const double exact = 1 / sqrt(fabs(x) < 0x1p-1022 ? copysign(0, x) : x);
  return __builtin_bit_cast(double, __builtin_bit_cast(uint64_t, exact) & ~uint64_t{0xffffffff});
}

inline uint32_t prmt(uint32_t a, uint32_t b, uint32_t selector) {
  const uint64_t bytes = (uint64_t{b} << 32) | a;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const auto byte = static_cast<uint32_t>(bytes >> (8 * (selector & 7))) & 255;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 255 : byte) << (8 * i);
  }
  return result;
}

template <uint8_t lut>
uint32_t lop3(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result = 0;
  for (int i = 0; i < 8; ++i) {
    if (((lut >> i) & 1) != 0) result |= ((i & 4) != 0 ? a : ~a) & ((i & 2) != 0 ? b : ~b) & ((i & 1) != 0 ? c : ~c);
  }
  return result;
}

}  // namespace kukri::arch::inline emulated
