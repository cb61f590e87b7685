// The terms of a product as the reference takes them, and how far rounding may take a kernel from the true result.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <stdexcept>

#include <kukri/host/options.hpp>
#include <kukri/testing/matrix.hpp>

namespace kukri::testing {

/// As kukri::Scale. Without a block shape, `values` is 1 x 1, M x 1 for A, or 1 x N for B.
struct Factors {
  const Matrix* values = nullptr;
  int block_rows = 0;
  int block_cols = 0;
};

/// As kukri::Options:
///
///     x = alpha * (scale_a A) * (scale_b B) + beta * C + bias
///     D = finish(clamp(activation(x))) * scale_d
struct Formula {
  Number alpha = 1;  ///< If 0, A, B and their scales are not read.
  Factors scale_a{};
  Factors scale_b{};
  Number beta = 0;  ///< If 0, C is not read.
  const Matrix* c = nullptr;
  const Matrix* bias = nullptr;
  Activation activation = Activation::none;
  Clamp clamp{};
  /// What a functor or an expression does. It is for real products.
  std::function<double(double sum, int64_t row, int64_t col, int64_t batch)> finish = nullptr;
  Number scale_d = 1;
  Precision precision = Precision::full;
  /// The type in which the kernel sums, if it does not follow from the inputs and the precision.
  std::optional<DataType> accumulator{};
  bool exact_sums = false;  ///< The inputs are such that no sum of their products rounds, as small integers are.
};

struct Expected {
  double value = 0;  ///< Not yet rounded to D's type.
  double slack = 0;  ///< The furthest that a kernel's rounding can take it from the value, in each part.
  double imag = 0;

  [[nodiscard]] Number number() const { return {value, imag}; }
};

namespace detail {

/// The most that one operation can lose, relative to its result: a whole last place, as tensor cores truncate.
inline double epsilon(DataType accumulator) {
  if (accumulator == DataType::f16) return 0x1p-10;
  if (part_type(accumulator) == DataType::f32) return 0x1p-23;
  if (part_type(accumulator) == DataType::f64) return 0x1p-52;
  if (accumulator == DataType::s32) return 0;
  throw std::invalid_argument("Formula::accumulator must be f16, f32, f64, s32, c64 or c128");
}

/// The most that a kernel's arithmetic can lose.
struct Losses {
  double sum;   ///< In a sum of products, relative to the sum of their magnitudes.
  double step;  ///< In each operation after that, relative to its result.
};

inline Losses losses_of(const Formula& formula, DataType input, DataType output, int64_t depth) {
  const DataType sums =
      formula.accumulator.value_or(formula.precision == Precision::f16_sums ? DataType::f16 : sum_type(input));
  const double real_operations = is_complex(input) ? 2 : 1;
  const auto terms = static_cast<double>(depth);
  Losses losses{real_operations * terms * epsilon(sums), real_operations * epsilon(sums)};
  if (sums == DataType::s32 && output != DataType::s32) losses.step = epsilon(DataType::f32);
  if (formula.exact_sums) return {0, losses.step};
  // Each of a product's two factors is rounded to 11 bits.
  if (formula.precision == Precision::tf32) losses.sum += 0x1p-10 + 0x1p-22;
  // Both low parts are cut to 11 bits, and their product is left out.
  if (formula.precision == Precision::f32x3) losses.sum += 0x1p-20;
  if (is_fp8(input)) {
    // An instruction cuts its 32 products, the sum so far and the new sum to 14 bits.
    const double run = formula.precision == Precision::fast_sums ? terms : std::min(terms, 128.0);
    losses.sum += (run + (2 * std::ceil(run / 32))) * 0x1p-13;
  }
  return losses;
}

/// A gated activation gives what it does to the left half.
inline double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::relu:
      return x < 0 ? 0 : x;
    case Activation::gelu:
    case Activation::geglu:
      return x * std::erfc(-x / std::sqrt(2.0)) / 2;
    case Activation::gelu_tanh:
    case Activation::geglu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + (0.044715 * x * x * x)))) / 2;
    case Activation::silu:
    case Activation::swiglu:
      return x / (1 + std::exp(-x));
    default:
      return x;
  }
}

/// None is steeper than 1.13. The smooth ones are x times a factor from 0 to 1, which may be a few steps off.
inline Expected activated(Activation activation, Expected x, double step) {
  if (activation != Activation::none) {
    if (activation != Activation::relu) x.slack = (1.13 * x.slack) + (8 * step * std::abs(x.value));
    x.value = activate(activation, x.value);
  }
  return x;
}

inline Expected product_of(const Expected& x, const Expected& y, double step) {
  const Number product = x.imag == 0 && y.imag == 0 ? Number(x.value * y.value) : x.number() * y.number();
  const auto size = [](const Expected& z) { return std::abs(z.value) + std::abs(z.imag); };
  const double slack = (x.slack * size(y)) + (y.slack * size(x)) + (x.slack * y.slack) + (step * std::abs(product));
  return {product.real(), slack, product.imag()};
}

/// Carries the slack through the functor, and allows the functor a few roundings of its own.
inline Expected finished(const Formula& formula, Expected x, int64_t row, int64_t col, int64_t batch, double step) {
  if (!formula.finish) return x;
  const double value = formula.finish(x.value, row, col, batch);
  const double below = std::abs(formula.finish(x.value - x.slack, row, col, batch) - value);
  const double above = std::abs(formula.finish(x.value + x.slack, row, col, batch) - value);
  return {value, std::max(below, above) + (4 * step * std::abs(value))};
}

}  // namespace detail
}  // namespace kukri::testing
