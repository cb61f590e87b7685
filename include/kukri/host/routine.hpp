// A call of a BLAS routine or a solver, as one value. <kukri/linalg.hpp> has a function for each.
#pragma once

#include <kukri/core/view.hpp>

namespace kukri {

/// New ones are appended.
enum class Routine : uint8_t {
  gemv,
  syrk,
  herk,
  syr2k,
  her2k,
  symm,
  hemm,
  trmm,
  trsm,
  cholesky,
  cholesky_solve,
  lu_factor,
  lu_solve,
  refined_solve,
};

/// The enumerator's own spelling.
constexpr const char* name_of(Routine routine) {
  return detail::name_in({"gemv", "syrk", "herk", "syr2k", "her2k", "symm", "hemm", "trmm", "trsm", "cholesky",
                          "cholesky_solve", "lu_factor", "lu_solve", "refined_solve"},
                         routine);
}

/// Where the square matrix stands in the product.
enum class Side : uint8_t { left, right };

/// The half of a view that counts, with its diagonal. The lower half of `a` is the upper half of `a.transposed()`.
enum class Triangle : uint8_t { lower, upper };

constexpr Triangle transposed(Triangle triangle) {
  return triangle == Triangle::lower ? Triangle::upper : Triangle::lower;
}

/// A unit diagonal is taken to hold ones, and is not read.
enum class Diagonal : uint8_t { stored, unit };

constexpr const char* name_of(Side side) { return detail::name_in({"left", "right"}, side); }
constexpr const char* name_of(Triangle triangle) { return detail::name_in({"lower", "upper"}, triangle); }
constexpr const char* name_of(Diagonal diagonal) { return detail::name_in({"stored", "unit"}, diagonal); }

/// What refined_solve() did.
struct Refinement {
  bool fell_back = false;  ///< Refinement did not converge, so X comes from a factorisation in full precision.
  int iterations = 0;      ///< Corrections that were added, also where they did not converge.
  int info = 0;            ///< That of lu_factor() in full precision. Unless it is 0, X is no solution.
};

/// Fields that a routine does not have are ignored.
struct RoutineCall {
  Routine routine = Routine::gemv;
  AnyConstView a{};  ///< The first matrix that is only read. cholesky and lu_factor have none.
  AnyConstView b{};  ///< The second.
  AnyView d{};       ///< The matrix that is written.
  Side side = Side::left;
  Triangle triangle = Triangle::lower;
  Diagonal diagonal = Diagonal::stored;
  int32_t* pivots = nullptr;  ///< lu_solve only reads them.
  int32_t* info = nullptr;
  Refinement* outcome = nullptr;
};
KUKRI_FIELDS(RoutineCall, routine, a, b, d, side, triangle, diagonal, pivots, info, outcome);

}  // namespace kukri
