// The narrow number types, their literals, and sizeof_bits.
#pragma once

#include <cutlass/cutlass.h>
#include <cutlass/detail/narrow_float.h>

#include <kukri/core/bits.hpp>
#include <kukri/core/number_types.hpp>

namespace cutlass {

using half_t = detail::NarrowFloat<kukri::half_t>;
using bfloat16_t = detail::NarrowFloat<kukri::bfloat16_t>;
using tfloat32_t = detail::NarrowFloat<kukri::tfloat32_t>;
using float_e4m3_t = detail::NarrowFloat<kukri::float_e4m3_t>;
using float_e5m2_t = detail::NarrowFloat<kukri::float_e5m2_t>;

using kukri::int4b_t;
using kukri::sizeof_bits;
using kukri::uint4b_t;

/// One bit. It takes a byte alone.
struct bin1_t {
  bool value;

  bin1_t() = default;
  CUTLASS_HOST_DEVICE constexpr bin1_t(bool bit) : value(bit) {}
  CUTLASS_HOST_DEVICE constexpr operator bool() const { return value; }
};

}  // namespace cutlass

template <>
struct kukri::sizeof_bits<cutlass::bin1_t> {
  static constexpr int value = 1;
};

#define KUKRI_LITERAL(suffix, T)                                                                        \
  CUTLASS_HOST_DEVICE T operator""##suffix(long double value) { return T(static_cast<double>(value)); } \
  CUTLASS_HOST_DEVICE T operator""##suffix(unsigned long long value) { return T(value); }
KUKRI_LITERAL(_hf, cutlass::half_t)
KUKRI_LITERAL(_bf16, cutlass::bfloat16_t)
KUKRI_LITERAL(_tf32, cutlass::tfloat32_t)
KUKRI_LITERAL(_fe4m3, cutlass::float_e4m3_t)
KUKRI_LITERAL(_fe5m2, cutlass::float_e5m2_t)
#undef KUKRI_LITERAL
