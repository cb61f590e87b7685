// The formula in f64, one element at a time, and the verdict on a kernel's result. The GPU and the host both use it,
// so runs on the emulator test what judges a GPU. It shares no code with the kernels that it checks.
#pragma once

#include <kukri/gemm/problem.hpp>

#include "cli/harness/device_context.hpp"
#include "cli/ops/gemm/weights.hpp"

namespace kukri::cli {

/// A, or the transpose of B, with its scales.
struct Factor {
  AnyConstView elements;
  AnyConstView scales;
  int block_rows;
  int block_cols;
  WeightArray packed{};  ///< What `elements` stands for, if its format has bits.

  [[nodiscard]] KUKRI_HOST_DEVICE Number at(int64_t row, int64_t k, int64_t batch) const {
    const Number element =
        packed.format.bits != 0 ? packed.at(elements.data, k, row, batch) : element_at(elements, row, k, batch);
    if (!scales.present()) return element;
    const int scale_row = scales.rows == 1 ? 0 : static_cast<int>(row) / block_rows;
    const int scale_col = scales.cols == 1 ? 0 : static_cast<int>(k) / block_cols;
    return element * static_cast<double>(*static_cast<const float*>(scales.address(scale_row, scale_col)));
  }
};

struct Rows {
  int64_t begin;
  int64_t end;
};

/// The terms of x, which the activation gets.
struct Terms {
  Factor a;
  Factor b;
  AnyConstView c;
  AnyConstView bias;
  double alpha;
  double beta;
  const int32_t* ends;  ///< Of the groups, if there are any. A group counts as a batch that has only some of the rows.

  [[nodiscard]] int64_t batch_count() const { return b.elements.batch_count; }
  [[nodiscard]] KUKRI_HOST_DEVICE Rows rows_of(int64_t batch) const {
    if (ends == nullptr) return {0, a.elements.rows};
    return {batch == 0 ? 0 : ends[batch - 1], ends[batch]};
  }

  /// `sum` is that of the products of a row of each Factor. For integers it is exact.
  [[nodiscard]] KUKRI_HOST_DEVICE Number x_at(Number sum, int64_t row, int64_t col, int64_t batch) const {
    const Number old = beta != 0 ? element_at(c, row, col, batch) : 0;
    const Number offset = bias.present() ? element_at(bias, 0, col) : 0;
    return (alpha * sum) + (beta * old) + offset;
  }
};

inline Terms terms_of(const gemm::detail::Problem& problem) {
  const AnyConstView& b = problem.b;
  const Options& options = problem.options;
  const auto side = [](int block) { return block == 0 ? 1 : block; };
  const Scale& left = options.scale_a;
  const Scale& right = options.scale_b;
  return {{problem.a, left.values, side(left.block_rows), side(left.block_cols)},
          {b.transposed(),
           right.values.transposed(),
           side(right.block_cols),
           side(right.block_rows),
           {options.packing.format, b.rows, b.cols, b.batch_count, problem.a.type}},
          options.c,
          options.bias,
          options.alpha.real(),
          options.beta.real(),
          options.groups.sizes};
}

/// For a gated activation, the function of its left half.
KUKRI_HOST_DEVICE double activated(Activation activation, double x) {
  using enum Activation;
  if (activation == relu) return fmax(x, 0.0);
  if (activation == gelu || activation == geglu) return x * erfc(-x * M_SQRT1_2) / 2;
  if (activation == silu || activation == swiglu) return x / (1 + exp(-x));
  return x * (1 + tanh(sqrt(M_2_PI) * (x + (0.044715 * x * x * x)))) / 2;
}

/// How far a right kernel may be from the reference.
struct Tolerance {
  double slack = 0;       ///< Of x.
  double activation = 0;  ///< Of the activation's own arithmetic, relative to x.
};

struct Expected {
  Number value = 0;  ///< Not yet rounded to D's type.
  double slack = 0;
};

/// Sums over elements of D.
struct Verdict {
  unsigned long long wrong = 0;
  unsigned long long first = ~0ULL;  ///< Its copy times the elements in one copy, plus its offset.
  double squared_errors = 0;
  double squared_values = 0;
};

/// One element of D, beside what it should be.
struct Sample {
  int64_t row = 0;
  int64_t col = 0;
  int64_t batch = 0;
  Number found = 0;
  Expected expected{};
};

struct Judge {
  AnyConstView x;  ///< The reference, M x N.
  Activation activation;
  Tolerance tolerance;

