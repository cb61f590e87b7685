#include "residuals.hpp"

#include <functional>
#include <random>

namespace kukri::test {
namespace {

/// The identity, or for a large n a few columns of random signs.
Dense probes(int n) {
  if (n <= 160) return Dense(n, n).half(Triangle::lower, Diagonal::unit);
  std::mt19937_64 engine(n);
  return Dense::of(n, 4, [&](int, int) { return engine() % 2 == 0 ? 1. : -1.; });
}

Dense with_rows_divided(const Dense& matrix, const std::vector<double>& divisors) {
  return Dense::of(matrix.rows(), matrix.cols(), [&](int row, int col) { return matrix(row, col) / divisors[row]; });
}

double quotient(double error, double scale) { return error == 0 ? 0 : error / scale; }

/// By the norm of the columns and by that of the rows, so that neither can hide among many good ones.
double relative_error(const Dense& found, const Dense& wanted) {
  const Dense error = found - wanted;
  return std::max(quotient(error.norm(), wanted.norm()),
                  quotient(error.transposed().norm(), wanted.transposed().norm()));
}

}  // namespace

double solve_residual(const Dense& a, const Dense& x, const Dense& b, double eps) {
  const Dense mix = probes(x.cols());
  const Dense solutions = x * mix;
  const Dense error = (a * solutions) - (b * mix);
  const double size = a.norm();
  double worst = 0;
  for (int col = 0; col < error.cols() && !std::isnan(worst); ++col) {
    worst = std::max(quotient(quotient(error.column_norm(col), size), solutions.column_norm(col)), worst);
  }
  return worst / eps;
}

double cholesky_residual(const Dense& a, const Dense& l, double eps) {
  std::vector<double> roots;
  for (int i = 0; i < a.rows(); ++i) roots.push_back(std::sqrt(a(i, i).real()));
  const Dense mix = with_rows_divided(probes(a.rows()), roots);
  const Dense found = with_rows_divided(l * (l.transposed(true) * mix), roots);
  return quotient(relative_error(found, with_rows_divided(a * mix, roots)), a.rows() * eps);
}

double lu_residual(Dense a, const Dense& factors, std::span<const int32_t> pivots, double eps) {
  const auto steps = static_cast<int>(pivots.size());
  for (int row = 0; row < steps; ++row) a.swap_rows(row, pivots[row] - 1);
  std::vector<double> norms;
  for (int col = 0; col < a.cols(); ++col) norms.push_back(a.column_norm(col) == 0 ? 1 : a.column_norm(col));
  const Dense mix = with_rows_divided(probes(a.cols()), norms);
  const Dense l = Dense::of(a.rows(), steps, std::cref(factors)).half(Triangle::lower, Diagonal::unit);
  const Dense u = Dense::of(steps, a.cols(), std::cref(factors)).half(Triangle::upper);
  return quotient(relative_error(l * (u * mix), a * mix), a.cols() * eps);
}

double largest_rival(const Dense& factors) {
  double largest = 0;
  for (int col = 0; col < std::min(factors.rows(), factors.cols()); ++col) {
    const Number pivot = factors(col, col);
    const Number direction = pivot == 0. ? 1 : pivot / magnitude(pivot);
    for (int row = col + 1; row < factors.rows(); ++row) {
      largest = std::max(largest, magnitude(factors(row, col) * direction));
    }
  }
  return largest;
}

}  // namespace kukri::test
