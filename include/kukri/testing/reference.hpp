// What a GEMM should give, worked out on the host in double precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <kukri/testing/formula.hpp>
#include <kukri/testing/matrix.hpp>

namespace kukri::testing {

/// Every element of a matrix, batch by batch and row by row.
using Reference = std::vector<Expected>;

/// All that a call writes.
struct Outputs {
  Reference d;
  Reference pre_activation;
  Expected amax;  ///< If it starts at 0. A NaN among the results makes it NaN.
};

namespace detail {

/// An extent of 1 stands for every row, column or batch.
inline Number broadcast(const Matrix& input, int64_t row, int64_t col, int64_t batch) {
  const MatrixLayout& layout = input.layout();
  return input.get_complex(layout.rows == 1 ? 0 : row, layout.cols == 1 ? 0 : col, layout.batch_count == 1 ? 0 : batch);
}

/// Four independent sums let the compiler use vector instructions without reordering anything.
inline double dot(const double* a, const double* b, int64_t depth) {
  double sums[4] = {};
  int64_t k = 0;
  for (; k + 4 <= depth; k += 4) {
    sums[0] += a[k] * b[k];
    sums[1] += a[k + 1] * b[k + 1];
    sums[2] += a[k + 2] * b[k + 2];
    sums[3] += a[k + 3] * b[k + 3];
  }
  for (; k < depth; ++k) sums[0] += a[k] * b[k];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// The first `depth` scaled elements of each row of A, or of each column of B, side by side.
class Lines {
 public:
  Lines(const Matrix& matrix, const Factors& scale, int64_t batch, Order order, int64_t depth) : depth_(depth) {
    const bool by_row = order == Order::row_major;
    for (int64_t line = 0; line < (by_row ? matrix.layout().rows : matrix.layout().cols); ++line) {
      double squares = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t row = by_row ? line : k;
        const int64_t col = by_row ? k : line;
        const Number element = broadcast(matrix, row, col, batch) * factor(scale, row, col, batch);
        real_.push_back(element.real());
        if (is_complex(matrix.layout().type)) imag_.push_back(element.imag());
        squares += std::norm(element);
      }
      norms_.push_back(std::sqrt(squares));
    }
  }

  [[nodiscard]] double norm(int64_t line) const { return norms_[line]; }

  [[nodiscard]] Number times(int64_t line, const Lines& other, int64_t other_line) const {
    const auto sum = [&](const std::vector<double>& x, const std::vector<double>& y) {
      return x.empty() || y.empty() ? 0 : dot(&x[line * depth_], &y[other_line * depth_], depth_);
    };
    return {sum(real_, other.real_) - sum(imag_, other.imag_), sum(real_, other.imag_) + sum(imag_, other.real_)};
  }

 private:
  static double factor(const Factors& scale, int64_t row, int64_t col, int64_t batch) {
    if (scale.values == nullptr) return 1;
    return broadcast(*scale.values, row / std::max(scale.block_rows, 1), col / std::max(scale.block_cols, 1), batch)
        .real();
  }

  int64_t depth_;
  std::vector<double> real_;
  std::vector<double> imag_;
  std::vector<double> norms_;
};

inline void require_extents(const char* name, const Matrix* input, int64_t rows, int64_t cols, int64_t batches) {
  if (input == nullptr || input->layout().rows != rows || input->layout().cols != cols ||
      (input->layout().batch_count != 1 && input->layout().batch_count != batches)) {
    require(Status::error(StatusCode::invalid_argument, "the reference needs %s to be %ld x %ld, in 1 or %ld batches",
                          name, rows, cols, batches));
  }
}

/// Real factors are multiplied as such, or an infinity would give a NaN for the imaginary part.
inline Number times(Number x, Number y) { return x.imag() == 0 && y.imag() == 0 ? Number(x.real() * y.real()) : x * y; }

/// x, for the sum of products at this place and a bound on the sum of their magnitudes.
inline Expected with_addends(const Formula& formula, const Losses& losses, Number sum, double bound, int64_t row,
                             int64_t col, int64_t batch) {
  const Number added = formula.beta == 0.0 ? 0 : times(formula.beta, broadcast(*formula.c, row, col, batch));
  const Number bias = formula.bias == nullptr ? 0 : broadcast(*formula.bias, row, col, batch);
  const Number x = times(formula.alpha, sum) + added + bias;
  // No term passes through more than six roundings: of a coefficient, of three products and of two additions.
  const double products = std::abs(formula.alpha) * (formula.exact_sums ? std::abs(sum) : bound);
  return {x.real(), (losses.sum * products) + (6 * losses.step * (products + std::abs(added) + std::abs(bias))),
          x.imag()};
}

inline Reference pre_activation(const Matrix& a, const Matrix& b, const MatrixLayout& d, const Formula& formula,
                                const Losses& losses) {
  constexpr int64_t kPanel = 32;  // Columns of B that stay in the cache while the rows of A go by.
  const int64_t cols = b.layout().cols;
  const int64_t depth = formula.alpha == 0.0 ? 0 : a.layout().cols;
  Reference x(static_cast<size_t>(d.batch_count * d.rows * cols));
  for (int64_t batch = 0; batch < d.batch_count; ++batch) {
    const Lines left(a, formula.scale_a, batch, Order::row_major, depth);
    const Lines right(b, formula.scale_b, batch, Order::column_major, depth);
    for (int64_t panel = 0; panel < cols; panel += kPanel) {
      for (int64_t row = 0; row < d.rows; ++row) {
        for (int64_t col = panel; col < std::min(panel + kPanel, cols); ++col) {
          // By the Cauchy-Schwarz inequality, no partial sum exceeds the product of the norms.
          x[(((batch * d.rows) + row) * cols) + col] = with_addends(formula, losses, left.times(row, right, col),
                                                                    left.norm(row) * right.norm(col), row, col, batch);
        }
      }
    }
  }
  return x;
}

/// Takes an activated value through the rest of the formula, and raises `amax`.
inline Expected result_of(const Formula& formula, const Losses& losses, Expected y, int64_t row, int64_t col,
                          int64_t batch, Expected& amax) {
  y.value = std::clamp(y.value, formula.clamp.low, formula.clamp.high);
  if (formula.clamp.limits()) y.slack += losses.step * std::abs(y.value);
  y = finished(formula, y, row, col, batch, losses.step);
  if (std::isnan(y.value) || std::abs(y.value) > amax.value) amax.value = std::abs(y.value);
  amax.slack = std::max(amax.slack, y.slack);
  if (formula.scale_d == 1.0) return y;
  return product_of(y, {formula.scale_d.real(), 0, formula.scale_d.imag()}, 2 * losses.step);
}

}  // namespace detail

/// Reads the host's copies of the inputs, and only the layout of D. Where C is D itself, call it before comparing.
inline Outputs reference_outputs(const Matrix& a, const Matrix& b, const Matrix& d, const Formula& formula = {}) {
  const MatrixLayout& layout = d.layout();
  const bool gated = is_gated(formula.activation);
  const int64_t width = gated ? 2 * layout.cols : layout.cols;
  detail::require_extents("A", &a, layout.rows, a.layout().cols, layout.batch_count);
  detail::require_extents("B", &b, a.layout().cols, width, layout.batch_count);
  if (formula.beta != 0.0) detail::require_extents("C", formula.c, layout.rows, width, layout.batch_count);
  const detail::Losses losses = detail::losses_of(formula, a.layout().type, layout.type, a.layout().cols);

  Outputs outputs{{}, detail::pre_activation(a, b, layout, formula, losses), {}};
  for (int64_t line = 0; line < layout.batch_count * layout.rows; ++line) {
    for (int64_t col = 0; col < layout.cols; ++col) {
      const Expected* const x = &outputs.pre_activation[(line * width) + col];
      Expected y = detail::activated(formula.activation, *x, losses.step);
      if (gated) y = detail::product_of(y, x[layout.cols], losses.step);
      outputs.d.push_back(
          detail::result_of(formula, losses, y, line % layout.rows, col, line / layout.rows, outputs.amax));
    }
  }
  return outputs;
}

/// D alone.
inline Reference reference_product(const Matrix& a, const Matrix& b, const Matrix& d, const Formula& formula = {}) {
  return reference_outputs(a, b, d, formula).d;
}

}  // namespace kukri::testing
