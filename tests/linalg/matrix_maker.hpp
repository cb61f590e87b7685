// The kinds of matrices on which LAPACK tests its solvers.
#pragma once

#include <random>

#include "dense.hpp"

namespace kukri::test {

enum class Content : uint8_t {
  random,
  ill_conditioned,  ///< Its condition number is a twentieth of the inverse of the unit roundoff.
  near_underflow,
  near_overflow,
  graded,  ///< Rows and columns differ by many orders of magnitude.
  tied,    ///< For LU. Each row has one element that is not 0, and all those have one magnitude(), so nothing rounds.
};

/// The largest relative error of one rounding.
double unit_roundoff(DataType type);

/// All its elements are values of the type, and a seed always gives the same.
class MatrixMaker {
 public:
  MatrixMaker(DataType type, Content content, uint64_t seed) : type_(type), content_(content), engine_(seed) {}

  /// Their products sum without rounding, but not in the next smaller type. These two ignore the content.
  Dense whole_numbers(int rows, int cols);
  /// Between -1 and 1.
  Dense uniform(int rows, int cols);

  Dense general(int rows, int cols);
  Dense positive_definite(int n);
  Dense triangular(int n, Triangle triangle, Diagonal diagonal);

  [[nodiscard]] Dense rounded(Dense matrix) const;

 private:
  double fraction();
  /// Of modulus 1, and real if the type is.
  Number phase();
  [[nodiscard]] double condition() const { return 0.05 / unit_roundoff(type_); }
  /// A diagonal that falls from 1 to the inverse of the condition number.
  [[nodiscard]] Dense spectrum(int rows, int cols) const;
  /// Multiplies from the left by a dense unitary matrix.
  Dense rotated(Dense matrix);
  /// What the content multiplies each row by, or each column.
  std::vector<double> scales(int count);
  [[nodiscard]] Dense scaled(Dense matrix, const std::vector<double>& rows, const std::vector<double>& cols) const;
  Dense tied(int rows, int cols);

  DataType type_;
  Content content_;
  std::mt19937_64 engine_;
};

}  // namespace kukri::test
