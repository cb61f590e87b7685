// A convolution as the caller states it.
#pragma once

#include <kukri/gemm/problem.hpp>
#include <kukri/host/convolution.hpp>

namespace kukri::conv::detail {

struct Problem {
  Pass pass = Pass::forward;
  AnyConstTensor a;
  AnyConstTensor b;
  AnyTensor d;
  Convolution convolution;
  Options options;

  /// Whichever of the three has the extents of x, of w and of y.
  [[nodiscard]] AnyConstTensor x() const { return pass == Pass::data_gradient ? AnyConstTensor(d) : a; }
  [[nodiscard]] AnyConstTensor w() const { return pass == Pass::weight_gradient ? AnyConstTensor(d) : b; }
  [[nodiscard]] AnyConstTensor y() const {
    if (pass == Pass::forward) return d;
    return pass == Pass::data_gradient ? a : b;
  }

  /// Of d as a matrix. See Pass.
  [[nodiscard]] int64_t rows() const { return d.pixels() * (pass == Pass::weight_gradient ? d.channels : d.count); }
  [[nodiscard]] int64_t cols() const { return pass == Pass::weight_gradient ? d.count : d.channels; }
  /// Whether a and b are read at all.
  [[nodiscard]] bool sums() const { return !options.alpha.is(0) && !a.empty() && !b.empty(); }
};
KUKRI_FIELDS(Problem, pass, a, b, d, convolution, options);

}  // namespace kukri::conv::detail
