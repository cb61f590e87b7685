// The arguments of quantisation. The matrices have any strides, and all have one batch count.
#pragma once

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
};
KUKRI_FIELDS(Quantize, x, values, scales, block_rows, block_cols, transposed_values, transposed_scales, power_of_two);

}  // namespace kukri