  /// The element that lies `index` after the first of a packed D.
  [[nodiscard]] KUKRI_HOST_DEVICE Sample sample(const AnyConstView& d, int64_t index) const {
    const int64_t inside = index % d.batch_stride;
    const int64_t row = inside / d.row_stride % d.rows;
    const int64_t col = inside / d.col_stride % d.cols;
    const int64_t batch = index / d.batch_stride;
    return {row, col, batch, element_at(d, row, col, batch), expected_at(row, col, batch)};
  }

  /// Adds that element of this copy of D to the verdict.
  KUKRI_HOST_DEVICE void judge(const AnyConstView& d, int copy, int64_t index, Verdict& verdict) const {
    const Sample one = sample(d, index);
    const auto [value, slack] = one.expected;
    verdict.squared_errors += squared(one.found - value);
    verdict.squared_values += squared(value);
    // Rounding keeps order, so this is exact through overflow and subnormals. A NaN fails it.
    const Number low = rounded(d.type, value - Number(slack, slack));
    const Number high = rounded(d.type, value + Number(slack, slack));
    if (low.re <= one.found.re && one.found.re <= high.re && low.im <= one.found.im && one.found.im <= high.im) return;
    if (verdict.wrong++ == 0) verdict.first = (copy * d.batch_count * d.batch_stride) + index;
  }

 private:
  [[nodiscard]] KUKRI_HOST_DEVICE Expected expected_at(int64_t row, int64_t col, int64_t batch) const {
    constexpr double kSteepest = 1.13;  // Of any activation's slopes.
    const Number left = element_at(x, row, col, batch);
    if (activation == Activation::none) return {left, tolerance.slack};
    const double value = activated(activation, left.re);
    const double slack = (kSteepest * tolerance.slack) + (tolerance.activation * fabs(left.re));
    if (!is_gated(activation)) return {value, slack};
    const double right = element_at(x, row, col + (x.cols / 2), batch).re;
    return {value * right, (slack * (fabs(right) + tolerance.slack)) + (fabs(value) * tolerance.slack)};
  }
};

struct Comparison {
  Verdict verdict;
  Sample first;  ///< Of the wrong elements.
};

/// The errors of some elements of a plain product in f64 or c128, against sums of twice that precision. Each sample is
/// the square of its error, and as its imaginary part that of its value.
struct PreciseErrors {
  static constexpr int kSamples = 4096;

  Terms terms;
  AnyConstView d;

  /// A sum, and what rounding has taken from it.
  struct Compensated {
    double sum = 0;
    double lost = 0;

    KUKRI_HOST_DEVICE void add(double x, double y) {
      const double product = fma(x, y, 0.0);
      const double next = sum + product;
      const double part = next - sum;
      lost += fma(x, y, -product) + ((sum - (next - part)) + (product - part));
      sum = next;
    }
  };

  KUKRI_HOST_DEVICE void fill(const AnyView& samples, int64_t index) const {
    const int64_t element = (index * 2654435761) % (d.rows * d.cols * d.batch_count);  // A prime scatters them.
    const int64_t row = element % d.rows;
    const int64_t col = element / d.rows % d.cols;
    const int64_t batch = element / d.rows / d.cols;
    Compensated re;
    Compensated im;
    for (int64_t k = 0; k < terms.a.elements.cols; ++k) {
      const Number x = element_at(terms.a.elements, row, k, batch);
      const Number y = element_at(terms.b.elements, col, k, batch);
      re.add(x.re, y.re);
      re.add(-x.im, y.im);
      im.add(x.re, y.im);
      im.add(x.im, y.re);
    }
    const Number sum(re.sum, im.sum);
    static_cast<Number*>(samples.data)[index] = {
        squared(element_at(d, row, col, batch) - sum - Number(re.lost, im.lost)), squared(sum)};
  }
};

// On a GPU these enqueue kernels, and on the emulator they loop on the host. Each throws if its launch fails.

void fill(const RotatingBuffer& buffer, const Distribution& values, uint64_t seed, const DeviceContext& device);
/// After the bytes have been filled.
void fill(const RotatingBuffer& weights, const RandomScales& scales, const DeviceContext& device);
void fill(const RotatingBuffer& samples, const PreciseErrors& errors, const DeviceContext& device);
/// `x` holds f64, or c128 for complex terms.
void multiply_in_f64(const Terms& terms, const AnyView& x, const DeviceContext& device);
/// Adds every element of every copy to `comparison`, which is in the device's memory.
void compare(const RotatingBuffer& d, const Judge& judge, Comparison* comparison, const DeviceContext& device);

/// The second kernel of a baseline that cannot fuse the activation, at the speed of memory. `d` is a packed batch of
/// f16, bf16 or f32. `x` is the same, or twice as wide for a gate, and may be `d` itself if it is not.
cudaError_t activate(const void* x, const AnyView& d, Order order, Activation activation, cudaStream_t stream);

}  // namespace kukri::cli
