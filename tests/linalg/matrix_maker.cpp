#include "matrix_maker.hpp"

#include <numbers>
#include <tuple>

namespace kukri::test {
namespace {

bool is_double(DataType type) { return testing::detail::part_type(type) == DataType::f64; }

}  // namespace

double unit_roundoff(DataType type) { return is_double(type) ? 0x1p-53 : 0x1p-24; }

double MatrixMaker::fraction() { return (static_cast<double>(engine_() >> 11) * 0x1p-52) - 1; }

Number MatrixMaker::phase() {
  return is_complex(type_) ? std::polar(1., std::numbers::pi * fraction()) : std::copysign(1, fraction());
}

Dense MatrixMaker::rounded(Dense matrix) const {
  if (is_double(type_)) return matrix;
  matrix.for_each([&](int row, int col) {
    Number& value = matrix(row, col);
    value = {testing::detail::rounded(type_, value.real()), testing::detail::rounded(type_, value.imag())};
  });
  return matrix;
}

Dense MatrixMaker::whole_numbers(int rows, int cols) {
  const double limit = is_double(type_) ? 20000 : size_of(type_) == 2 ? 2 : 30;
  const auto part = [&] { return std::rint(limit * fraction()); };
  return Dense::of(rows, cols, [&](int, int) { return Number{part(), is_complex(type_) ? part() : 0}; });
}

Dense MatrixMaker::uniform(int rows, int cols) {
  return rounded(
      Dense::of(rows, cols, [&](int, int) { return Number{fraction(), is_complex(type_) ? fraction() : 0}; }));
}

Dense MatrixMaker::spectrum(int rows, int cols) const {
  const double steps = std::max(std::min(rows, cols) - 1, 1);
  return Dense::of(rows, cols, [&](int row, int col) { return row == col ? std::pow(condition(), -row / steps) : 0; });
}

Dense MatrixMaker::rotated(Dense matrix) {
  const int rows = matrix.rows();
  for (int distance = 1; distance < rows; distance *= 2) {
    for (int row = 0; row < rows; ++row) {
      const double angle = std::numbers::pi * fraction();
      const double cosine = std::cos(angle);
      const Number sine = std::sin(angle) * phase();
      for (int col = 0; col < matrix.cols(); ++col) {
        Number& x = matrix(row, col);
        Number& y = matrix((row + distance) % rows, col);
        std::tie(x, y) = std::pair((cosine * x) + (sine * y), (cosine * y) - (std::conj(sine) * x));
      }
    }
  }
  return matrix;
}

std::vector<double> MatrixMaker::scales(int count) {
  // The square of the extreme is within a few powers of 2 of LAPACK's choice.
  const int extreme = is_double(type_) ? 485 : 51;
  std::vector<double> all(count, 1);
  for (double& scale : all) {
    if (content_ == Content::near_underflow) scale = std::exp2(-extreme);
    if (content_ == Content::near_overflow) scale = std::exp2(extreme);
    if (content_ == Content::graded) scale = std::exp2(extreme * fraction() / 3);
  }
  return all;
}

Dense MatrixMaker::scaled(Dense matrix, const std::vector<double>& rows, const std::vector<double>& cols) const {
  matrix.for_each([&](int row, int col) { matrix(row, col) *= rows[row] * cols[col]; });
  return rounded(std::move(matrix));
}

Dense MatrixMaker::tied(int rows, int cols) {
  // By their moduli, the complex ones would not tie.
  constexpr Number kValues[] = {2, -2, {0, 2}, {1, 1}, {-1, 1}, {1, -1}};
  Dense matrix(rows, cols);
  for (int row = 0; row < rows; ++row) {
    const auto col = static_cast<int>(engine_() % cols);
    matrix(row, col) = kValues[engine_() % (is_complex(type_) ? 6 : 2)];
  }
  return matrix;
}

Dense MatrixMaker::general(int rows, int cols) {
  if (content_ == Content::tied) return tied(rows, cols);
  if (content_ == Content::ill_conditioned) return rounded(rotated(rotated(spectrum(cols, rows)).transposed()));
  const std::vector<double> row_scales = scales(rows);
  const std::vector<double> col_scales = scales(cols);
  return scaled(uniform(rows, cols), row_scales, col_scales);
}

Dense MatrixMaker::positive_definite(int n) {
  if (content_ == Content::ill_conditioned) {
    MatrixMaker twin = *this;
    return rounded(rotated(twin.rotated(spectrum(n, n)).transposed(true)).mirrored(Triangle::lower, true));
  }
  // The eigenvalues of the random part lie within 1.7 sqrt(n) of 0.
  Dense matrix = uniform(n, n).mirrored(Triangle::lower, true);
  for (int i = 0; i < n; ++i) matrix(i, i) += (2 * std::sqrt(n)) + 2;
  const std::vector<double> both = scales(n);
  return scaled(std::move(matrix), both, both);
}

Dense MatrixMaker::triangular(int n, Triangle triangle, Diagonal diagonal) {
  Dense matrix = (1 / std::sqrt(n + 1)) * uniform(n, n);
  if (content_ == Content::ill_conditioned) {
    // With -c beside a diagonal of ones, the inverse grows by 1 + c from each row to the next. It does most of that
    // within 32 rows, so that a solver that inverts blocks of the diagonal would show.
    const auto growth = [&](int rows) { return std::pow(condition(), 0.5 / rows) - 1; };
    matrix.for_each([&](int row, int col) {
      const double c = std::max(row, col) < 32 ? growth(32) : growth(n);
      matrix(row, col) = -c * (1 + (fraction() / 2));
    });
  }
  for (int i = 0; i < n; ++i) matrix(i, i) = 1;

  const std::vector<double> row_scales = scales(n);
  std::vector<double> col_scales = scales(n);
  if (diagonal == Diagonal::unit) {
    for (int i = 0; i < n; ++i) col_scales[i] = 1 / row_scales[i];
  } else {
    for (int col = 0; col < n; ++col) {
      const Number factor = phase() * (1.5 + (fraction() / 2));
      for (int row = 0; row < n; ++row) matrix(row, col) *= factor;
    }
  }
  return scaled(std::move(matrix), row_scales, col_scales).half(triangle, diagonal);
}

}  // namespace kukri::test
