// What a pass of a convolution should give, worked out on the host in double precision.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include <kukri/host/convolution.hpp>
#include <kukri/testing/reference.hpp>
#include <kukri/testing/tensor.hpp>

namespace kukri::testing {

namespace detail {

/// In the order of GuardedTensor::for_each().
inline std::vector<double> elements_of(const GuardedTensor& tensor) {
  std::vector<double> elements;
  tensor.for_each(
      [&](int64_t image, int64_t pixel, int64_t channel) { elements.push_back(tensor.get(image, pixel, channel)); });
  return elements;
}

/// The pixel of x that a tap meets for a pixel of y, or -1 if it meets the padding.
inline int64_t pixel_met(const TensorGeometry& x, const TensorGeometry& w, const TensorGeometry& y,
                         const Convolution& convolution, int64_t pixel, int64_t tap) {
  int64_t met = 0;
  int64_t inner = 1;
  for (int axis = x.dimensions - 1; axis >= 0; --axis) {
    const int64_t at = (pixel % y.size[axis] * convolution.stride[axis]) - convolution.padding[axis] +
                       (tap % w.size[axis] * convolution.dilation[axis]);
    if (at < 0 || at >= x.size[axis]) return -1;
    met += at * inner;
    inner *= x.size[axis];
    pixel /= y.size[axis];
    tap /= w.size[axis];
  }
  return met;
}

/// A convolution ties together triples of one element each of x, w and y, and every pass adds the product of two of
/// a triple to the third. This calls `visit(in_x, in_w, in_y)` for each, with their places in elements_of().
template <class Visit>
void for_each_triple(const TensorGeometry& x, const TensorGeometry& w, const TensorGeometry& y,
                     const Convolution& convolution, Visit visit) {
  const int64_t channels = w.channels;
  for (int64_t pixel = 0; pixel < y.pixels(); ++pixel) {
    for (int64_t tap = 0; tap < w.pixels(); ++tap) {
      const int64_t met = pixel_met(x, w, y, convolution, pixel, tap);
      for (int64_t image = 0; met >= 0 && image < x.count; ++image) {
        for (int64_t filter = 0; filter < w.count; ++filter) {
          const int64_t group = filter / (w.count / convolution.groups);
          const int64_t in_x = (((image * x.pixels()) + met) * x.channels) + (group * channels);
          const int64_t in_w = ((filter * w.pixels()) + tap) * channels;
          const int64_t in_y = (((image * y.pixels()) + pixel) * y.channels) + filter;
          for (int64_t channel = 0; channel < channels; ++channel) visit(in_x + channel, in_w + channel, in_y);
        }
      }
    }
  }
}

struct ProductSum {
  double sum = 0;
  double magnitudes = 0;
};

/// Adds to `d`, which is in the order of elements_of().
inline void add_products(Pass pass, const std::array<TensorGeometry, 3>& xwy, const Convolution& convolution,
                         const double* a, const double* b, ProductSum* d) {
  const auto add = [](ProductSum& to, double product) {
    to.sum += product;
    to.magnitudes += std::abs(product);
  };
  const auto each = [&](auto visit) { for_each_triple(xwy[0], xwy[1], xwy[2], convolution, visit); };
  if (pass == Pass::forward) each([&](int64_t x, int64_t w, int64_t y) { add(d[y], a[x] * b[w]); });
  if (pass == Pass::data_gradient) each([&](int64_t x, int64_t w, int64_t y) { add(d[x], a[y] * b[w]); });
  if (pass == Pass::weight_gradient) each([&](int64_t x, int64_t w, int64_t y) { add(d[w], a[x] * b[y]); });
}

/// The geometries of x, w and y, which must fit together.
inline std::array<TensorGeometry, 3> roles_of(Pass pass, const TensorGeometry& a, const TensorGeometry& b,
                                              const TensorGeometry& d, const Convolution& convolution) {
  std::array xwy{a, b, d};
  if (pass == Pass::data_gradient) xwy = {d, b, a};
  if (pass == Pass::weight_gradient) xwy = {a, d, b};
  const auto& [x, w, y] = xwy;
  bool fit = convolution.groups > 0 && w.count % convolution.groups == 0 && x.count == y.count &&
             x.channels == convolution.groups * w.channels && y.channels == w.count && w.dimensions == x.dimensions &&
             y.dimensions == x.dimensions;
  for (int axis = 0; fit && axis < x.dimensions; ++axis) {
    fit = convolution.stride[axis] > 0 && y.size[axis] == convolution.output_size(axis, x.size[axis], w.size[axis]);
  }
  if (!fit) throw std::invalid_argument("the reference needs extents of x, w and y that fit the convolution");
  return xwy;
}

inline double factor_at(const Factors& scale, int64_t row, int64_t col) {
  return scale.values == nullptr ? 1 : broadcast(*scale.values, row, col, 0).real();
}

}  // namespace detail

/// Reads the host's copies of a and b, and only the type and extents of d. The terms of the formula see d as the
/// matrix that Pass describes. Outputs::pre_activation is that matrix, and
/// Outputs::d is in the order of GuardedTensor::for_each().
///
/// A tap that meets the padding adds nothing, whereas a kernel may multiply by the zero there. They differ if the
/// other factor is not finite.
inline Outputs reference_convolution(Pass pass, const GuardedTensor& a, const GuardedTensor& b, const GuardedTensor& d,
                                     const Convolution& convolution = {}, const Formula& formula = {}) {
  const TensorGeometry& shape = d.geometry();
  const auto xwy = detail::roles_of(pass, a.geometry(), b.geometry(), shape, convolution);
  const bool filters = pass == Pass::weight_gradient;
  const int64_t rows = shape.pixels() * (filters ? shape.channels : shape.count);
  const int64_t cols = filters ? shape.count : shape.channels;
  const auto place = [&](int64_t row, int64_t col) { return filters ? (col * rows) + row : (row * cols) + col; };
  if (formula.beta != 0.0) detail::require_extents("C", formula.c, rows, cols, 1);

  std::vector<detail::ProductSum> sums(rows * cols);
  if (formula.alpha != 0.0) {
    detail::add_products(pass, xwy, convolution, detail::elements_of(a).data(), detail::elements_of(b).data(),
                         sums.data());
  }
  const int64_t depth = filters ? b.geometry().count * b.geometry().pixels()
                                : b.geometry().pixels() * (a.geometry().channels / convolution.groups);
  const detail::Losses losses = detail::losses_of(formula, a.type(), d.type(), depth);

  Outputs outputs{Reference(sums.size()), {}, {}};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = 0; col < cols; ++col) {
      const auto [sum, magnitudes] = sums[place(row, col)];
      const double scale = formula.alpha == 0.0 ? 1
                                                : detail::factor_at(formula.scale_a, row, col) *
                                                      detail::factor_at(formula.scale_b, row, col);
      const Expected x = detail::with_addends(formula, losses, scale * sum, std::abs(scale) * magnitudes, row, col, 0);
      outputs.pre_activation.push_back(x);
      outputs.d[place(row, col)] = detail::result_of(
          formula, losses, detail::activated(formula.activation, x, losses.step), row, col, 0, outputs.amax);
    }
  }
  return outputs;
}

}  // namespace kukri::testing
