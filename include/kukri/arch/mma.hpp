// mma.sync: a warp adds the product of two matrices in its registers to a third.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/element.hpp>
#include <kukri/core/fragment.hpp>

namespace kukri::arch {

#define KUKRI_MMA_M16N8(rest, sum, word)                                                                        \
  asm volatile("mma.sync.aligned.m16n8" rest " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : sum(sums[0]), sum(sums[1]), sum(sums[2]), sum(sums[3])                                         \
               : word(a[0]), word(a[1]), word(a[2]), word(a[3]), word(b0), word(b1))

/// sm_80: adds the product of a 16 x 16 A and a 16 x 8 B, both f16 or both bf16, to `sums[0]` to `sums[3]`.
template <class Element>
KUKRI_DEVICE void mma_m16n8k16(float* sums, const Fragment<uint32_t, 4>& a, uint32_t b0, uint32_t b1) {
  if constexpr (kukri::detail::kSame<Element, half_t>) {
    KUKRI_MMA_M16N8("k16.row.col.f32.f16.f16.f32", "+f", "r");
  } else {
    static_assert(kukri::detail::kSame<Element, bfloat16_t>, "mma.m16n8k16 takes half_t or bfloat16_t");
    KUKRI_MMA_M16N8("k16.row.col.f32.bf16.bf16.f32", "+f", "r");
  }
}

/// sm_80: the same for 16 x 8 by 8 x 8 in tf32. The low 13 bits of each word are dropped.
KUKRI_DEVICE void mma_m16n8k8(float* sums, const Fragment<uint32_t, 4>& a, uint32_t b0, uint32_t b1) {
  KUKRI_MMA_M16N8("k8.row.col.f32.tf32.tf32.f32", "+f", "r");
}

/// sm_80: the same in f64, as fused multiply-adds in the order of K. Before sm_90 it takes four instructions.
KUKRI_DEVICE void mma_m16n8k8(double* sums, const Fragment<double, 4>& a, double b0, double b1) {
#if __CUDA_ARCH__ >= 900
  KUKRI_MMA_M16N8("k8.row.col.f64.f64.f64.f64", "+d", "d");
#else
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sums[2 * (i % 2)]), "+d"(sums[(2 * (i % 2)) + 1])
                 : "d"(a[i]), "d"(i < 2 ? b0 : b1));
  }
#endif
}

/// sm_80: two of those, for the first 8 of K and then the next. From sm_90 on it is one instruction.
KUKRI_DEVICE void mma_m16n8k16(double* sums, const Fragment<double, 4>& a, const Fragment<double, 4>& next_a,
                               const Fragment<double, 4>& b) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7, %8, %9, %10, %11}, "
      "{%12, %13, %14, %15}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(next_a[0]), "d"(next_a[1]), "d"(next_a[2]), "d"(next_a[3]),
        "d"(b[0]), "d"(b[1]), "d"(b[2]), "d"(b[3]));
#else
  mma_m16n8k8(sums, a, b[0], b[1]);
  mma_m16n8k8(sums, next_a, b[2], b[3]);
#endif
}

/// sm_80: the same for 16 x 32 by 32 x 8, each of int8_t or uint8_t. The sums wrap.
template <class A, class B>
KUKRI_DEVICE void mma_m16n8k32(int32_t* sums, const Fragment<uint32_t, 4>& a, uint32_t b0, uint32_t b1) {
  using kukri::detail::kOneOf;
  using kukri::detail::kSame;
  static_assert(kOneOf<A, int8_t, uint8_t> && kOneOf<B, int8_t, uint8_t>, "mma.m16n8k32 takes int8_t and uint8_t");
  if constexpr (kSame<A, int8_t> && kSame<B, int8_t>) {
    KUKRI_MMA_M16N8("k32.row.col.s32.s8.s8.s32", "+r", "r");
  } else if constexpr (kSame<A, int8_t>) {
    KUKRI_MMA_M16N8("k32.row.col.s32.s8.u8.s32", "+r", "r");
  } else if constexpr (kSame<B, int8_t>) {
    KUKRI_MMA_M16N8("k32.row.col.s32.u8.s8.s32", "+r", "r");
  } else {
    KUKRI_MMA_M16N8("k32.row.col.s32.u8.u8.s32", "+r", "r");
  }
}

/// sm_89: the same in FP8, each of float_e4m3_t or float_e5m2_t. The sums of sm_89 keep only 14 significant bits. For
/// sm_90 ptxas converts the operands to f16, and takes two instructions.
template <class A, class B>
KUKRI_DEVICE void mma_m16n8k32(float* sums, const Fragment<uint32_t, 4>& a, uint32_t b0, uint32_t b1) {
  using kukri::detail::kSame;
  static_assert(is_fp8(kDataTypeOf<A>) && is_fp8(kDataTypeOf<B>), "mma.m16n8k32 with float sums takes FP8");
  if constexpr (kSame<A, float_e4m3_t> && kSame<B, float_e4m3_t>) {
    KUKRI_MMA_M16N8("k32.row.col.f32.e4m3.e4m3.f32", "+f", "r");
  } else if constexpr (kSame<A, float_e4m3_t>) {
    KUKRI_MMA_M16N8("k32.row.col.f32.e4m3.e5m2.f32", "+f", "r");
  } else if constexpr (kSame<B, float_e4m3_t>) {
    KUKRI_MMA_M16N8("k32.row.col.f32.e5m2.e4m3.f32", "+f", "r");
  } else {
    KUKRI_MMA_M16N8("k32.row.col.f32.e5m2.e5m2.f32", "+f", "r");
  }
}

#undef KUKRI_MMA_M16N8

/// sm_70: four separate f16 products of 8 x 4 by 4 x 8, each added to `sums[0]` to `sums[7]` of eight lanes. A lane's
/// four elements of an operand run along K, or along M or N, as its Major says. From sm_80 on it is emulated, slowly.
template <Major a_major, Major b_major>
KUKRI_DEVICE void mma_m8n8k4(float* sums, uint32_t a0, uint32_t a1, uint32_t b0, uint32_t b1) {
#define KUKRI_MMA(orders)                                                                                  \
  asm volatile("mma.sync.aligned.m8n8k4." orders                                                           \
               ".f32.f16.f16.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, "                             \
               "{%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};"                                             \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]), "+f"(sums[4]), "+f"(sums[5]), \
                 "+f"(sums[6]), "+f"(sums[7])                                                              \
               : "r"(a0), "r"(a1), "r"(b0), "r"(b1))
  if constexpr (a_major == Major::k && b_major == Major::k) {
    KUKRI_MMA("row.col");
  } else if constexpr (a_major == Major::k) {
    KUKRI_MMA("row.row");
  } else if constexpr (b_major == Major::k) {
    KUKRI_MMA("col.col");
  } else {
    KUKRI_MMA("col.row");
  }
#undef KUKRI_MMA
}

}  // namespace kukri::arch
