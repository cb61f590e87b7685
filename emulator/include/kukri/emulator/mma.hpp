// The emulator's side of arch/mma.hpp and arch/wgmma.hpp, which say what each function does.
#pragma once

#include <kukri/arch/wgmma_rules.hpp>
#include <kukri/core/fragment.hpp>
#include <kukri/emulator/machine.hpp>

namespace kukri::emulator {

template <class Element>
constexpr Format format_of() {
  using kukri::detail::kSame;
  if (kSame<Element, half_t>) return Format::f16;
  if (kSame<Element, bfloat16_t>) return Format::bf16;
  if (kSame<Element, tfloat32_t>) return Format::tf32;
  if (kSame<Element, float_e4m3_t>) return Format::e4m3;
  if (kSame<Element, float_e5m2_t>) return Format::e5m2;
  return kSame<Element, int8_t> ? Format::s8 : Format::u8;
}

template <class A, class B = A>
inline constexpr Formats kFormats{format_of<A>(), format_of<B>()};

}  // namespace kukri::emulator

namespace kukri::arch::inline emulated {

template <class Element>
void mma_m16n8k16(float* sums, const Fragment<uint32_t, 4>& a, uint32_t b0, uint32_t b1, Site site = Site::current()) {
  static_assert(kukri::detail::kOneOf<Element, half_t, bfloat16_t>, "mma.m16n8k16 takes half_t or bfloat16_t");
  const uint32_t b[] = {b0, b1};
  issue(__func__, site, 80).mma->m16n8(emulator::kFormats<Element>, sums, a.storage, b);
}

inline void mma_m16n8k8(float* sums, const Fragment<uint32_t, 4>& a, uint32_t b0, uint32_t b1,
                        Site site = Site::current()) {
  const uint32_t b[] = {b0, b1};
  issue(__func__, site, 80).mma->m16n8(emulator::kFormats<tfloat32_t>, sums, a.storage, b);
}

inline void mma_m16n8k8(double* sums, const Fragment<double, 4>& a, double b0, double b1, Site site = Site::current()) {
  const double b[] = {b0, b1};
  issue(__func__, site, 80).mma->m16n8k8(sums, a.storage, b);
}

inline void mma_m16n8k16(double* sums, const Fragment<double, 4>& a, const Fragment<double, 4>& next_a,
                         const Fragment<double, 4>& b, Site site = Site::current()) {
  mma_m16n8k8(sums, a, b[0], b[1], site);
  mma_m16n8k8(sums, next_a, b[2], b[3], site);
}

template <class A, class B>
void mma_m16n8k32(int32_t* sums, const Fragment<uint32_t, 4>& a, uint32_t b0, uint32_t b1,
                  Site site = Site::current()) {
  using kukri::detail::kOneOf;
  static_assert(kOneOf<A, int8_t, uint8_t> && kOneOf<B, int8_t, uint8_t>, "mma.m16n8k32 takes int8_t and uint8_t");
  const uint32_t b[] = {b0, b1};
  issue(__func__, site, 80).mma->m16n8(emulator::kFormats<A, B>, sums, a.storage, b);
}

/// It keeps the 14 bits of sm_89 on every GPU, though later ones may keep more.
template <class A, class B>
void mma_m16n8k32(float* sums, const Fragment<uint32_t, 4>& a, uint32_t b0, uint32_t b1, Site site = Site::current()) {
  static_assert(is_fp8(kDataTypeOf<A>) && is_fp8(kDataTypeOf<B>), "mma.m16n8k32 with float sums takes FP8");
  const uint32_t b[] = {b0, b1};
  issue(__func__, site, 89).mma->m16n8(emulator::kFormats<A, B>, sums, a.storage, b);
}

template <Major a_major, Major b_major>
void mma_m8n8k4(float* sums, uint32_t a0, uint32_t a1, uint32_t b0, uint32_t b1, Site site = Site::current()) {
  const uint32_t a[] = {a0, a1};
  const uint32_t b[] = {b0, b1};
  issue(__func__, site).mma->m8n8k4(a_major, b_major, sums, a, b);
}

inline void wgmma_fence(Site site = Site::current()) { issue_on_hopper(__func__, site).wgmma->fence(); }
inline void wgmma_commit_group(Site site = Site::current()) { issue_on_hopper(__func__, site).wgmma->commit(); }
template <int pending>
void wgmma_wait_group(Site site = Site::current()) {
  issue_on_hopper(__func__, site).wgmma->wait(pending);
}

/// The host compiler already assumes that a call into the machine may change sums whose address the machine has.
template <class T, int count, int alignment>
void pin(Fragment<T, count, alignment>& /*registers*/) {}

template <class Element, Major a_major, Major b_major, class ElementB = Element, class Sum, int count>
void wgmma(Fragment<Sum, count>& sums, uint64_t a, uint64_t b, bool accumulate, Site site = Site::current()) {
  arch::detail::check_wgmma<Element, ElementB, a_major, b_major, Sum, count>();
  const emulator::Wgmma product{
      emulator::kFormats<Element, ElementB>, 2 * count, false, a_major, b_major, a, b, accumulate};
  issue_on_hopper(__func__, site).wgmma->multiply(product, sums.storage, nullptr);
}

template <class Element, Major b_major, class ElementB = Element, class Sum, int count>
void wgmma(Fragment<Sum, count>& sums, const Fragment<uint32_t, 4>& a, uint64_t b, bool accumulate,
           Site site = Site::current()) {
  arch::detail::check_wgmma<Element, ElementB, Major::k, b_major, Sum, count>();
  const emulator::Wgmma product{
      emulator::kFormats<Element, ElementB>, 2 * count, true, Major::k, b_major, 0, b, accumulate};
  issue_on_hopper(__func__, site).wgmma->multiply(product, sums.storage, a.storage);
}

}  // namespace kukri::arch::inline emulated
