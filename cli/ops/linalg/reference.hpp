// The inputs of a routine, and the products with vectors that check it, on the host and the GPU alike.
#pragma once

#include <kukri/host/routine.hpp>

#include "cli/harness/device_context.hpp"
#include "cli/harness/elements.hpp"

namespace kukri::cli {

/// A random batch of packed matrices. An element's value does not depend on the order that they are stored in.
struct RandomMatrix {
  Distribution values;
  Distribution diagonal;
  uint64_t seed = 0;

  /// Sets the element that lies `index` after the view's first.
  KUKRI_HOST_DEVICE void fill(const AnyView& view, int64_t index) const {
    const int64_t within = index % view.batch_stride;
    const bool by_rows = view.col_stride == 1;
    const int64_t row = by_rows ? within / view.cols : within % view.rows;
    const int64_t col = by_rows ? within % view.cols : within / view.rows;
    const Number value = (row == col ? diagonal : values).draw(seed, index - within + (row * view.cols) + col);
    write_element(view.type, static_cast<char*>(view.data) + (index * size_of(view.type)), value);
  }
};

/// An element of a vector, and the sum of the squares of all the products that went into it. Rounding errors are in
/// proportion to the root of that.
struct Probe {
  Number value = 0;
  double squares = 0;
};

/// What a stored triangle stands for. A strict one has no diagonal.
enum class Form : uint8_t { general, triangular, unit_triangular, strict, symmetric, hermitian };

/// A batch of matrices as a routine understands them.
struct Operator {
  AnyConstView stored;
  Form form = Form::general;
  Triangle triangle = Triangle::lower;

  [[nodiscard]] Operator transposed() const { return {stored.transposed(), form, kukri::transposed(triangle)}; }
  [[nodiscard]] Operator adjoint() const { return Operator{stored.conjugated(), form, triangle}.transposed(); }

  [[nodiscard]] KUKRI_HOST_DEVICE Number at(int64_t row, int64_t col, int64_t batch) const {
    if (row == col && form == Form::unit_triangular) return 1;
    if (row == col && form == Form::strict) return 0;
    const bool mirrored = form != Form::general && (triangle == Triangle::lower ? row < col : row > col);
    if (mirrored && form != Form::symmetric && form != Form::hermitian) return 0;
    const Number value = element_at(stored, mirrored ? col : row, mirrored ? row : col, batch);
    return stored.conjugate != (mirrored && form == Form::hermitian) ? conjugate(value) : value;
  }

  /// The rows of all the batches.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t lines() const { return stored.rows * stored.batch_count; }

  /// One of those times its batch's vector in `x`, over every `step`-th column from `first` on.
  [[nodiscard]] KUKRI_HOST_DEVICE Probe times(const Probe* x, int64_t line, int first, int step) const {
    const int64_t batch = line / stored.rows;
    const int64_t row = line % stored.rows;
    Probe sum;
    for (int64_t col = first; col < stored.cols; col += step) {
      const Number element = at(row, col, batch);
      const Probe factor = x[(batch * stored.cols) + col];
      sum = {sum.value + (element * factor.value), sum.squares + (squared(element) * factor.squares)};
    }
    return sum;
  }
};

// On a GPU these enqueue kernels, and on the emulator they loop on the host.

void fill(const RotatingBuffer& buffer, const RandomMatrix& matrix, const DeviceContext& device);
/// `x` and `y` hold a vector for each batch. The same operands give the same bits.
void multiply_in_f64(const Operator& matrix, const Probe* x, Probe* y, const DeviceContext& device);

}  // namespace kukri::cli
