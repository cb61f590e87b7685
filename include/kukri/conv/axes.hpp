// From a convolution's stride, padding and dilation to the axes of its Im2col.
#pragma once

#include <numeric>

#include <kukri/conv/im2col.hpp>
#include <kukri/conv/problem.hpp>
#include <kukri/host/status.hpp>

namespace kukri::conv::detail {

/// One spatial axis of a checked problem that sums something.
struct Window {
  /// So that the square of a number of phases fits an int.
  static constexpr int64_t kMaxPhases = 1 << 15;

  int64_t input;  ///< Pixels of x, and of y.
  int64_t output;
  int64_t taps;
  int64_t stride;
  int64_t padding;
  int64_t dilation;

  /// `index` is 0 for W, 1 for H and 2 for D.
  Window(const Problem& problem, int index) {
    const int axis = problem.a.dimensions - 1 - index;
    const Convolution& convolution = problem.convolution;
    input = problem.x().size[axis];
    output = problem.y().size[axis];
    taps = problem.w().size[axis];
    padding = convolution.padding[axis];
    // What is never stepped over may be huge.
    stride = output > 1 ? convolution.stride[axis] : 1;
    dilation = taps > 1 ? convolution.dilation[axis] : 1;
  }

  /// Of x, with a base for each pixel of y.
  [[nodiscard]] Im2colAxis of_input() const {
    return {.extent = static_cast<int>(input),
            .bases = Divisor(static_cast<int>(output)),
            .lower = static_cast<int>(-padding),
            .step = static_cast<int>(stride),
            .taps = Divisor(static_cast<int>(taps)),
            .slope = static_cast<int>(dilation),
            .offset_step = static_cast<int>(dilation),
            .size = static_cast<int>(output)};
  }

  /// Whether of_output() can describe it.
  [[nodiscard]] bool has_few_phases() const {
    return stride <= kMaxPhases && ((taps - 1) * dilation) + (2 * (stride - 1)) <= kMaxExtent;
  }

  /// Of dy. Pixel `i * stride + r` of dx, where r is below the stride, meets those taps t for which `r + padding - t *
  /// dilation` is a multiple of the stride, each at pixel `i + ceil((padding - t * dilation) / stride)` of dy.
  [[nodiscard]] Im2colAxis of_output() const {
    const int64_t least = padding - ((taps - 1) * dilation);
    const int64_t lower = least > 0 ? ceil_div(least, stride) : -(-least / stride);
    const int64_t common = std::gcd(stride, dilation);
    return {.extent = static_cast<int>(output),
            .bases = Divisor(static_cast<int>(ceil_div(input, stride))),
            .lower = static_cast<int>(lower),
            .taps = Divisor(static_cast<int>(taps)),
            .first = static_cast<int>(padding - (lower * stride) + stride - 1),
            .slope = static_cast<int>(-dilation),
            .offset_step = static_cast<int>(-dilation / common),
            .phases = Divisor(static_cast<int>(stride)),
            .tap_step = Divisor(static_cast<int>(stride / common)),
            .size = static_cast<int>(input),
            .start = static_cast<int>(round_up(padding, stride) - padding),
            .turn = static_cast<int>(dilation % stride)};
  }
};

/// The axis H, for kernels that know only two dimensions. In one, each image passes for a line.
inline Im2colAxis lines_of(const Im2col& im2col) {
  if (im2col.dimensions > 1) return im2col.axes[1];
  return {.extent = im2col.images, .bases = Divisor(im2col.images), .offset_step = 1, .size = im2col.images};
}

/// How many taps along that axis to take at a time. They share their lines if those are neighbours.
inline int taps_at_once(const Im2colAxis& down) {
  const int count = down.taps_in(0);
  return std::abs(down.offset_step) == 1 && down.step <= 2 ? ceil_div(count, ceil_div(count, 7)) : 1;
}

/// Whether some phase then has fewer at the end.
inline bool lacks_taps(const Im2colAxis& down, int at_once) {
  return at_once > 1 && (down.taps_in(0) % at_once != 0 || down.taps.value() % down.tap_step.value() != 0);
}

/// The upper corner of TMA's im2col mode.
inline int64_t upper_of(const Im2colAxis& axis) {
  return axis.lower + (int64_t{axis.bases.value() - 1} * axis.step) - (axis.extent - 1);
}

/// Whether TMA's im2col mode can express it.
inline Status check_im2col(const Im2col& im2col) {
  const int limit = 1 << (arch::im2col_bits(im2col.dimensions) - 1);
  for (const Im2colAxis& axis : im2col.axes) {
    const int64_t upper = upper_of(axis);
    const int span = greater(axis.offset(0), axis.offset(axis.taps.value() - 1));
    if (axis.step <= 8 && lesser<int64_t>(axis.lower, upper) >= -limit && greater<int64_t>(axis.lower, upper) < limit &&
        span < 2 * limit) {
      continue;
    }
    return Status::error(
        StatusCode::unsupported,
        "an axis has a stride of %d, taps that span %d pixels, and a first tap that reaches %d and %ld "
        "past its ends: Backend::hopper takes up to 8, %d and %d, and Backend::ampere any",
        axis.step, span + 1, -axis.lower, upper, 2 * limit, limit - 1);
  }
  return {};
}

}  // namespace kukri::conv::detail
