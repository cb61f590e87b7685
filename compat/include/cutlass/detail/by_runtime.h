// What a device GEMM does where the program was not compiled for its GPU's best instructions.
//
// The CMake target kukri::runtime defines KUKRI_RUNTIME_LINKED. kukri::matmul then compiles the right kernel.
#pragma once

#include <cutlass/detail/combination.h>

#include <kukri/runtime.hpp>

namespace cutlass::detail {

#if defined(KUKRI_RUNTIME_LINKED) && !defined(KUKRI_EMULATOR)

/// Whether kukri::matmul has enqueued the product. It works out the epilogue in f32 or wider, and rounds to nearest.
template <class Output, FloatRoundStyle round, class Compute, bool relu>
bool run_by_runtime(const kukri::AnyConstView& a, const kukri::AnyConstView& b, const kukri::AnyView& d,
                    const Scalars<Coefficients<Compute, relu>>& scalars, kukri::Options options) {
  constexpr bool kFinite = round == FloatRoundStyle::round_to_nearest_satfinite;
  const bool as_exact = !std::is_same_v<Compute, double> || d.type == kukri::DataType::f64;
  if (!as_exact || (round != FloatRoundStyle::round_to_nearest && !kFinite)) return false;
  const auto scalar = [](Compute value, const Compute* on_device) {
    return on_device != nullptr ? kukri::Scalar(on_device, kukri::kDataTypeOf<Native<Compute>>)
                                : kukri::Scalar(convert<double>(value));
  };
  options.alpha = scalar(scalars.values.alpha, scalars.alpha_ptr);
  options.beta = scalar(scalars.values.beta, scalars.beta_ptr);
  if constexpr (kFinite) {
    const auto largest = convert<double>(std::numeric_limits<Output>::max());
    options.clamp = {-largest, largest};
  }
  if (relu) options.clamp.low = kukri::greater(options.clamp.low, convert<double>(scalars.values.threshold));
  return kukri::matmul(a, b, d, options).ok();
}

#else

template <class Output, FloatRoundStyle round, class Arithmetic>
bool run_by_runtime(const kukri::AnyConstView& /*a*/, const kukri::AnyConstView& /*b*/, const kukri::AnyView& /*d*/,
                    const Scalars<Arithmetic>& /*scalars*/, const kukri::Options& /*options*/) {
  return false;
}

#endif

}  // namespace cutlass::detail
