// What the three linear combinations share: their parameters, their arithmetic, and their form on fragments.
#pragma once

#include <cutlass/array.h>
#include <cutlass/epilogue/thread/scale_type.h>
#include <cutlass/numeric_conversion.h>

#include <kukri/numeric/saturating.hpp>

namespace cutlass::detail {

/// A coefficient may be given as any number, so that no braces are refused for narrowing.
template <class T, class Compute>
concept Coefficient = Number<T> || std::is_convertible_v<T, Compute>;

/// A pointer that is not null overrides its scalar.
template <class Compute>
struct CombinationParams {
  Compute alpha = static_cast<Compute>(1);
  Compute beta = static_cast<Compute>(0);
  const Compute* alpha_ptr = nullptr;
  const Compute* beta_ptr = nullptr;

  CombinationParams() = default;
  template <Coefficient<Compute> Alpha, Coefficient<Compute> Beta = int>
  CUTLASS_HOST_DEVICE CombinationParams(Alpha alpha_value, Beta beta_value = 0)
      : alpha(static_cast<Compute>(alpha_value)), beta(static_cast<Compute>(beta_value)) {}
  CUTLASS_HOST_DEVICE CombinationParams(const Compute* alpha_address, const Compute* beta_address = nullptr)
      : alpha_ptr(alpha_address), beta_ptr(beta_address) {}
};

template <class Compute>
struct ReluParams : CombinationParams<Compute> {
  Compute threshold = static_cast<Compute>(0);

  ReluParams() = default;
  template <Coefficient<Compute> Alpha, Coefficient<Compute> Beta = int, Coefficient<Compute> Threshold = int>
  CUTLASS_HOST_DEVICE ReluParams(Alpha alpha_value, Beta beta_value = 0, Threshold lowest = 0)
      : CombinationParams<Compute>(alpha_value, beta_value), threshold(static_cast<Compute>(lowest)) {}
  template <Coefficient<Compute> Threshold = int>
  CUTLASS_HOST_DEVICE ReluParams(const Compute* alpha_address, const Compute* beta_address = nullptr,
                                 Threshold lowest = 0)
      : CombinationParams<Compute>(alpha_address, beta_address), threshold(static_cast<Compute>(lowest)) {}
};

/// The arithmetic of one element, which is all in `Compute`.
template <class Compute_, bool relu>
struct Coefficients {
  using Compute = Compute_;

  Compute alpha;
  Compute beta;
  Compute threshold;

  template <class Sum>
  CUTLASS_HOST_DEVICE Compute operator()(Sum sum) const {
    if constexpr (kWhole) return (*this)(sum, 0);
    return activated(product(alpha, convert<Compute>(sum)));
  }
  template <class Sum, class Source>
  CUTLASS_HOST_DEVICE Compute operator()(Sum sum, Source c) const {
    if constexpr (kWhole) {
      using Term = std::conditional_t<std::is_same_v<Sum, std::int64_t>, Sum, Compute>;
      return activated(
          convert<Compute>(kukri::detail::combine_integers(alpha, convert<Term>(sum), beta, convert<Compute>(c), 0)));
    } else {
      return activated(multiply_add(alpha, convert<Compute>(sum), product(beta, convert<Compute>(c))));
    }
  }
  [[nodiscard]] CUTLASS_HOST_DEVICE bool adds_c() const { return beta != Compute{}; }

 private:
  static constexpr bool kWhole = std::is_same_v<Compute, std::int32_t>;  ///< Only the result saturates.

  /// Adding -0 changes no number.
  CUTLASS_HOST_DEVICE static Compute product(Compute a, Compute b) { return multiply_add<Compute>(a, b, -Compute{}); }
  CUTLASS_HOST_DEVICE Compute activated(Compute x) const { return relu && x < threshold ? threshold : x; }
};

/// Coefficients, and the pointers that override two of them.
template <class Arithmetic>
struct Scalars {
  using Compute = typename Arithmetic::Compute;

  Arithmetic values{};
  const Compute* alpha_ptr = nullptr;
  const Compute* beta_ptr = nullptr;

