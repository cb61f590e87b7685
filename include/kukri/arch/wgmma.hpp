// wgmma: a warpgroup adds the product of a 64 x k A and a k x n B to sums in its registers, asynchronously. k is 32
// bytes: 16 of f16 or bf16, 8 of tf32, whose low 13 bits are dropped, or 32 of FP8 or 8-bit integers.
//
// All four warps make the same calls in this order: wgmma_fence(), any number of wgmma(), wgmma_commit_group(),
// wgmma_wait_group(). Until that wait the sums, A's registers and both operands' shared memory are in use.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/arch/wgmma_rules.hpp>
#include <kukri/arch/wgmma_widths.hpp>
#include <kukri/core/fragment.hpp>

namespace kukri::arch {

KUKRI_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KUKRI_DEVICE void wgmma_commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most `pending` of the newest groups are unfinished.
template <int pending>
KUKRI_DEVICE void wgmma_wait_group() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// No instruction. The compiler does not know that a wait defines the sums, or that a fence must follow what wrote
/// an operand: this keeps its own uses of the registers on the right side of either.
template <class T, int count, int alignment>
KUKRI_DEVICE void pin(Fragment<T, count, alignment>& registers) {
  KUKRI_UNROLL
  for (int i = 0; i < count; ++i) {
    if constexpr (kukri::detail::kSame<T, float>) {
      asm volatile("" : "+f"(registers[i])::"memory");
    } else {
      asm volatile("" : "+r"(registers[i])::"memory");
    }
  }
}

namespace detail {

/// `Unused` keeps each text a template, so that a binary holds only those that it needs.
template <class A, class B, class Unused = void>
struct WgmmaTypes;
#define KUKRI_WGMMA_TYPES(A, B, text)     \
  template <class Unused>                 \
  struct WgmmaTypes<A, B, Unused> {       \
    static constexpr char kText[] = text; \
  }
KUKRI_WGMMA_TYPES(half_t, half_t, "k16.f32.f16.f16");
KUKRI_WGMMA_TYPES(bfloat16_t, bfloat16_t, "k16.f32.bf16.bf16");
KUKRI_WGMMA_TYPES(tfloat32_t, tfloat32_t, "k8.f32.tf32.tf32");
KUKRI_WGMMA_TYPES(float_e4m3_t, float_e4m3_t, "k32.f32.e4m3.e4m3");
KUKRI_WGMMA_TYPES(float_e4m3_t, float_e5m2_t, "k32.f32.e4m3.e5m2");
KUKRI_WGMMA_TYPES(float_e5m2_t, float_e4m3_t, "k32.f32.e5m2.e4m3");
KUKRI_WGMMA_TYPES(float_e5m2_t, float_e5m2_t, "k32.f32.e5m2.e5m2");
KUKRI_WGMMA_TYPES(int8_t, int8_t, "k32.s32.s8.s8");
KUKRI_WGMMA_TYPES(int8_t, uint8_t, "k32.s32.s8.u8");
KUKRI_WGMMA_TYPES(uint8_t, int8_t, "k32.s32.u8.s8");
KUKRI_WGMMA_TYPES(uint8_t, uint8_t, "k32.s32.u8.u8");
#undef KUKRI_WGMMA_TYPES

/// The instruction's last operands. Floats have a sign for A and for B, and 16-bit ones also the major of each
/// operand in shared memory.
template <class Element, char... majors>
struct WgmmaFlags {
  static constexpr bool kSigns = !kOneOf<Element, int8_t, uint8_t>;
  static constexpr char kText[] = {kSigns ? ',' : ' ',
                                   kSigns ? '1' : ' ',
                                   kSigns ? ',' : ' ',
                                   kSigns ? '1' : ' ',
                                   (sizeof(Element) == 2 ? majors : ' ')...,
                                   '\0'};
};

// The "C" constraint splices text into the instruction. Clang, which only ever analyses this file, lacks it.
#ifdef __clang__
#define KUKRI_TEXT(Holder) "n"(sizeof(Holder::kText))
#else
#define KUKRI_TEXT(Holder) "C"(Holder::kText)
#endif
#define KUKRI_FIRST_TEXT(a, b, c, d) "%" #a ", %" #b ", %" #c ", %" #d
#define KUKRI_NEXT_TEXT(a, b, c, d) ", " KUKRI_FIRST_TEXT(a, b, c, d)
#define KUKRI_FIRST_float(a, b, c, d) "+f"(sums[a]), "+f"(sums[b]), "+f"(sums[c]), "+f"(sums[d])
#define KUKRI_NEXT_float(a, b, c, d) , KUKRI_FIRST_float(a, b, c, d)
#define KUKRI_FIRST_int(a, b, c, d) "+r"(sums[a]), "+r"(sums[b]), "+r"(sums[c]), "+r"(sums[d])
#define KUKRI_NEXT_int(a, b, c, d) , KUKRI_FIRST_int(a, b, c, d)
#define KUKRI_WGMMA(Sum, n, types, add, b_text, flags, a_text, ...)                                                   \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #add ", 0; wgmma.mma_async.sync.aligned.m64n" #n "%" #types         \
               " {" KUKRI_SUMS_##n(KUKRI_FIRST_TEXT, KUKRI_NEXT_TEXT) "}, " a_text ", %" #b_text ", p %" #flags "; }" \
               : KUKRI_SUMS_##n(KUKRI_FIRST_##Sum, KUKRI_NEXT_##Sum)                                                  \
               : KUKRI_TEXT(Types), "r"(accumulate), "l"(b), KUKRI_TEXT(Flags), __VA_ARGS__)

// Each type of sum needs statements of its own. Passed as untyped words, floats are copied while a wgmma is in
// flight, and ptxas then runs the wgmmas one at a time.
#define KUKRI_DEFINE_WGMMA(Sum, n, i0, i1, i2, i3, i4, i5, i6, i7)                                                 \
  template <class Types, class Flags>                                                                              \
  KUKRI_DEVICE void issue_wgmma(Sum(&sums)[(n) / 2], uint64_t a, uint64_t b, int accumulate) {                     \
    KUKRI_WGMMA(Sum, n, i0, i1, i2, i3, "%" #i4, "l"(a));                                                          \
  }                                                                                                                \
  template <class Types, class Flags>                                                                              \
  KUKRI_DEVICE void issue_wgmma(Sum(&sums)[(n) / 2], const uint32_t* a, uint64_t b, int accumulate) {              \
    KUKRI_WGMMA(Sum, n, i0, i1, i2, i3, "{" KUKRI_FIRST_TEXT(i4, i5, i6, i7) "}", "r"(a[0]), "r"(a[1]), "r"(a[2]), \
                "r"(a[3]));                                                                                        \
  }
#define KUKRI_FOR_FLOATS(...) KUKRI_DEFINE_WGMMA(float, __VA_ARGS__)
#define KUKRI_FOR_BOTH(...) KUKRI_DEFINE_WGMMA(float, __VA_ARGS__) KUKRI_DEFINE_WGMMA(int, __VA_ARGS__)
#ifdef __CUDA_ARCH__
KUKRI_FOR_EACH_WGMMA_WIDTH(KUKRI_FOR_BOTH, KUKRI_FOR_FLOATS)
#else  // nvcc's host pass runs none of them, so it is spared the time to parse them.
template <class Types, class Flags, class... Operands>
KUKRI_DEVICE void issue_wgmma(const Operands&... /*operands*/) {}
#endif

#undef KUKRI_FOR_BOTH
#undef KUKRI_FOR_FLOATS
#undef KUKRI_DEFINE_WGMMA
#undef KUKRI_WGMMA
#undef KUKRI_NEXT_int
#undef KUKRI_FIRST_int
#undef KUKRI_NEXT_float
#undef KUKRI_FIRST_float
#undef KUKRI_NEXT_TEXT
#undef KUKRI_FIRST_TEXT
#undef KUKRI_TEXT

template <Major major>
inline constexpr char kMajorDigit = major == Major::k ? '0' : '1';

}  // namespace detail

/// Takes two matrix_descriptor()s. The n / 2 sums of a thread set the width; they are floats, or for integers int32_t,
/// which wrap. Without `accumulate` their old values are ignored. Sums of FP8 products keep only 13 fraction bits.
template <class Element, Major a_major, Major b_major, class ElementB = Element, class Sum, int count>
KUKRI_DEVICE void wgmma(Fragment<Sum, count>& sums, uint64_t a, uint64_t b, bool accumulate) {
  if constexpr (detail::check_wgmma<Element, ElementB, a_major, b_major, Sum, count>()) {
    using Flags = detail::WgmmaFlags<Element, ',', detail::kMajorDigit<a_major>, ',', detail::kMajorDigit<b_major>>;
    detail::issue_wgmma<detail::WgmmaTypes<Element, ElementB>, Flags>(sums.storage, a, b, accumulate);
  }
}

/// The same with A in four registers.
template <class Element, Major b_major, class ElementB = Element, class Sum, int count>
KUKRI_DEVICE void wgmma(Fragment<Sum, count>& sums, const Fragment<uint32_t, 4>& a, uint64_t b, bool accumulate) {
  if constexpr (detail::check_wgmma<Element, ElementB, Major::k, b_major, Sum, count>()) {
    using Flags = detail::WgmmaFlags<Element, ',', detail::kMajorDigit<b_major>>;
    detail::issue_wgmma<detail::WgmmaTypes<Element, ElementB>, Flags>(sums.storage, a.storage, b, accumulate);
  }
}

}  // namespace kukri::arch
