// Which GPU instructions give the same values as core/rounding.hpp, and how to reach them. Device code only.
#pragma once

#ifdef __CUDA_ARCH__

#include <kukri/arch/convert.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/core/number_types.hpp>
#include <kukri/core/rounding.hpp>

namespace kukri::detail {

template <class T>
inline constexpr bool kIsFp8 = kOneOf<T, float_e4m3_t, float_e5m2_t>;

/// Whether a float holds every S exactly, so that a conversion through float still rounds once.
template <class S>
inline constexpr bool kFitsFloat = sizeof(S) <= 2 || kOneOf<S, float, tfloat32_t>;

/// A style as the instructions see it.
template <FloatRoundStyle style>
struct HardwareStyle {
  static constexpr bool kNearest =
      style == FloatRoundStyle::round_to_nearest || style == FloatRoundStyle::round_indeterminate;
  static constexpr bool kSatfinite = style == FloatRoundStyle::round_to_nearest_satfinite;
  static constexpr arch::Rounding kMode = style == FloatRoundStyle::round_toward_zero           ? arch::Rounding::rz
                                          : style == FloatRoundStyle::round_toward_neg_infinity ? arch::Rounding::rm
                                          : style == FloatRoundStyle::round_toward_infinity     ? arch::Rounding::rp
                                                                                                : arch::Rounding::rn;
  /// Whether kMode alone says it all.
  static constexpr bool kPlain = kNearest || kMode != arch::Rounding::rn;
};

/// Whether fp8_pair_to_halves() can start this conversion. A half holds every fp8 value, so it still rounds once.
template <class T, class S, FloatRoundStyle style>
KUKRI_DEVICE constexpr bool widens_in_pairs() {
  return __CUDA_ARCH__ >= 890 && kIsFp8<S> && kOneOf<T, half_t, bfloat16_t, float> && !HardwareStyle<style>::kSatfinite;
}

/// Whether push_pair() has an instruction for this conversion.
template <class T, class S, FloatRoundStyle style>
KUKRI_DEVICE constexpr bool converts_in_pairs() {
  using Style = HardwareStyle<style>;
  constexpr bool kNearest = Style::kNearest || Style::kSatfinite;
  if (kSame<T, S>) return false;
  if (kOneOf<T, half_t, bfloat16_t>) {
    return __CUDA_ARCH__ >= 800 && kFitsFloat<S> && (kNearest || Style::kMode == arch::Rounding::rz);
  }
  if (kIsFp8<T>) return __CUDA_ARCH__ >= 890 && kFitsFloat<S> && kNearest;
  return __CUDA_ARCH__ >= 750 && kOneOf<T, int8_t, uint8_t, int4b_t, uint4b_t> &&
         (kSame<S, int32_t> || (kFitsFloat<S> && (Style::kPlain || Style::kSatfinite)));
}

KUKRI_DEVICE uint32_t joined_bits(half_t low, half_t high) { return to_bits(low) | (uint32_t{to_bits(high)} << 16); }

template <class Fp8>
KUKRI_DEVICE uint32_t fp8_pair_to_halves(uint16_t pair) {
  return kSame<Fp8, float_e4m3_t> ? arch::cvt_rn_f16x2_e4m3x2(pair) : arch::cvt_rn_f16x2_e5m2x2(pair);
}

template <class S>
KUKRI_DEVICE float exact_float(S source) {
  if constexpr (kSame<S, half_t>) {
    return arch::cvt_f32_f16(to_bits(source));
  } else if constexpr (kSame<S, bfloat16_t>) {
    return from_bits<float>(uint32_t{to_bits(source)} << 16);
  } else if constexpr (kIsFp8<S> && __CUDA_ARCH__ >= 890) {
    return arch::cvt_f32_f16(static_cast<uint16_t>(fp8_pair_to_halves<S>(to_bits(source))));
  } else if constexpr (kIsFp8<S>) {
    return round_to<float>(source);
  } else {
    return static_cast<float>(source);
  }
}

template <FloatRoundStyle style, class S>
KUKRI_DEVICE int32_t rounded_int(S source) {
  if constexpr (NumberFormat<S>::kInteger) {
    return source;
  } else {
    return arch::cvt_s32_f32<HardwareStyle<style>::kMode>(exact_float(source));
  }
}

/// Converts two values at once and shifts their bits into the low end of `word`.
template <class T, FloatRoundStyle style, class S>
KUKRI_DEVICE uint32_t push_pair(uint32_t word, S low, S high) {
  using Style = HardwareStyle<style>;
  if constexpr (NumberFormat<T>::kInteger) {
    return arch::cvt_pack_sat<NumberFormat<T>::kBits, NumberFormat<T>::kSigned>(rounded_int<style>(high),
                                                                                rounded_int<style>(low), word);
  } else if constexpr (kSame<T, float_e4m3_t> && kSame<S, half_t>) {
    return (word << 16) | arch::cvt_rn_satfinite_e4m3x2_f16x2(joined_bits(low, high));
  } else if constexpr (kSame<T, float_e5m2_t> && kSame<S, half_t>) {
    return (word << 16) | arch::cvt_rn_satfinite_e5m2x2_f16x2(joined_bits(low, high));
  } else if constexpr (kSame<T, float_e4m3_t>) {
    return (word << 16) | arch::cvt_rn_satfinite_e4m3x2_f32(exact_float(high), exact_float(low));
  } else if constexpr (kSame<T, float_e5m2_t>) {
    return (word << 16) | arch::cvt_rn_satfinite_e5m2x2_f32(exact_float(high), exact_float(low));
  } else if constexpr (kSame<T, half_t> && Style::kSatfinite) {
    return arch::cvt_rn_satfinite_f16x2_f32(exact_float(high), exact_float(low));
  } else if constexpr (kSame<T, half_t>) {
    return arch::cvt_f16x2_f32<Style::kMode>(exact_float(high), exact_float(low));
  } else if constexpr (Style::kSatfinite) {
    return arch::cvt_rn_satfinite_bf16x2_f32(exact_float(high), exact_float(low));
  } else {
    return arch::cvt_bf16x2_f32<Style::kMode>(exact_float(high), exact_float(low));
  }
}

/// One value between two different types, by an instruction if there is one.
template <class T, FloatRoundStyle style, class S>
KUKRI_DEVICE T device_convert(S source) {
  using Style = HardwareStyle<style>;
  if constexpr (kSame<T, half_t> && kFitsFloat<S> && Style::kPlain) {
    return from_bits<T>(arch::cvt_f16_f32<Style::kMode>(exact_float(source)));
  } else if constexpr (converts_in_pairs<T, S, style>()) {
    return from_bits<T>(push_pair<T, style>(0, source, S{}));
  } else if constexpr (kSame<T, float> && kFitsFloat<S> && !Style::kSatfinite) {
    return exact_float(source);
  } else if constexpr (kSame<T, double> && kFitsFloat<S> && !Style::kSatfinite) {
    return arch::cvt_f64_f32(exact_float(source));
  } else if constexpr (kSame<T, double> && kSame<S, int32_t>) {
    return source;
  } else if constexpr (kSame<T, float> && kSame<S, double> && Style::kPlain) {
    return arch::cvt_f32_f64<Style::kMode>(source);
  } else if constexpr (kSame<T, float> && kSame<S, int32_t> && Style::kPlain) {
    return arch::cvt_f32_s32<Style::kMode>(source);
  } else if constexpr (kSame<T, float> && kSame<S, int64_t> && Style::kNearest) {
    return static_cast<float>(source);
  } else if constexpr (kSame<T, int32_t> && kSame<S, int64_t>) {
    return arch::cvt_sat_s32_s64(source);
  } else if constexpr (kSame<T, int32_t> && kFitsFloat<S> && (Style::kPlain || Style::kSatfinite)) {
    return rounded_int<style>(source);
  } else if constexpr (kSame<T, tfloat32_t> && kFitsFloat<S> && Style::kNearest && __CUDA_ARCH__ >= 900) {
    return from_bits<T>(arch::cvt_rn_tf32_f32(exact_float(source)));
  } else {
    return round_to<T, style>(source);
  }
}

}  // namespace kukri::detail

#endif