  [[nodiscard]] CUTLASS_HOST_DEVICE bool on_device() const { return alpha_ptr != nullptr || beta_ptr != nullptr; }
  [[nodiscard]] CUTLASS_HOST_DEVICE Arithmetic resolved() const {
    return {alpha_ptr != nullptr ? *alpha_ptr : values.alpha, beta_ptr != nullptr ? *beta_ptr : values.beta,
            values.threshold};
  }
};

enum class Finish : std::uint8_t { plain, relu, clamp };

template <class Output, int count, class Accumulator, class Compute, epilogue::thread::ScaleType::Kind scale,
          FloatRoundStyle round, class Source, Finish finish>
class Combination {
  using ScaleType = epilogue::thread::ScaleType;
  static_assert(scale != ScaleType::PerChannelScaling && scale != ScaleType::OnlyAlphaPerChannelScaling,
                "scales for each channel are not supported by kukri's CUTLASS layer: use kukri::Options::scale_b");

 public:
  using ElementOutput = Output;
  using ElementSource = Source;
  using ElementAccumulator = Accumulator;
  using ElementCompute = Compute;
  using FragmentOutput = Array<Output, count>;
  using FragmentSource = Array<Source, count>;
  using FragmentAccumulator = Array<Accumulator, count>;
  using FragmentCompute = Array<Compute, count>;
  using Params = std::conditional_t<finish == Finish::relu, ReluParams<Compute>, CombinationParams<Compute>>;
  static constexpr int kCount = count;
  static constexpr ScaleType::Kind kScale = scale;
  static constexpr FloatRoundStyle kRound = round;

  // What a device GEMM goes by.
  using Arithmetic = Coefficients<Compute, finish == Finish::relu>;
  /// Integers and 8-bit floats saturate under any style.
  static constexpr FloatRoundStyle kOutputRound =
      finish == Finish::clamp && !std::is_integral_v<Output> && round == FloatRoundStyle::round_to_nearest
          ? FloatRoundStyle::round_to_nearest_satfinite
          : round;
  /// What the parameters come to under the ScaleType.
  CUTLASS_HOST_DEVICE static Scalars<Arithmetic> scalars_of(const Params& params) {
    Scalars<Arithmetic> scalars{{params.alpha, params.beta, {}}, params.alpha_ptr, params.beta_ptr};
    if constexpr (finish == Finish::relu) scalars.values.threshold = params.threshold;
    if (scale != ScaleType::Default) {
      scalars.values.beta = static_cast<Compute>(scale == ScaleType::NoBetaScaling ? 1 : 0);
      scalars.beta_ptr = nullptr;
    }
    if (scale == ScaleType::Nothing) {
      scalars.values.alpha = static_cast<Compute>(1);
      scalars.alpha_ptr = nullptr;
    }
    return scalars;
  }

  CUTLASS_HOST_DEVICE Combination(const Params& params) : arithmetic_(scalars_of(params).resolved()) {}

  CUTLASS_HOST_DEVICE bool is_source_needed() const { return arithmetic_.adds_c(); }

  /// For slices of K that follow each other through D: the later ones add it whole, and only the last rectifies.
  CUTLASS_HOST_DEVICE void set_k_partition(int slice, int slices) {
    if (slice > 0) arithmetic_.beta = static_cast<Compute>(1);
    complete_ = slice == slices - 1;
  }

  CUTLASS_HOST_DEVICE FragmentOutput operator()(const FragmentAccumulator& sums, const FragmentSource& c) const {
    if (!is_source_needed()) return (*this)(sums);
    return kukri::detail::generate_array<Output, count>(
        [&](int i) { return apply<Accumulator, Source>(sums[i], c[i]); });
  }
  CUTLASS_HOST_DEVICE FragmentOutput operator()(const FragmentAccumulator& sums) const {
    return kukri::detail::generate_array<Output, count>([&](int i) { return apply<Accumulator>(sums[i]); });
  }

 private:
  template <class... Inputs>
  CUTLASS_HOST_DEVICE Output apply(std::type_identity_t<Inputs>... inputs) const {
    const Coefficients<Compute, false> partial{arithmetic_.alpha, arithmetic_.beta, {}};
    return convert<Output, kOutputRound>(complete_ ? arithmetic_(inputs...) : partial(inputs...));
  }

  Arithmetic arithmetic_;
  bool complete_ = true;
};

/// A class derived from one may have another operator(), which no GEMM here would call.
template <class T>
inline constexpr bool kIsCombination = false;
template <class Output, int count, class Accumulator, class Compute, epilogue::thread::ScaleType::Kind scale,
          FloatRoundStyle round, class Source, Finish finish>
inline constexpr bool kIsCombination<Combination<Output, count, Accumulator, Compute, scale, round, Source, finish>> =
    true;

}  // namespace cutlass::detail
