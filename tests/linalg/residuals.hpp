// LAPACK's scaled residuals. Each is a backward error in units of what rounding explains, and passes if under 30.
// Large matrices are multiplied by a few random vectors first, so that a check costs no more than reading them.
#pragma once

#include <span>

#include "dense.hpp"

namespace kukri::test {

inline constexpr double kResidualLimit = 30;

/// The largest |b - A x| / (|A| |x| eps) of any column.
double solve_residual(const Dense& a, const Dense& x, const Dense& b, double eps);

/// |L L^H - A| / (n |A| eps), with both scaled so that A has ones on its diagonal and its small rows count too.
double cholesky_residual(const Dense& a, const Dense& l, double eps);

/// |L U - P A| / (n |A| eps), with both scaled so that A's columns have one norm.
double lu_residual(Dense a, const Dense& factors, std::span<const int32_t> pivots, double eps);

/// The most that a candidate's magnitude() was of that of the pivot which was taken.
double largest_rival(const Dense& factors);

}  // namespace kukri::test
