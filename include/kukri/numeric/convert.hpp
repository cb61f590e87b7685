// Converters: they narrow sums to the output type, and widen or round operands before a multiply.
#pragma once

#include <kukri/core/array.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/core/number_types.hpp>
#include <kukri/core/rounding.hpp>
#include <kukri/numeric/device_convert.hpp>

namespace kukri {

/// Converts an S to a T, with the same values on host and device.
///
/// - If T is S, the bits are copied. Otherwise the exact value is rounded once. Subnormals and signed zeros are kept.
/// - Floats of 16 bits or more overflow as in IEEE 754. NaN stays NaN, with no promise about its sign or payload.
/// - Narrower floats saturate, infinity included. NaN gives 0x7f, or +6 in float_e2m1_t.
/// - Integers saturate, and NaN gives 0.
template <class T, class S, FloatRoundStyle Round = FloatRoundStyle::round_to_nearest>
struct NumericConverter {
  using result_type = T;
  using source_type = S;
  static constexpr FloatRoundStyle round_style = Round;

  KUKRI_HOST_DEVICE static T convert(const S& source) {
    if constexpr (detail::kSame<T, S>) {
      return source;
    } else if constexpr (detail::kIsComplex<T> && detail::kIsComplex<S>) {
      using Part = NumericConverter<typename T::Real, typename S::Real, Round>;
      return {Part::convert(source.re), Part::convert(source.im)};
    } else if constexpr (detail::kIsComplex<T>) {
      return {NumericConverter<typename T::Real, S, Round>::convert(source)};
    } else {
#ifdef __CUDA_ARCH__
      return detail::device_convert<T, Round>(source);
#else
      return detail::round_to<T, Round>(source);
#endif
    }
  }

  KUKRI_HOST_DEVICE T operator()(const S& source) const { return convert(source); }
};

/// NumericConverter on each of N elements. A GPU converts two at a time where it can.
template <class T, class S, int N, FloatRoundStyle Round = FloatRoundStyle::round_to_nearest>
struct NumericArrayConverter {
  using result_type = Array<T, N>;
  using source_type = Array<S, N>;
  static constexpr FloatRoundStyle round_style = Round;

  KUKRI_HOST_DEVICE static result_type convert(const source_type& source) {
    if constexpr (detail::kSame<T, S>) {
      return source;
#ifdef __CUDA_ARCH__
    } else if constexpr (N % 2 == 0 && detail::widens_in_pairs<T, S, Round>()) {
      const auto pairs = kukri::bit_cast<Array<uint16_t, N / 2>>(source);
      Array<half_t, N> halves;
      KUKRI_UNROLL
      for (int i = 0; i < N / 2; ++i) halves.raw_data()[i] = detail::fp8_pair_to_halves<S>(pairs[i]);
      return NumericArrayConverter<T, half_t, N, Round>::convert(halves);
    } else if constexpr (N % 2 == 0 && detail::converts_in_pairs<T, S, Round>()) {
      constexpr int kPerWord = result_type::kElementsPerStoredItem;
      result_type result;
      KUKRI_UNROLL
      for (int first = 0; first < N; first += kPerWord) {
        uint32_t word = 0;
        KUKRI_UNROLL
        for (int i = kPerWord - 2; i >= 0; i -= 2) {
          word = detail::push_pair<T, Round, S>(word, source[first + i], source[first + i + 1]);
        }
        result.raw_data()[first / kPerWord] = static_cast<typename result_type::Storage>(word);
      }
      return result;
#endif
    } else {
      return detail::generate_array<T, N>([&](int i) { return NumericConverter<T, S, Round>::convert(source[i]); });
    }
  }

  KUKRI_HOST_DEVICE result_type operator()(const source_type& source) const { return convert(source); }
};

}  // namespace kukri
