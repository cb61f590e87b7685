// Conversion instructions. Narrow floats travel as bit patterns. The emulator has no counterpart: on a CPU, the
// converters in numeric/ round in integer arithmetic.
#pragma once

#include <kukri/core/integers.hpp>
#include <kukri/core/macros.hpp>

#ifdef __CUDACC__

namespace kukri::arch {

/// PTX's rounding modifiers: to nearest even, toward zero, toward minus infinity, toward plus infinity.
enum class Rounding : uint8_t { rn, rz, rm, rp };

#define KUKRI_CVT(mode, rest, ...)                                      \
  if constexpr (mode == Rounding::rn) asm("cvt.rn" rest : __VA_ARGS__); \
  if constexpr (mode == Rounding::rz) asm("cvt.rz" rest : __VA_ARGS__); \
  if constexpr (mode == Rounding::rm) asm("cvt.rm" rest : __VA_ARGS__); \
  if constexpr (mode == Rounding::rp) asm("cvt.rp" rest : __VA_ARGS__)

// Every GPU has these.

KUKRI_DEVICE float cvt_f32_f16(uint16_t a) {
  float d;
  asm("cvt.f32.f16 %0, %1;" : "=f"(d) : "h"(a));
  return d;
}

KUKRI_DEVICE double cvt_f64_f32(float a) {
  double d;
  asm("cvt.f64.f32 %0, %1;" : "=d"(d) : "f"(a));
  return d;
}

template <Rounding mode>
KUKRI_DEVICE uint16_t cvt_f16_f32(float a) {
  uint16_t d;
  KUKRI_CVT(mode, ".f16.f32 %0, %1;", "=h"(d) : "f"(a));
  return d;
}

template <Rounding mode>
KUKRI_DEVICE float cvt_f32_f64(double a) {
  float d;
  KUKRI_CVT(mode, ".f32.f64 %0, %1;", "=f"(d) : "d"(a));
  return d;
}

template <Rounding mode>
KUKRI_DEVICE float cvt_f32_s32(int32_t a) {
  float d;
  KUKRI_CVT(mode, ".f32.s32 %0, %1;", "=f"(d) : "r"(a));
  return d;
}

KUKRI_DEVICE int32_t cvt_sat_s32_s64(int64_t a) {
  int32_t d;
  asm("cvt.sat.s32.s64 %0, %1;" : "=r"(d) : "l"(a));
  return d;
}

/// Saturates, and gives 0 for NaN.
template <Rounding mode>
KUKRI_DEVICE int32_t cvt_s32_f32(float a) {
  int32_t d;
  KUKRI_CVT(mode, "i.s32.f32 %0, %1;", "=r"(d) : "f"(a));
  return d;
}

// sm_75 and later.

/// Saturates two integers to 4 or 8 bits each, and shifts them into the low end of `above`.
template <int bits, bool is_signed>
KUKRI_DEVICE uint32_t cvt_pack_sat(int32_t high, int32_t low, uint32_t above) {
  uint32_t d;
#define KUKRI_PACK(type) \
  asm("cvt.pack.sat." type ".s32.b32 %0, %1, %2, %3;" : "=r"(d) : "r"(high), "r"(low), "r"(above))
  if constexpr (bits == 8 && is_signed) KUKRI_PACK("s8");
  if constexpr (bits == 8 && !is_signed) KUKRI_PACK("u8");
  if constexpr (bits == 4 && is_signed) KUKRI_PACK("s4");
  if constexpr (bits == 4 && !is_signed) KUKRI_PACK("u4");
#undef KUKRI_PACK
  return d;
}

// sm_80 and later, with rn or rz alone.

template <Rounding mode>
KUKRI_DEVICE uint32_t cvt_f16x2_f32(float high, float low) {
  uint32_t d;
  KUKRI_CVT(mode, ".f16x2.f32 %0, %1, %2;", "=r"(d) : "f"(high), "f"(low));
  return d;
}

template <Rounding mode>
KUKRI_DEVICE uint32_t cvt_bf16x2_f32(float high, float low) {
  uint32_t d;
  KUKRI_CVT(mode, ".bf16x2.f32 %0, %1, %2;", "=r"(d) : "f"(high), "f"(low));
  return d;
}

KUKRI_DEVICE uint32_t cvt_rn_satfinite_f16x2_f32(float high, float low) {
  uint32_t d;
  asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(d) : "f"(high), "f"(low));
  return d;
}

KUKRI_DEVICE uint32_t cvt_rn_satfinite_bf16x2_f32(float high, float low) {
  uint32_t d;
  asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(d) : "f"(high), "f"(low));
  return d;
}

// sm_89 and later.

KUKRI_DEVICE uint16_t cvt_rn_satfinite_e4m3x2_f32(float high, float low) {
  uint16_t d;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(d) : "f"(high), "f"(low));
  return d;
}

KUKRI_DEVICE uint16_t cvt_rn_satfinite_e5m2x2_f32(float high, float low) {
  uint16_t d;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(d) : "f"(high), "f"(low));
  return d;
}

KUKRI_DEVICE uint16_t cvt_rn_satfinite_e4m3x2_f16x2(uint32_t a) {
  uint16_t d;
  asm("cvt.rn.satfinite.e4m3x2.f16x2 %0, %1;" : "=h"(d) : "r"(a));
  return d;
}

KUKRI_DEVICE uint16_t cvt_rn_satfinite_e5m2x2_f16x2(uint32_t a) {
  uint16_t d;
  asm("cvt.rn.satfinite.e5m2x2.f16x2 %0, %1;" : "=h"(d) : "r"(a));
  return d;
}

KUKRI_DEVICE uint32_t cvt_rn_f16x2_e4m3x2(uint16_t a) {
  uint32_t d;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(d) : "h"(a));
  return d;
}

KUKRI_DEVICE uint32_t cvt_rn_f16x2_e5m2x2(uint16_t a) {
  uint32_t d;
  asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(d) : "h"(a));
  return d;
}

// sm_90 and later.

KUKRI_DEVICE uint32_t cvt_rn_tf32_f32(float a) {
  uint32_t d;
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(d) : "f"(a));
  return d;
}

#undef KUKRI_CVT

}  // namespace kukri::arch

#endif
