// The sizes and options of a BLAS routine or a solver.
#pragma once

#include <kukri/host/routine.hpp>

#include "cli/ops/gemm/shape.hpp"

namespace kukri::cli {

/// syrk, herk, syr2k and her2k.
constexpr bool is_rank_update(Routine routine) { return routine >= Routine::syrk && routine <= Routine::her2k; }
constexpr bool is_blas(Routine routine) { return routine <= Routine::trsm; }
constexpr bool is_factorisation(Routine routine) {
  return routine == Routine::cholesky || routine == Routine::lu_factor;
}
constexpr bool is_hermitian(Routine routine) {
  return routine == Routine::herk || routine == Routine::her2k || routine == Routine::hemm;
}
/// Whether it has a beta, and writes a matrix that is not one of its factors.
constexpr bool is_product(Routine routine) { return routine <= Routine::hemm; }

struct MatrixSize {
  int64_t rows = 0;
  int64_t cols = 0;
};

struct RoutineShape {
  Routine routine = Routine::gemv;
  int m = 0;    ///< The rows of A in gemv and lu_factor.
  int n = 0;    ///< Their columns, and for the others the order of the square matrix.
  int k = 0;    ///< The depth of a rank update.
  int rhs = 0;  ///< The columns of B, or its rows if A stands on the right.
  Side side = Side::left;
  Triangle triangle = Triangle::lower;
  Diagonal diagonal = Diagonal::stored;
  int batch_count = 1;
  Operand a{DataType::f32, Order::column_major};
  Operand b = a;
  Operand d = a;
  double alpha = 1;
  double beta = 0;
  Precision precision = Precision::full;

  /// Adds the fields, and refuses those that the routine does not have.
  void read(Fields& fields);

  /// Of the matrices of a RoutineCall. One that the routine lacks is 0 x 0.
  [[nodiscard]] MatrixSize size_of_a() const;
  [[nodiscard]] MatrixSize size_of_b() const;
  [[nodiscard]] MatrixSize size_of_d() const;

  /// For one matrix.
  [[nodiscard]] int pivots() const;
  /// The leading term, for the whole batch. refined_solve counts as one LU and one solve.
  [[nodiscard]] double operations() const { return (is_complex(a.type) ? 4 : 1) * real_operations() * batch_count; }

 private:
  [[nodiscard]] double real_operations() const;
};

/// Such as `trsm n=4096 f32`, followed by whatever differs from the defaults.
std::string label(const RoutineShape& shape);

}  // namespace kukri::cli
