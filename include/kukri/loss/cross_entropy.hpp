// The kernels of the cross-entropy: from a token's logits to its loss and their gradients, and from the tokens' losses
// to their total. All sums have a fixed order.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

#include <kukri/core/array.hpp>
#include <kukri/loss/params.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/for_each_job.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::loss::detail {

KUKRI_DEVICE float exponential(float x) { return arch::ex2_approx(1.44269504F * x); }
KUKRI_DEVICE double exponential(double x) { return exp(x); }
KUKRI_DEVICE float logarithm(float x) { return logf(x); }
KUKRI_DEVICE double logarithm(double x) { return log(x); }
KUKRI_DEVICE float hyperbolic_tangent(float x) { return tanhf(x); }
KUKRI_DEVICE double hyperbolic_tangent(double x) { return tanh(x); }

/// Gives all threads the combination of their values. Each of a job's calls needs a `slot` of its own, from 0 to 3.
template <int threads, class T, class Combine>
KUKRI_DEVICE T reduce_block(T value, int slot, Combine combine) {
  constexpr int kWarps = threads / arch::kWarpThreads;
  const auto place = [&](int warp) { return arch::shared_memory() + (8 * ((slot * kWarps) + warp)); };
  value = tile::detail::reduce_lanes(value, combine);
  if (tile::lane_index() == 0) arch::st_shared(place(arch::thread_index() >> 5), value);
  arch::sync_block();
  return tile::detail::reduce_lanes<kWarps>(arch::ld_shared<T>(place(tile::lane_index() % kWarps)), combine);
}

template <int threads, class T>
KUKRI_DEVICE T sum_block(T value, int slot) {
  return reduce_block<threads>(value, slot, [](T x, T y) { return x + y; });
}

/// A block goes through its token's logits twice: for the softmax's denominator, and then for the gradients.
template <DataType type, int threads>
class CrossEntropyKernel {
  using Element = ElementOf<type>;
  using Real = ElementOf<sum_type(type)>;
  static constexpr int kVector = 16 / sizeof(Element);
  static constexpr int kLoads = 4;  ///< That a thread has in flight.
  static constexpr int64_t kStride = int64_t{threads} * kVector;
  using Vector = AlignedArray<Element, kVector>;
  using Values = Array<Real, kVector>;

 public:
  static constexpr arch::Launch kLaunch = launch_of(threads);

  static KUKRI_DEVICE void run(const CrossEntropyParams& params) {
    tile::detail::for_each_job(params, [&](int64_t token) { CrossEntropyKernel(params, token).run_token(token); });
  }

 private:
  /// Of the capped logits z.
  struct Statistics {
    Real maximum;
    Real denominator;  ///< The sum of exp(z - maximum).
    Real total;
  };

  KUKRI_DEVICE CrossEntropyKernel(const CrossEntropyParams& params, int64_t token)
      : params_(params),
        row_(static_cast<Element*>(params.logits.data) + (token * params.logits.row_stride)),
        classes_(params.logits.cols),
        cap_(static_cast<Real>(params.softcap)),
        inverse_cap_(1 / cap_) {}

  KUKRI_DEVICE void run_token(int64_t token) const {
    const int32_t target = params_.targets[token];
    Real* const loss = static_cast<Real*>(params_.losses.data) + (token * params_.losses.row_stride);
    const bool is_ignored = target == params_.targets.ignore_index;
    if (is_ignored || target < 0 || target >= classes_) {
      const Real value = is_ignored ? 0 : Real{bit_cast<float>(0x7fc00000U)};
      if (arch::thread_index() == 0) *loss = value;
      if (params_.differentiates) fill(value);
      return;
    }
    Real chosen = NumericConverter<Real, Element>::convert(row_[target]);
    if (cap_ != 0) chosen = cap_ * hyperbolic_tangent(chosen * inverse_cap_);
    const Statistics of = measure();
    const auto smoothing = static_cast<Real>(params_.label_smoothing);
    // Without smoothing, a logit of minus infinity does no harm.
    const Real spread = smoothing != 0 ? smoothing * (of.maximum - (of.total / static_cast<Real>(classes_))) : 0;
    if (arch::thread_index() == 0)
      *loss = logarithm(of.denominator) + ((1 - smoothing) * (of.maximum - chosen)) + spread;
    if (!params_.differentiates) return;
    Real factor = params_.share != nullptr ? *static_cast<const Real*>(params_.share) : 1;
    if (params_.dloss.data != nullptr)
      factor *= static_cast<const Real*>(params_.dloss.data)[token * params_.dloss.row_stride];
    differentiate(of, target, factor);
  }

