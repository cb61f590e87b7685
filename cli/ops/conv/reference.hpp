// A convolution in f64, one element at a time, on the GPU and the host alike. It shares no code with the kernels that
// it checks.
#pragma once

#include <kukri/conv/problem.hpp>

#include "cli/harness/device_context.hpp"
#include "cli/harness/elements.hpp"

namespace kukri::cli {

/// The terms of what the activation gets. The tensors have three spatial dimensions, and are packed.
struct ConvTerms {
  Pass pass;
  AnyConstTensor x;  ///< Of the one that is the output, only the geometry counts.
  AnyConstTensor w;
  AnyConstTensor y;
  TensorGeometry d;
  Convolution convolution;
  AnyConstView bias;

  explicit ConvTerms(const conv::detail::Problem& problem)
      : pass(problem.pass),
        x(problem.x()),
        w(problem.w()),
        y(problem.y()),
        d(problem.d),
        convolution(problem.convolution),
        bias(problem.options.bias) {}

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t elements() const { return d.count * d.count_stride; }
  /// How many shares a sum can be cut into: a weight gradient's by images, and the others not at all.
  [[nodiscard]] int64_t most_shares() const { return pass == Pass::weight_gradient ? x.count : 1; }

  /// One share of the element that lies `index` after d's first.
  [[nodiscard]] KUKRI_HOST_DEVICE double share_of(int64_t index, int64_t share, int64_t shares) const {
    const int64_t outer = index / d.count_stride;
    const int64_t channel = index / d.channel_stride % d.channels;
    const PerAxis at(index / d.stride[0] % d.size[0], index / d.stride[1] % d.size[1], index / d.stride[2] % d.size[2]);
    const bool of_filters = pass == Pass::weight_gradient;
    double sum = bias.present() && share == 0 ? element_at(bias, 0, of_filters ? outer : channel).re : 0;
    if (!of_filters) return sum + over_taps(outer, channel, at);
    for (int64_t image = share; image < x.count; image += shares) sum += over_pixels(image, outer, channel, at);
    return sum;
  }

 private:
  static KUKRI_HOST_DEVICE double value(const AnyConstTensor& tensor, int64_t offset) {
    if (tensor.type == DataType::f32) return static_cast<const float*>(tensor.data)[offset];
    if (tensor.type == DataType::f16) return __half2float(static_cast<const half_t*>(tensor.data)[offset]);
    return __bfloat162float(static_cast<const bfloat16_t*>(tensor.data)[offset]);
  }

  /// The pixel of x that a tap joins to this one of y. It is negative if that is padding.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t source(int axis, int64_t pixel, int64_t tap) const {
    const int64_t found =
        (pixel * convolution.stride[axis]) - convolution.padding[axis] + (tap * convolution.dilation[axis]);
    return found < x.size[axis] ? found : -1;
  }

  /// The pixel of y that a tap joins to this one of x. It is negative if there is none.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t destination(int axis, int64_t pixel, int64_t tap) const {
    const int64_t step = convolution.stride[axis];
    const int64_t steps = pixel + convolution.padding[axis] - (tap * convolution.dilation[axis]);
    return steps % step == 0 && steps / step < y.size[axis] ? steps / step : -1;
  }

  /// An element of y, or of the gradient of x.
  [[nodiscard]] KUKRI_HOST_DEVICE double over_taps(int64_t image, int64_t channel, const PerAxis& at) const {
    const bool forward = pass == Pass::forward;
    const AnyConstTensor& input = forward ? x : y;
    const int64_t depth = input.channels / convolution.groups;
    const int64_t first = channel / (d.channels / convolution.groups) * depth;  // Of the input's channels.
    const int64_t step = forward ? w.channel_stride : w.count_stride;
    double sum = 0;
    for (int64_t number = 0; number < w.pixels(); ++number) {
      const PerAxis tap(number / w.size[2] / w.size[1], number / w.size[2] % w.size[1], number % w.size[2]);
      const auto along = [&](int axis) {
        return forward ? source(axis, at[axis], tap[axis]) : destination(axis, at[axis], tap[axis]);
      };
      const PerAxis pixel(along(0), along(1), along(2));
      if (pixel[0] < 0 || pixel[1] < 0 || pixel[2] < 0) continue;
      const int64_t left = input.offset(image, first, pixel);
      const int64_t right = forward ? w.offset(channel, 0, tap) : w.offset(first, channel % w.channels, tap);
      for (int64_t k = 0; k < depth; ++k) {
        sum += value(input, left + (k * input.channel_stride)) * value(w, right + (k * step));
      }
    }
    return sum;
  }

  /// What one image adds to an element of the gradient of w.
  [[nodiscard]] KUKRI_HOST_DEVICE double over_pixels(int64_t image, int64_t filter, int64_t channel,
                                                     const PerAxis& tap) const {
    const int64_t channel_of_x = (filter / (w.count / convolution.groups) * w.channels) + channel;
    double sum = 0;
    for (int64_t plane = 0; plane < y.size[0]; ++plane) {
      for (int64_t row = 0; row < y.size[1]; ++row) {
        const PerAxis line(source(0, plane, tap[0]), source(1, row, tap[1]), 0);
        if (line[0] < 0 || line[1] < 0) continue;
        const int64_t left = x.offset(image, channel_of_x, line);
        const int64_t right = y.offset(image, filter, {plane, row, 0});
        for (int64_t col = 0; col < y.size[2]; ++col) {
          const int64_t from = source(2, col, tap[2]);
          if (from >= 0) sum += value(x, left + (from * x.stride[2])) * value(y, right + (col * y.stride[2]));
        }
      }
    }
    return sum;
  }
};

/// `x` is laid out as d. On a GPU it enqueues a kernel, and on the emulator it loops on the host.
void convolve_in_f64(const ConvTerms& terms, double* x, const DeviceContext& device);

}  // namespace kukri::cli
