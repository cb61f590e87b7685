// Instructions of the CUDA cores that C++ has no spelling for.
#pragma once

#include <kukri/arch/types.hpp>

namespace kukri::arch {

/// a * b + c on both f16 halves of a word, each rounded once to nearest.
KUKRI_DEVICE uint32_t fma_f16x2(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result = 0;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

/// sm_80: the same for bf16.
KUKRI_DEVICE uint32_t fma_bf16x2(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result = 0;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

/// a * b + c. Written in C++, a factor that is widened ahead of a loop turns it into three multiplications.
KUKRI_DEVICE int64_t mad_wide_s32(int32_t a, int32_t b, int64_t c) {
  int64_t result = 0;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(result) : "r"(a), "r"(b), "l"(c));
  return result;
}

/// The high word of a * b.
KUKRI_DEVICE uint32_t mul_hi_u32(uint32_t a, uint32_t b) { return __umulhi(a, b); }

/// x + y. Unlike C++'s, it is never fused with a product that gave x or y.
KUKRI_DEVICE float add_rn(float x, float y) {
  float result = 0;
  asm("add.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(x), "f"(y));
  return result;
}
KUKRI_DEVICE double add_rn(double x, double y) {
  double result = 0;
  asm("add.rn.f64 %0, %1, %2;" : "=d"(result) : "d"(x), "d"(y));
  return result;
}

/// 2 to the power x, within two units in the last place. Subnormal results become 0.
KUKRI_DEVICE float ex2_approx(float x) {
  float result = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// 1 / x, within one unit in the last place. Subnormal arguments and results become 0.
KUKRI_DEVICE float rcp_approx(float x) {
  float result = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// 1 / sqrt(x) to about 22 bits, for f64 too. Subnormal arguments count as 0.
KUKRI_DEVICE float rsqrt_approx(float x) {
  float result = 0;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
KUKRI_DEVICE double rsqrt_approx(double x) {
  double result = 0;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(result) : "d"(x));
  return result;
}

/// Nibble i of `selector` picks byte i of the result: 0 to 3 from `a`, 4 to 7 from `b`. With 8 added, that byte's top
/// bit fills all eight.
KUKRI_DEVICE uint32_t prmt(uint32_t a, uint32_t b, uint32_t selector) {
  uint32_t result = 0;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(selector));
  return result;
}

/// Any bitwise function of three words. `lut` is what it gives for a = 0xf0, b = 0xcc and c = 0xaa.
template <uint8_t lut>
KUKRI_DEVICE uint32_t lop3(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result = 0;
  asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(result) : "r"(a), "r"(b), "r"(c), "n"(int{lut}));
  return result;
}

}  // namespace kukri::arch
