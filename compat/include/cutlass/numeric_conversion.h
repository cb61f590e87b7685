// Converters, with the rules of kukri's: a value is rounded once, and integers and 8-bit floats saturate.
#pragma once

#include <cutlass/array.h>
#include <cutlass/numeric_types.h>

#include <kukri/numeric/convert.hpp>

namespace cutlass {

using kukri::FloatRoundStyle;

template <class T, class S, FloatRoundStyle Round = FloatRoundStyle::round_to_nearest>
struct NumericConverter {
  using result_type = T;
  using source_type = S;
  static constexpr FloatRoundStyle round_style = Round;

  CUTLASS_HOST_DEVICE static T convert(const S& source) { return detail::convert<T, Round>(source); }
  CUTLASS_HOST_DEVICE T operator()(const S& source) const { return convert(source); }
};

template <class T, class S, int N, FloatRoundStyle Round = FloatRoundStyle::round_to_nearest>
struct NumericArrayConverter {
  using result_type = Array<T, N>;
  using source_type = Array<S, N>;
  static constexpr FloatRoundStyle round_style = Round;

  CUTLASS_HOST_DEVICE static result_type convert(const source_type& source) {
    using Native = kukri::NumericArrayConverter<detail::Native<T>, detail::Native<S>, N, Round>;
    return kukri::bit_cast<result_type>(Native::convert(kukri::bit_cast<typename Native::source_type>(source)));
  }
  CUTLASS_HOST_DEVICE result_type operator()(const source_type& source) const { return convert(source); }
};

}  // namespace cutlass
