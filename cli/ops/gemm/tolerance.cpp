// Bounding partial sums by the sum of magnitudes would pass anything once K is large. Ours are sums of independent
// products, which stray more than 8 sqrt(K) + 32 deviations from their mean with a probability below 2 e^-32. Errors
// whose signs are as random as the products' obey the same bound.
#include <cmath>

#include "cli/ops/gemm/check.hpp"

namespace kukri::cli {
namespace {

bool is_double(DataType type) { return type == DataType::f64 || type == DataType::c128; }

/// The most that rounding to nearest loses, in the type of the sums and the epilogue.
double unit_of(const GemmShape& shape) { return is_double(shape.a.type) ? 0x1p-53 : 0x1p-24; }

/// Products in one sum.
double depth_of(const GemmShape& shape) { return (is_complex(shape.a.type) ? 2.0 : 1.0) * shape.k; }

double typical(const Distribution& x) { return std::hypot(x.mean, x.deviation); }
double largest(const Distribution& x) {
  return std::abs(x.mean) + (x.deviation * (x.normal ? Distribution::kFurthest : std::sqrt(3.0)));
}

/// The error of a sum, relative to the largest partial sum.
double loss_of(const GemmShape& shape, Precision precision, bool deep) {
  const double depth = depth_of(shape);
  if (is_integer(shape.a.type)) return 8 * unit_of(shape);  // The sum is exact, and the epilogue rounds.
  // Each addition and a few more operations lose a unit; tensor cores truncate, but add many products in one step.
  // In a sum of millions of terms, a unit for each would be loose enough to pass a result that lacks a split-K slice.
  // There, a tensor core adds 8 or more terms in a step, and the CUDA cores' rounding errors mostly cancel.
  const double steps = deep ? std::min(depth, 1024 + (depth / 8)) : depth;
  const double additions = (steps + 8) * unit_of(shape);
  if (is_double(shape.a.type)) return 2 * additions;  // The reference loses as much.
  if (precision == Precision::tf32) return additions + 0x1p-10;
  if (precision == Precision::f32x3) return additions + 0x1p-20;
  // These two lose a part of the whole sum at each step, but the errors wander and do not add up.
  if (precision == Precision::f16_sums) return additions + (0x1p-11 * (std::sqrt(depth) + 2));
  if (precision == Precision::fast_sums) return additions + (0x1p-12 * (std::sqrt(depth) + 8));
  // An FP8 product loses 2^-13 of a sum of at most 128.
  return is_fp8(shape.a.type) ? additions + 0x1p-9 : additions;
}

/// Narrow outputs leave room for the GPU's own tanh, which has 11 bits.
double activation_error(const GemmShape& shape) {
  if (shape.epilogue.activation == Activation::relu) return 0;
  return size_of(shape.d.type) <= 2 ? 0x1p-10 : 32 * unit_of(shape);
}

}  // namespace

Tolerance tolerance_of(const GemmShape& shape, Precision precision, bool deep) {
  if (shape.d.type == DataType::s32) return {};
  const auto [a, b, c, bias, scale_a, scale_b] = values_of(shape);
  const double depth = depth_of(shape);
  const double largest_sum = (depth * a.mean * b.mean) + (((8 * std::sqrt(depth)) + 32) * typical(a) * typical(b));
  const double factor = std::abs(shape.alpha) * largest(scale_a) * largest(scale_b);
  const double added = (std::abs(shape.beta) * largest(c)) + (shape.epilogue.bias ? largest(bias) : 0);
  return {(factor * largest_sum * loss_of(shape, precision, deep)) + (4 * unit_of(shape) * added),
          activation_error(shape)};
}

Tolerance tolerance_of_baseline(const GemmShape& shape, bool deep) {
  if (shape.d.type == DataType::s32) return {};
  const auto [a, b, c, bias, scale_a, scale_b] = values_of(shape);
  const double product = std::sqrt(depth_of(shape)) * typical(a) * typical(b) * typical(scale_a) * typical(scale_b);
  const double deviation = std::hypot(shape.alpha * product, shape.beta * typical(c), shape.epilogue.bias ? 1 : 0);
  return {tolerance_of(shape, shape.precision, deep).slack + (deviation / 4), 0x1p-10};
}

}  // namespace kukri::cli
