// The kernels with which iterative refinement measures matrices and scales them by powers of two.
#pragma once

#include <kukri/blas/strided.hpp>
#include <kukri/solver/scaling_params.hpp>

namespace kukri::solver::detail {

/// The level of a magnitude, as scaling_params.hpp defines it.
KUKRI_DEVICE double level_of(double magnitude) {
  if (magnitude == 0) return -kNoLevel;
  if (!(magnitude <= 0x1.fffffffffffffp1023)) return kNoLevel;
  const bool subnormal = magnitude < 0x1p-1022;
  const auto bits = static_cast<int64_t>(to_bits(subnormal ? magnitude * 0x1p64 : magnitude));
  return (static_cast<int>(bits >> 32) * 0x1p-20) - (subnormal ? 1023 + 64 : 1023);
}

/// A block takes a strip of columns. Neighbouring lanes follow the smaller of the two strides.
template <DataType type>
class ColumnLevels {
  using T = ElementOf<type>;

 public:
  static constexpr arch::Launch kLaunch = LevelParams::kLaunch;

  static KUKRI_DEVICE void run(const LevelParams& params) {
    const int thread = arch::thread_index();
    const int part = thread / (params.down ? 1 : params.columns()) % params.parts();
    const int line = thread / (params.down ? params.parts() : 1) % params.columns();
    const auto slot = [&](int of_part) {
      return arch::shared_memory() + (((of_part * params.columns()) + line) * sizeof(double));
    };
    blas::detail::for_each_job(params, [&](int64_t job) {
      const int64_t col = (job * params.columns()) + line;
      const bool inside = col < params.a.cols;
      double highest = inside ? highest_of_part(params, part, col) : -kNoLevel;
      arch::st_shared(slot(part), highest);
      arch::sync_block();
      if (part != 0 || !inside) return;
      for (int other = 1; other < params.parts(); ++other)
        highest = greater(highest, arch::ld_shared<double>(slot(other)));
      arch::st_global(params.levels + col, highest);
    });
  }

 private:
  static KUKRI_DEVICE double highest_of_part(const LevelParams& params, int part, int64_t col) {
    constexpr int kBatch = 64 / sizeof(T);
    const blas::detail::Strided<T> a(params.a, 0);
    const blas::detail::Strided<float> divisors(params.divisors, 0);
    const int64_t step = params.parts();
    double highest = -kNoLevel;
    for (int64_t first = part; first < params.a.rows; first += kBatch * step) {
      T values[kBatch];
      int exponents[kBatch];
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const int64_t row = first + (i * step);
        values[i] = row < params.a.rows ? a.load(row, col) : T{0};
        exponents[i] = row < params.a.rows ? params.rows.exponent(row) : 0;
      }
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const int64_t row = first + (i * step);
        const bool divides = params.divisors.present() && row < params.a.rows;
        const double divisor = divides ? level_of(divisors.load(row, col)) : 0;
        if (values[i] == T{0} && (!divides || divisor == -kNoLevel)) continue;
        const double own = greater(level_of(blas::detail::magnitude(values[i])), LevelParams::kUnderflow);
        const bool finite = own < kNoLevel && divisor > -kNoLevel && divisor < kNoLevel;
        highest = greater(highest, finite ? own + exponents[i] - divisor : kNoLevel);
      }
    }
    return highest;
  }
};

/// A warp's lanes go down a column, and each takes a few elements of its row, so both orders use whole sectors.
template <DataType type>
class Rescale {
  using T = ElementOf<type>;
  using Single = kukri::detail::Conditional<kukri::detail::kIsComplex<T>, Complex<float>, float>;
  using Mode = RescaleParams::Mode;
  static constexpr int kSide = RescaleParams::kSide;

 public:
  static constexpr arch::Launch kLaunch = RescaleParams::kLaunch;

  static KUKRI_DEVICE void run(const RescaleParams& params) {
    constexpr int kEach = kSide * kSide / kLaunch.threads;
    const blas::detail::Strided<T> full(params.full, 0);
    const blas::detail::Strided<Single> single(params.single, 0);
    const blas::detail::Strided<float> magnitudes(params.magnitudes, 0);
    blas::detail::for_each_job(params, [&](int64_t job) {
      const int64_t row = (job % params.tiles_down() * kSide) + (arch::thread_index() % kSide);
      const int64_t first = (job / params.tiles_down() * kSide) + (arch::thread_index() / kSide * kEach);
      if (row >= params.full.rows) return;
      T values[kEach] = {};
      KUKRI_UNROLL
      for (int i = 0; i < kEach; ++i) {
        if (first + i >= params.full.cols) continue;
        values[i] = params.mode == Mode::widen ? scaled<T>(single.load(row, first + i), 0) : full.load(row, first + i);
      }
      KUKRI_UNROLL
      for (int i = 0; i < kEach; ++i) {
        const int64_t col = first + i;
        if (col >= params.full.cols) continue;
        const T value = scaled<T>(values[i], params.rows.exponent(row) + params.cols.exponent(col));
        const double size = blas::detail::magnitude(value);
        if (params.mode == Mode::widen) full.store(row, col, value);
        if (params.mode == Mode::flush && size < params.least) full.store(row, col, T{0});
        if (params.mode != Mode::narrow) continue;
        if (params.single.present()) single.store(row, col, scaled<Single>(value, 0));
        if (params.magnitudes.present()) magnitudes.store(row, col, static_cast<float>(size));
      }
    });
  }

 private:
  /// x times 2^exponent.
  template <class To, class From>
  static KUKRI_DEVICE To scaled(From x, int exponent) {
    if constexpr (kukri::detail::kIsComplex<To>) {
      return {scaled<blas::detail::RealOf<To>>(x.re, exponent), scaled<blas::detail::RealOf<To>>(x.im, exponent)};
    } else {
      return static_cast<To>(exponent == 0 ? x : ldexp(static_cast<double>(x), exponent));
    }
  }
};

}  // namespace kukri::solver::detail
