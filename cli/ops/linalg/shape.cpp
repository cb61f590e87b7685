#include "cli/ops/linalg/shape.hpp"

namespace kukri::cli {

MatrixSize RoutineShape::size_of_a() const {
  if (is_factorisation(routine)) return {};
  if (routine == Routine::gemv) return {m, n};
  return {n, is_rank_update(routine) ? k : n};
}

MatrixSize RoutineShape::size_of_b() const {
  if (routine == Routine::gemv) return {n, 1};
  if (routine == Routine::syr2k || routine == Routine::her2k) return size_of_a();
  return routine == Routine::symm || routine == Routine::hemm || routine == Routine::refined_solve ? size_of_d()
                                                                                                   : MatrixSize{};
}

MatrixSize RoutineShape::size_of_d() const {
  if (routine == Routine::gemv) return {m, 1};
  if (routine == Routine::lu_factor) return {m, n};
  if (is_rank_update(routine) || routine == Routine::cholesky) return {n, n};
  return side == Side::left ? MatrixSize{n, rhs} : MatrixSize{rhs, n};
}

int RoutineShape::pivots() const {
  if (routine == Routine::lu_factor) return std::min(m, n);
  return routine == Routine::lu_solve || routine == Routine::refined_solve ? n : 0;
}

double RoutineShape::real_operations() const {
  const double square = 1.0 * n * n;
  const double least = std::min(m, n);
  switch (routine) {
    case Routine::gemv:
      return 2.0 * m * n;
    case Routine::syrk:
    case Routine::herk:
      return square * k;
    case Routine::syr2k:
    case Routine::her2k:
      return 2 * square * k;
    case Routine::trmm:
    case Routine::trsm:
      return square * rhs;
    case Routine::cholesky:
      return square * n / 3;
    case Routine::lu_factor:
      return least * least * (std::max(m, n) - (least / 3));
    case Routine::refined_solve:
      return 2 * square * ((n / 3.0) + rhs);
    default:
      return 2 * square * rhs;
  }
}

}  // namespace kukri::cli
