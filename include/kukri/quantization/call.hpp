// The arguments of quantisation. The matrices have any strides, and all have one batch count.
#pragma once

#include <kukri/core/formula.hpp>
#include <kukri/core/view.hpp>

namespace kukri {

/// Each block of x gets a scale, its largest magnitude over that of the narrow type, so that x is about
/// values * scale. A block with an infinity or a NaN gets the scale NaN.
struct Quantize {
  static constexpr int kAll = 0;      ///< As a block's side.
  static constexpr int kBlock = 128;  ///< The other side that is not 1.

  AnyConstView x;  ///< M x N, of f16, bf16 or f32.
  AnyView values;  ///< M x N, of e4m3, e5m2 or s8.
  AnyView scales;  ///< Of f32, with one for each block. The last blocks may be partial.
  /// The sides are 1 and kAll, or 1 and 128, either way round, or both kAll or both 128.
  int block_rows = 1;
  int block_cols = kAll;
  /// If given, they get what a call on the transpose of x would give, so the first is N x M.
  AnyView transposed_values{};
  AnyView transposed_scales{};
  bool power_of_two = false;  ///< Each scale is rounded up to one.

  // With these, a function of x is quantised in its place. It is worked out in f32, and the arrays have the type of x.
  Activation activation = Activation::none;  ///< A gated one halves N.
  AnyConstView dy{};  ///< The gradient of the activation's result. That of x is then quantised, which is M x N again.
  AnyConstView norm_weight{};  ///< 1 x N, for RMSNorm instead of an activation.
  double eps = 1e-6;

  /// 1 x 1 of f32. For FP8 with one scale it stands for the largest magnitude, so x is read once. Larger finite values
  /// saturate, and infinities become NaN.
  AnyConstView amax{};
};
KUKRI_FIELDS(Quantize, x, values, scales, block_rows, block_cols, transposed_values, transposed_scales, power_of_two,
             activation, dy, norm_weight, eps, amax);

}  // namespace kukri
