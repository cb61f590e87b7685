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
  constexpr const char* kNames[] = {"gemv",           "syrk",      "herk",     "syr2k",        "her2k",
                                    "symm",           "hemm",      "trmm",     "trsm",         "cholesky",
                                    "cholesky_solve", "lu_factor", "lu_solve", "refined_solve"};
  return kNames[static_cast<int>(routine)];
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

}  // namespace kukri
