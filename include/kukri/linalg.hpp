// BLAS and dense solvers for f32, f64 and their complex forms. Plain C++17; link kukri::runtime.
//
// All matrices of a call have one type, and any strides. For BLAS's transposes pass `a.transposed()` and
// `a.transposed().conjugated()`. The output may be a batch, and each input then has as many matrices, or one.
// Of Options they take alpha and beta where the formula has them, precision, max_sms, workspace and stream.
#pragma once

#include <kukri/host/routine.hpp>
#include <kukri/runtime.hpp>

namespace kukri {

KUKRI_BEGIN_ENQUEUING
/// Enqueues any of the functions below.
KUKRI_EXPORT Status run_routine(const RoutineCall& call, const Options& options = {});
KUKRI_END_ENQUEUING

/// As matmul_workspace(), for run_routine(). Null pivots, info and outcome are fine too.
KUKRI_EXPORT Status routine_workspace(const RoutineCall& call, const Options& options, size_t& bytes);

/// The same, and it also compiles and loads the kernels of that call.
KUKRI_EXPORT Status prepare_routine(const RoutineCall& call, const Options& options, size_t& workspace_bytes);

KUKRI_BEGIN_ENQUEUING
/// y = alpha A x + beta y, for A of M x K, x of K x 1 and y of M x 1.
inline Status gemv(const AnyConstView& a, const AnyConstView& x, const AnyView& y, const Options& options = {}) {
  return run_routine({Routine::gemv, a, x, y}, options);
}

/// One triangle of C = alpha A A^T + beta C, for A of N x K. A may also be f16 or bf16, with C of that type or f32.
inline Status syrk(Triangle triangle, const AnyConstView& a, const AnyView& c, const Options& options = {}) {
  return run_routine({Routine::syrk, a, {}, c, Side::left, triangle}, options);
}

/// One triangle of C = alpha A A^H + beta C, for real alpha and beta. C's diagonal is read and written as real.
inline Status herk(Triangle triangle, const AnyConstView& a, const AnyView& c, const Options& options = {}) {
  return run_routine({Routine::herk, a, {}, c, Side::left, triangle}, options);
}

/// One triangle of C = alpha A B^T + alpha B A^T + beta C, for A and B of N x K.
inline Status syr2k(Triangle triangle, const AnyConstView& a, const AnyConstView& b, const AnyView& c,
                    const Options& options = {}) {
  return run_routine({Routine::syr2k, a, b, c, Side::left, triangle}, options);
}

/// One triangle of C = alpha A B^H + conj(alpha) B A^H + beta C, for a real beta. C's diagonal is as for herk().
inline Status her2k(Triangle triangle, const AnyConstView& a, const AnyConstView& b, const AnyView& c,
                    const Options& options = {}) {
  return run_routine({Routine::her2k, a, b, c, Side::left, triangle}, options);
}

/// C = alpha A B + beta C, or on the right alpha B A + beta C, for the symmetric A that has this triangle.
inline Status symm(Side side, Triangle triangle, const AnyConstView& a, const AnyConstView& b, const AnyView& c,
                   const Options& options = {}) {
  return run_routine({Routine::symm, a, b, c, side, triangle}, options);
}

/// The same for a Hermitian A, whose diagonal is read as real.
inline Status hemm(Side side, Triangle triangle, const AnyConstView& a, const AnyConstView& b, const AnyView& c,
                   const Options& options = {}) {
  return run_routine({Routine::hemm, a, b, c, side, triangle}, options);
}

/// Overwrites B with alpha A B, or on the right with alpha B A, for a triangular A.
inline Status trmm(Side side, Triangle triangle, Diagonal diagonal, const AnyConstView& a, const AnyView& b,
                   const Options& options = {}) {
  return run_routine({Routine::trmm, a, {}, b, side, triangle, diagonal}, options);
}

/// Overwrites B with the X of A X = alpha B, or on the right of X A = alpha B, for a triangular A.
inline Status trsm(Side side, Triangle triangle, Diagonal diagonal, const AnyConstView& a, const AnyView& b,
                   const Options& options = {}) {
  return run_routine({Routine::trsm, a, {}, b, side, triangle, diagonal}, options);
}

/// Overwrites a triangle of a Hermitian A with the L of A = L L^H, or the U of A = U^H U. `info` is on the device, one
/// for each matrix: 0, or the order of the first leading minor that is not positive definite.
inline Status cholesky(Triangle triangle, const AnyView& a, int32_t* info, const Options& options = {}) {
  return run_routine({Routine::cholesky, {}, {}, a, Side::left, triangle, Diagonal::stored, nullptr, info}, options);
}

/// Overwrites B with the X of A X = B, given what cholesky() left.
inline Status cholesky_solve(Triangle triangle, const AnyConstView& factor, const AnyView& b,
                             const Options& options = {}) {
  return run_routine({Routine::cholesky_solve, factor, {}, b, Side::left, triangle}, options);
}

/// Overwrites A of M x N with the L and U of P A = L U. For each matrix, the device gets min(M, N) `pivots` and one
/// `info`. Row i changed places with row pivots[i], and `info` is 0 or the first zero pivot. Both count from 1.
inline Status lu_factor(const AnyView& a, int32_t* pivots, int32_t* info, const Options& options = {}) {
  return run_routine({Routine::lu_factor, {}, {}, a, Side::left, Triangle::lower, Diagonal::stored, pivots, info},
                     options);
}

/// Overwrites B with the X of A X = B, or on the right of X A = B, given what lu_factor() left of a square A.
/// A^T X = B is the latter for `b.transposed()`. X is NaN for a matrix whose pivots[i] is not between i + 1 and N.
inline Status lu_solve(Side side, const AnyConstView& factors, const int32_t* pivots, const AnyView& b,
                       const Options& options = {}) {
  return run_routine(
      {Routine::lu_solve, factors, {}, b, side, Triangle::lower, Diagonal::stored, const_cast<int32_t*>(pivots)},
      options);
}

/// Solves A X = B for one matrix of f64 or c128. It factors a copy in f32, at Options::precision, and refines X until
/// it is as accurate as LU in f64 would make it, however rows and columns are scaled. It waits for the stream, to see
/// when that is, and so cannot be captured in a graph.
inline Status refined_solve(const AnyConstView& a, const AnyConstView& b, const AnyView& x, Refinement& outcome,
                            const Options& options = {}) {
  return run_routine(
      {Routine::refined_solve, a, b, x, Side::left, Triangle::lower, Diagonal::stored, nullptr, nullptr, &outcome},
      options);
}
KUKRI_END_ENQUEUING

}  // namespace kukri
