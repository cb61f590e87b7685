// The arguments of RMSNorm.
//
// Each row of an M x N matrix is normalised. All M x N matrices of a call have one type, f16, bf16, f32 or f64, and any
// strides. An output may be one of those inputs, element for element. The weight is 1 x N, of that type or f32.
#pragma once

#include <kukri/core/view.hpp>

namespace kukri {

/// With h = x, or h = x + residual rounded to their type: y = h / sqrt(mean(h^2) + eps) * weight.
struct RmsNorm {
  AnyConstView x;
  AnyConstView weight;  ///< Without one, it is all ones.
  AnyView y;
  double eps = 1e-6;
  AnyConstView residual{};
  AnyView sum{};  ///< Gets h. It comes with `residual`, and only then.
};
KUKRI_FIELDS(RmsNorm, x, weight, y, eps, residual, sum);

struct RmsNormBackward {
  AnyConstView h;  ///< The forward pass's x, or with a residual its sum.
  AnyConstView weight;
  AnyConstView dy;
  AnyView dx;  ///< It is also the residual's gradient.
  double eps = 1e-6;
  AnyConstView dsum{};  ///< The gradient that reaches `sum` from elsewhere, if any does.
  AnyView dweight{};    ///< Like the weight, if it is wanted.
};
KUKRI_FIELDS(RmsNormBackward, h, weight, dy, dx, eps, dsum, dweight);

}  // namespace kukri
