// The one class behind half_t, bfloat16_t, tfloat32_t and the 8-bit floats, and conversions among all number types.
#pragma once

#include <cutlass/cutlass.h>

#include <kukri/numeric/convert.hpp>

namespace cutlass::detail {

template <class Native>
struct NarrowFloat;

template <class T>
struct NativeOf {
  using type = T;
};
template <class T>
struct NativeOf<NarrowFloat<T>> {
  using type = T;
};
/// kukri's type with the same bits and values.
template <class T>
using Native = typename NativeOf<std::remove_cv_t<T>>::type;

template <class T>
concept Number = std::is_arithmetic_v<T> || kukri::detail::Number<Native<T>>;

/// The same number in a type that kukri converts from.
template <class T>
CUTLASS_HOST_DEVICE auto native(const T& value) {
  if constexpr (!std::is_same_v<Native<T>, T>) {
    return kukri::bit_cast<Native<T>>(value);
  } else if constexpr (kukri::detail::Number<T>) {
    return value;
  } else {
    return static_cast<double>(value);  // bool and long double
  }
}

/// As kukri::NumericConverter has it: rounded once, and saturated in an integer or 8-bit type.
template <class T, kukri::FloatRoundStyle round = kukri::FloatRoundStyle::round_to_nearest, class S>
CUTLASS_HOST_DEVICE T convert(const S& source) {
  if constexpr (std::is_same_v<T, S>) {
    return source;
  } else if constexpr (std::is_floating_point_v<T> && !std::is_arithmetic_v<S> && std::is_convertible_v<S, float> &&
                       round == kukri::FloatRoundStyle::round_to_nearest) {
    return static_cast<float>(source);  // It is exact, and quicker in host code that is not optimised.
  } else {
    return kukri::bit_cast<T>(kukri::NumericConverter<Native<T>, decltype(native(source)), round>()(native(source)));
  }
}

/// It converts to float silently, and from other numbers only when asked or assigned. Two of a kind give a third, which
/// is rounded to nearest. With any other number the arithmetic is float's.
template <class Native>
struct NarrowFloat {
  using Storage = kukri::detail::BitsOf<Native>;

  Storage storage;

  NarrowFloat() = default;
  template <Number S>
  CUTLASS_HOST_DEVICE explicit NarrowFloat(const S& value) : storage(kukri::to_bits(convert<Native>(native(value)))) {}
  template <Number S>
  CUTLASS_HOST_DEVICE NarrowFloat& operator=(const S& value) {
    storage = NarrowFloat(value).storage;
    return *this;
  }

  CUTLASS_HOST_DEVICE static constexpr NarrowFloat bitcast(Storage bits) {
    NarrowFloat number{};
    number.storage = bits;
    return number;
  }
  CUTLASS_HOST_DEVICE constexpr Storage& raw() { return storage; }
  CUTLASS_HOST_DEVICE constexpr Storage raw() const { return storage; }

  CUTLASS_HOST_DEVICE operator float() const { return kukri::detail::widened(kukri::bit_cast<Native>(storage)); }
  CUTLASS_HOST_DEVICE __half to_half() const { return convert<__half>(*this); }

  // Friends, and no templates, so that they also take what indexing an Array gives.
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define KUKRI_ARITHMETIC(op)                                                         \
  CUTLASS_HOST_DEVICE friend NarrowFloat operator op(NarrowFloat a, NarrowFloat b) { \
    return NarrowFloat(static_cast<float>(a) op static_cast<float>(b));              \
  }                                                                                  \
  CUTLASS_HOST_DEVICE friend NarrowFloat& operator op## = (NarrowFloat & a, NarrowFloat b) { return a = a op b; }
  KUKRI_ARITHMETIC(+)
  KUKRI_ARITHMETIC(-)
  KUKRI_ARITHMETIC(*)
  KUKRI_ARITHMETIC(/)
#undef KUKRI_ARITHMETIC
#define KUKRI_COMPARISON(op)                                                  \
  CUTLASS_HOST_DEVICE friend bool operator op(NarrowFloat a, NarrowFloat b) { \
    return static_cast<float>(a) op static_cast<float>(b);                    \
  }
  KUKRI_COMPARISON(==)
  KUKRI_COMPARISON(!=)
  KUKRI_COMPARISON(<)
  KUKRI_COMPARISON(<=)
  KUKRI_COMPARISON(>)
  KUKRI_COMPARISON(>=)
#undef KUKRI_COMPARISON
  // NOLINTEND(bugprone-macro-parentheses)