  [[nodiscard]] KUKRI_DEVICE Statistics measure() const {
    // It is finite, so that no infinity is taken from another.
    constexpr Real kLowest = static_cast<Real>(sizeof(Real) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023);
    Statistics mine{kLowest, 0, 0};
    for_each_vector<false>([&](int64_t col, Values& z) {
      const int count = static_cast<int>(lesser<int64_t>(classes_ - col, kVector));
      Real maximum = mine.maximum;
      KUKRI_UNROLL
      for (int i = 0; i < kVector; ++i) {
        mine.total += i < count ? z[i] : 0;
        if (i >= count) z[i] = -Real{bit_cast<float>(0x7f800000U)};
        maximum = z[i] > maximum ? z[i] : maximum;
      }
      Real sum = 0;
      KUKRI_UNROLL
      for (int i = 0; i < kVector; ++i) sum += exponential(z[i] - maximum);
      mine.denominator = (mine.denominator * exponential(mine.maximum - maximum)) + sum;
      mine.maximum = maximum;
    });
    const Real maximum = reduce_block<threads>(mine.maximum, 0, [](Real x, Real y) { return greater(x, y); });
    return {maximum, sum_block<threads>(mine.denominator * exponential(mine.maximum - maximum), 1),
            params_.label_smoothing != 0 ? sum_block<threads>(mine.total, 2) : 0};
  }

  KUKRI_DEVICE void differentiate(const Statistics& of, int32_t target, Real factor) const {
    const auto smoothing = static_cast<Real>(params_.label_smoothing);
    const Real to_probability = 1 / of.denominator;
    const Real of_others = smoothing / static_cast<Real>(classes_);
    const Real of_target = 1 - smoothing + of_others;
    for_each_vector<true>([&](int64_t col, const Values& z) {
      const auto place = static_cast<int>(target - col);
      Values gradients;
      KUKRI_UNROLL
      for (int i = 0; i < kVector; ++i)
        gradients[i] =
            factor * ((exponential(z[i] - of.maximum) * to_probability) - (i == place ? of_target : of_others));
      if (cap_ != 0) {
        KUKRI_UNROLL
        for (int i = 0; i < kVector; ++i) gradients[i] *= 1 - ((z[i] * inverse_cap_) * (z[i] * inverse_cap_));
      }
      store(col, gradients);
    });
  }

  KUKRI_DEVICE void fill(Real value) const {
    for (int64_t col = kVector * arch::thread_index(); col < classes_; col += kStride)
      store(col, kukri::detail::filled_array<Real, kVector>(value));
  }

  /// Calls `visit(col, z)` with the thread's capped logits. Going `backwards`, it starts with those that the cache is
  /// most likely to hold.
  template <bool backwards, class Visit>
  KUKRI_DEVICE void for_each_vector(Visit visit) const {
    const auto turns = static_cast<int>(ceil_div(classes_, kLoads * kStride));
    KUKRI_NO_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      const int64_t first =
          ((backwards ? turns - 1 - turn : turn) * kLoads * kStride) + (kVector * arch::thread_index());
      Vector loaded[kLoads] = {};
      KUKRI_UNROLL
      for (int i = 0; i < kLoads; ++i) {
        if (first + (i * kStride) < classes_) loaded[i] = arch::ld_global<Vector>(row_ + first + (i * kStride));
      }
      KUKRI_UNROLL
      for (int i = 0; i < kLoads; ++i) {
        if (first + (i * kStride) >= classes_) break;
        Values z = NumericArrayConverter<Real, Element, kVector>::convert(loaded[i]);
        if (cap_ != 0) {
          KUKRI_UNROLL
          for (int j = 0; j < kVector; ++j) z[j] = cap_ * hyperbolic_tangent(z[j] * inverse_cap_);
        }
        visit(first + (i * kStride), z);
      }
    }
  }

  KUKRI_DEVICE void store(int64_t col, const Values& values) const {
    Vector rounded;
    rounded = NumericArrayConverter<Element, Real, kVector>::convert(values);
    arch::st_global_vector(row_ + col, rounded);
  }

  const CrossEntropyParams& params_;
  Element* row_;
  int64_t classes_;
  Real cap_;
  Real inverse_cap_;
};

/// One block adds up the losses, in f64.
template <DataType type>
struct TotalKernel {
  static constexpr int kThreads = TotalParams::kThreads;
  static constexpr arch::Launch kLaunch = launch_of(kThreads);

  static KUKRI_DEVICE void run(const TotalParams& params) {
    using Real = ElementOf<type>;
    tile::detail::for_each_job(params, [&](int64_t /*job*/) {
      double sum = 0;
      int count = 0;
      for (int64_t token = arch::thread_index(); token < params.targets.classes.rows; token += kThreads) {
        if (params.losses != nullptr) sum += static_cast<const Real*>(params.losses)[token];
        count += params.targets[token] != params.targets.ignore_index ? 1 : 0;
      }
      sum = params.losses != nullptr ? sum_block<kThreads>(sum, 0) : 1;
      count = params.averages ? sum_block<kThreads>(count, 1) : 1;
      if (arch::thread_index() == 0) *static_cast<Real*>(params.total) = static_cast<Real>(sum / count);
    });
  }
};

}  // namespace kukri::loss::detail
