// Iterative refinement: factor in f32, and correct the solution by solving for its residual, which is found in f64.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "runtime/factor.hpp"

namespace kukri::runtime {
namespace {

constexpr int kMaxCorrections = 30;

/// The 1-norm of each column.
std::vector<double> norms_of(Steps& steps, const AnyConstView& a) {
  const Steps::Loan loan(steps);
  const AnyView sums = steps.take(a.type, a.cols, 1);
  column_norms(steps, a, sums);
  const size_t parts = is_complex(a.type) ? 2 : 1;
  std::vector<double> norms(a.cols * parts);
  steps.fetch(norms.data(), sums.data, norms.size() * sizeof(double));
  for (int64_t i = 0; i < a.cols; ++i) norms[i] = norms[i * parts];
  norms.resize(a.cols);
  return norms;
}

/// The largest |R| / (|A| |X| eps) of any column, as LAPACK's tests have it. It is infinite if X or R is not finite.
double scaled_residual(Steps& steps, double norm_of_a, const AnyConstView& x, const AnyConstView& residual) {
  const std::vector<double> of_x = norms_of(steps, x);
  const std::vector<double> of_residual = norms_of(steps, residual);
  double worst = 0;
  for (size_t i = 0; i < of_x.size(); ++i) {
    if (!std::isfinite(norm_of_a + of_x[i] + of_residual[i])) return std::numeric_limits<double>::infinity();
    if (of_residual[i] > 0) worst = std::max(worst, of_residual[i] / of_x[i] / norm_of_a / 0x1p-53);
  }
  return worst;
}

/// The factors of a copy of A, in the workspace.
struct Factored {
  AnyView factors;
  int32_t* pivots;
  int info = 0;

  Factored(Steps& steps, const AnyConstView& a, DataType type)
      : factors(steps.take(type, a.rows, a.cols)),
        pivots(static_cast<int32_t*>(steps.take(DataType::s32, a.rows + 1, 1).data)) {
    copy(steps, a, factors);
    factor_lu(steps, factors, pivots, pivots + a.rows);
    steps.fetch(&info, pivots + a.rows, sizeof info);
  }
};

bool refine(Steps& steps, const AnyConstView& a, const AnyConstView& b, const AnyView& x, int& corrections) {
  const double norm_of_a = std::ranges::max(norms_of(steps, a));
  if (!(norm_of_a <= std::numeric_limits<float>::max())) return false;
  const Steps::Loan loan(steps);
  const Factored rough(steps, a, is_complex(a.type) ? DataType::c64 : DataType::f32);
  if (rough.info != 0) return false;
  const AnyView residual = steps.take(x.type, x.rows, x.cols);
  const AnyView correction = steps.take(rough.factors.type, x.rows, x.cols);

  double before = std::numeric_limits<double>::infinity();
  for (corrections = 0;; ++corrections) {
    copy(steps, corrections == 0 ? b : AnyConstView(residual), correction);
    solve_lu(steps, Side::left, rough.factors, rough.pivots, correction);
    copy(steps, correction, x, corrections > 0);
    copy(steps, b, residual);
    multiply(steps, -1, a, x, 1, residual);
    const double now = scaled_residual(steps, norm_of_a, x, residual);
    if (steps.plans() && corrections == 0) continue;  // The second round reads other matrices.
    if (now <= 1) return true;
    // The residual's own rounding may hold it up. LAPACK's limit is the root of n.
    if (!(now < before / 2) || corrections == kMaxCorrections)
      return now <= std::min(std::sqrt(static_cast<double>(a.rows)), 20.0);
    before = now;
  }
}

}  // namespace

Refinement solve_refined(Steps& steps, const AnyConstView& a, const AnyConstView& b, const AnyView& x) {
  Refinement outcome;
  if (refine(steps, a, b, x, outcome.iterations) && !steps.plans()) return outcome;
  const Factored exact(steps, a, a.type);
  copy(steps, b, x);
  solve_lu(steps, Side::left, exact.factors, exact.pivots, x);
  return {true, outcome.iterations, exact.info};
}

}  // namespace kukri::runtime