  CUTLASS_HOST_DEVICE friend constexpr NarrowFloat operator-(NarrowFloat a) {
    return bitcast(a.storage ^ (Storage{1} << ((8 * sizeof(Storage)) - 1)));
  }
  CUTLASS_HOST_DEVICE NarrowFloat& operator++() { return *this += NarrowFloat(1); }
  CUTLASS_HOST_DEVICE NarrowFloat& operator--() { return *this -= NarrowFloat(1); }
  CUTLASS_HOST_DEVICE NarrowFloat operator++(int) {
    const NarrowFloat before = *this;
    ++*this;
    return before;
  }
  CUTLASS_HOST_DEVICE NarrowFloat operator--(int) {
    const NarrowFloat before = *this;
    --*this;
    return before;
  }
};

/// a * b + c, rounded once. Integers wrap.
template <class T>
CUTLASS_HOST_DEVICE T multiply_add(T a, T b, T c) {
  if constexpr (std::is_integral_v<T>) {
    using Word = std::make_unsigned_t<decltype(a * b)>;
    return static_cast<T>((static_cast<Word>(a) * static_cast<Word>(b)) + static_cast<Word>(c));
  } else {
    return kukri::bit_cast<T>(kukri::detail::multiply_add(native(a), native(b), native(c)));
  }
}

}  // namespace cutlass::detail

template <class Native>
struct std::numeric_limits<cutlass::detail::NarrowFloat<Native>> {  // NOLINT(bugprone-std-namespace-modification)
 private:
  using T = cutlass::detail::NarrowFloat<Native>;
  using Format = kukri::detail::NumberFormat<Native>;
  static constexpr int kBias = 1 - Format::kMinExponent - Format::kFraction;

  CUTLASS_HOST_DEVICE static constexpr T of_code(std::uint64_t code) {
    return T::bitcast(static_cast<typename T::Storage>(code << Format::kPadding));
  }
  CUTLASS_HOST_DEVICE static constexpr T power_of_two(int exponent) {
    return of_code(static_cast<std::uint64_t>(kBias + exponent) << Format::kFraction);
  }

 public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_bounded = true;
  static constexpr bool is_modulo = false;
  static constexpr bool is_iec559 = std::is_same_v<Native, __half>;
  static constexpr bool has_infinity = Format::kHasInfinity;
  static constexpr bool has_quiet_NaN = true;
  static constexpr bool has_signaling_NaN = false;
  static constexpr std::float_round_style round_style = std::round_to_nearest;
  static constexpr int radix = 2;
  static constexpr int digits = Format::kFraction + 1;

  CUTLASS_HOST_DEVICE static constexpr T min() { return power_of_two(1 - kBias); }
  CUTLASS_HOST_DEVICE static constexpr T max() { return of_code(Format::kLargest); }
  CUTLASS_HOST_DEVICE static constexpr T lowest() { return -max(); }
  CUTLASS_HOST_DEVICE static constexpr T epsilon() { return power_of_two(-Format::kFraction); }
  CUTLASS_HOST_DEVICE static constexpr T round_error() { return power_of_two(-1); }
  CUTLASS_HOST_DEVICE static constexpr T denorm_min() { return of_code(1); }
  CUTLASS_HOST_DEVICE static constexpr T infinity() { return of_code(has_infinity ? Format::kLargest + 1 : 0); }
  CUTLASS_HOST_DEVICE static constexpr T quiet_NaN() { return T::bitcast(kukri::detail::low_bits(Format::kBits - 1)); }
};
