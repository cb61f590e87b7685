// The number types that CUDA has no cheap class for. Each is built from any other number as NumericConverter's default
// style would build it, and reads back exactly as a float or an int. to_bits() and from_bits() reach the patterns.
#pragma once

#include <kukri/core/bits.hpp>
#include <kukri/core/element.hpp>
#include <kukri/core/integers.hpp>
#include <kukri/core/macros.hpp>
#include <kukri/core/rounding.hpp>
#include <kukri/core/traits.hpp>

namespace kukri {

class tfloat32_t;
class float_e2m1_t;
namespace detail {
template <bool is_signed>
class Integer4;
}  // namespace detail

/// -8 to 7, in two's complement.
using int4b_t = detail::Integer4<true>;
/// 0 to 15.
using uint4b_t = detail::Integer4<false>;

template <>
struct sizeof_bits<float_e2m1_t> {
  static constexpr int value = 4;
};
template <bool is_signed>
struct sizeof_bits<detail::Integer4<is_signed>> {
  static constexpr int value = 4;
};

namespace detail {

template <>
struct NumberFormat<tfloat32_t> : FloatFormat<8, 10, Specials::infinity_and_nans, 13> {};
template <>
struct NumberFormat<float_e2m1_t> : FloatFormat<2, 1, Specials::none> {};
template <bool is_signed>
struct NumberFormat<Integer4<is_signed>> : IntegerFormat<4, is_signed> {};

template <class T>
concept Number = BuiltinInteger<T> || kOneOf<T, float, double, half_t, bfloat16_t, tfloat32_t, float_e4m3_t,
                                             float_e5m2_t, float_e2m1_t, int4b_t, uint4b_t>;

}  // namespace detail

/// The top 19 bits of a float, which is what tensor cores multiply. The low 13 are ignored.
class tfloat32_t {
 public:
  tfloat32_t() = default;
  template <detail::Number S>
  KUKRI_HOST_DEVICE explicit tfloat32_t(S value) : tfloat32_t(detail::round_to<tfloat32_t>(value)) {}

  KUKRI_HOST_DEVICE operator float() const { return kukri::bit_cast<float>(bits_ & 0xffffe000U); }

 private:
  uint32_t bits_;
};

/// A four-bit float: 0, 0.5, 1, 1.5, 2, 3, 4 or 6, with a sign. It takes a byte alone and half of one in an Array.
class float_e2m1_t {
 public:
  float_e2m1_t() = default;
  template <detail::Number S>
  KUKRI_HOST_DEVICE explicit float_e2m1_t(S value) : float_e2m1_t(detail::round_to<float_e2m1_t>(value)) {}

  KUKRI_HOST_DEVICE operator float() const {
    constexpr uint32_t kDoubled = 0xc8643210;  // twice each magnitude, one to a nibble
    return static_cast<float>((kDoubled >> (4 * (bits_ & 7))) & 15) * ((bits_ & 8) != 0 ? -0.5F : 0.5F);
  }

 private:
  uint8_t bits_;
};

namespace detail {

/// A four-bit integer. It takes a byte alone and half of one in an Array. A value out of range saturates.
template <bool is_signed>
class Integer4 {
 public:
  Integer4() = default;
  template <Number S>
  KUKRI_HOST_DEVICE explicit(!BuiltinInteger<S>) Integer4(S value) : Integer4(round_to<Integer4>(value)) {}

  KUKRI_HOST_DEVICE operator int() const { return is_signed ? (bits_ & 7) - (bits_ & 8) : bits_ & 15; }

 private:
  uint8_t bits_;
};

/// The same value in a type that has operators. The 16-bit floats lose their casts in PyTorch extensions.
template <class T>
KUKRI_HOST_DEVICE auto widened(const T& value) {
  if constexpr (kSame<T, half_t>) {
    return __half2float(value);
  } else if constexpr (kSame<T, bfloat16_t>) {
    return __bfloat162float(value);
  } else if constexpr (kOneOf<T, tfloat32_t, float_e4m3_t, float_e5m2_t, float_e2m1_t>) {
    return static_cast<float>(value);
  } else if constexpr (kOneOf<T, int4b_t, uint4b_t>) {
    return static_cast<int>(value);
  } else {
    return value;
  }
}

/// The way back from widened().
template <class T, class Wide>
KUKRI_HOST_DEVICE T narrowed(const Wide& value) {
  if constexpr (kSame<T, half_t>) {
    return __float2half_rn(value);
  } else if constexpr (kSame<T, bfloat16_t>) {
    return __float2bfloat16_rn(value);
  } else {
    return static_cast<T>(value);
  }
}

}  // namespace detail
}  // namespace kukri
