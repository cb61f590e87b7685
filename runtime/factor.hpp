// Cholesky's and LU's factorisations and their solves, as steps.
#pragma once

#include "runtime/blas.hpp"

namespace kukri::runtime {

/// Of the lower triangle.
void factor_cholesky(Steps& steps, const AnyView& a, int32_t* info);

void factor_lu(Steps& steps, const AnyView& a, int32_t* pivots, int32_t* info);
void solve_lu(Steps& steps, Side side, const AnyConstView& factors, const int32_t* pivots, const AnyView& b);

/// Planning goes through the fall-back too.
Refinement solve_refined(Steps& steps, const AnyConstView& a, const AnyConstView& b, const AnyView& x);

}  // namespace kukri::runtime
