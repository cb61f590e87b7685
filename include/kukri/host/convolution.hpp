// What a convolution is, besides its tensors.
#pragma once

#include <kukri/core/tensor.hpp>

namespace kukri {

/// The three products of a convolution y of images x with filters w. Each takes two tensors a and b, and writes a
/// third, d. The terms of Options, and a functor, see d as one matrix, whatever the groups: its batch is 0.
enum class Pass : uint8_t {
  forward,          ///< y from x and w. The matrix has a row for each pixel, and a column for each channel.
  data_gradient,    ///< dx from dy and w, which is also a transposed convolution. The matrix is as above.
  weight_gradient,  ///< dw from x and dy. A column is a filter, and row `tap * channels + channel` runs through it.
};

constexpr const char* name_of(Pass pass) {
  return detail::name_in({"forward", "data_gradient", "weight_gradient"}, pass);
}

/// Along each axis, pixel p of y sums tap t of w times pixel `p * stride - padding + t * dilation` of x, which is zero
/// outside x. The filters are not flipped. Name the fields that you set: `{.stride = 2, .padding = {1, 0}}`.
struct Convolution {
  static constexpr int64_t kAsBefore = -1;

  PerAxis stride = 1;
  PerAxis padding = 0;  ///< Ahead of each axis.
  PerAxis padding_after = kAsBefore;
  PerAxis dilation = 1;
  /// The channels of x, and the filters, are cut into this many equal runs, and each filter sees only its own.
  int64_t groups = 1;

  [[nodiscard]] constexpr int64_t after(int axis) const {
    return padding_after[axis] == kAsBefore ? padding[axis] : padding_after[axis];
  }
  /// The pixels of y along an axis: 0 if the filter is longer than x with its padding.
  [[nodiscard]] constexpr int64_t output_size(int axis, int64_t input_size, int64_t taps) const {
    const int64_t last = input_size + padding[axis] + after(axis) - 1 - ((taps - 1) * dilation[axis]);
    return last < 0 ? 0 : (last / stride[axis]) + 1;
  }
};
KUKRI_FIELDS(Convolution, stride, padding, padding_after, dilation, groups);

}  // namespace kukri
