// The choices in a call that change what is computed, and that kernels are therefore compiled for.
#pragma once

#include <kukri/core/integers.hpp>
#include <kukri/core/macros.hpp>

namespace kukri {

/// How exact the products and sums must be. New choices are appended.
enum class Precision : uint8_t {
  full = 0,       ///< Exact products, summed in f32, or in f64 or i32 for those inputs.
  f32 = full,     ///< Its name for f32 inputs.
  f16_sums = 1,   ///< For f16 inputs: every partial sum is rounded to f16, on the CUDA cores.
  tf32 = 2,       ///< For f32 inputs: they are rounded to 11 significant bits, for the tensor cores.
  f32x3 = 3,      ///< For f32 and c64: each is split into three bf16 values, whose products are as exact as `full`.
  fast_sums = 4,  ///< For FP8 inputs: sums stay in the tensor cores, which keep 14 significant bits.
  fma = 5,        ///< For f32 and c64: fused multiply-adds on the CUDA cores, where `full` may choose `f32x3`.
};

KUKRI_HOST_DEVICE constexpr const char* name_of(Precision precision) {
  return detail::name_in({"full", "f16_sums", "tf32", "f32x3", "fast_sums", "fma"}, precision);
}

/// How one call is cut into groups, each with a product of its own. New choices are appended.
enum class Grouping : uint8_t {
  none,
  rows,   ///< A and D are single matrices whose rows are cut up, and B is a batch with a matrix for each group.
  slots,  ///< A, B and D are batches, and only the first rows of each matrix of A and D count.
  depth,  ///< A and B are single matrices cut up along K, and D is a batch with a matrix for each group.
};

KUKRI_HOST_DEVICE constexpr const char* name_of(Grouping grouping) {
  return detail::name_in({"none", "rows", "slots", "depth"}, grouping);
}

/// What an output makes of the values at D's elements. New choices are appended.
enum class Reduction : uint8_t { none, sum, max };

KUKRI_HOST_DEVICE constexpr const char* name_of(Reduction reduction) {
  return detail::name_in({"none", "sum", "max"}, reduction);
}

/// New choices are appended.
enum class Activation : uint8_t {
  none,
  relu,
  gelu,       ///< x times the normal distribution function of x.
  gelu_tanh,  ///< Its approximation by tanh.
  silu,
  // The gated ones give f(left half of the columns) * right half, so D has half as many columns as B.
  swiglu,
  geglu,
  geglu_tanh,
};

KUKRI_HOST_DEVICE constexpr bool is_gated(Activation activation) {
  return activation >= Activation::swiglu && activation <= Activation::geglu_tanh;
}

KUKRI_HOST_DEVICE constexpr const char* name_of(Activation activation) {
  return detail::name_in({"none", "relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh"}, activation);
}

}  // namespace kukri
