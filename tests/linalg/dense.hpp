// Matrices on the host, and the textbook arithmetic against which the routines are checked.
#pragma once

#include <vector>

#include <kukri/host/routine.hpp>
#include <kukri/testing/element.hpp>

namespace kukri::test {

using testing::Number;

/// A matrix of any element type, held as complex doubles.
class Dense {
 public:
  Dense(int rows, int cols, Number value = 0) : rows_(rows), cols_(cols), values_(size_t{1} * rows * cols, value) {}
  /// Element (row, col) is `value(row, col)`, which is called column by column.
  template <class Function>
  static Dense of(int rows, int cols, Function value) {
    Dense made(rows, cols);
    made.for_each([&](int row, int col) { made(row, col) = value(row, col); });
    return made;
  }

  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int cols() const { return cols_; }
  Number& operator()(int row, int col) { return values_[row + (size_t{1} * col * rows_)]; }
  const Number& operator()(int row, int col) const { return values_[row + (size_t{1} * col * rows_)]; }
  template <class Visit>
  void for_each(Visit visit) const {
    for (int col = 0; col < cols_; ++col) {
      for (int row = 0; row < rows_; ++row) visit(row, col);
    }
  }

  /// With `conjugate`, it is the adjoint.
  [[nodiscard]] Dense transposed(bool conjugate = false) const;
  /// With zeros in place of the other half.
  [[nodiscard]] Dense half(Triangle triangle, Diagonal diagonal = Diagonal::stored) const;
  /// The symmetric or Hermitian matrix that has this half.
  [[nodiscard]] Dense mirrored(Triangle triangle, bool hermitian) const;
  /// The largest sum of magnitudes in a column, or NaN.
  [[nodiscard]] double norm() const;
  [[nodiscard]] double column_norm(int col) const;
  void swap_rows(int first, int second);

 private:
  int rows_;
  int cols_;
  std::vector<Number> values_;
};

/// Zeros in `b` are skipped, which makes a triangular or an identity factor cheap.
Dense operator*(const Dense& a, const Dense& b);
/// A factor of 0 gives zeros, whatever the matrix holds.
Dense operator*(Number factor, const Dense& a);
Dense operator+(const Dense& a, const Dense& b);
Dense operator-(const Dense& a, const Dense& b);

/// What BLAS picks pivots by.
inline double magnitude(Number value) { return std::abs(value.real()) + std::abs(value.imag()); }

inline bool lies_in(Triangle triangle, int row, int col) {
  return triangle == Triangle::lower ? row >= col : row <= col;
}

/// Gaussian elimination with LAPACK's conventions. It returns `info`.
int eliminate(Dense a, std::vector<int32_t>& pivots);

}  // namespace kukri::test
