// What the operations behind the BLAS routines and the solvers have in common.
#pragma once

#include <kukri/host/routine.hpp>

#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::runtime {

/// What a routine calls RoutineCall's matrices, if it has them, and which coefficients it takes.
struct Parameters {
  const char* a;
  const char* b;
  const char* d;
  bool alpha = false;
  bool beta = false;
};

Parameters parameters_of(Routine routine);

inline bool is_blas(Routine routine) { return routine <= Routine::trsm; }
inline bool factors(Routine routine) { return routine == Routine::cholesky || routine == Routine::lu_factor; }

struct RoutineProblem {
  /// The matrices that the routine does not have are cleared.
  RoutineProblem(const RoutineCall& given, const Options& settings);

  RoutineCall call;
  Options options;
};
KUKRI_FIELDS(RoutineProblem, call, options);

struct RoutineKey {
  Routine routine = Routine::gemv;
  int rows = 0;  ///< Of the matrix that is written.
  int cols = 0;
  int depth = 0;  ///< The columns of the first matrix that is read, if there is one.
  int batch = 1;
  std::optional<MatrixKind> a{};
  MatrixKind d{};
  Side side = Side::left;
  Triangle triangle = Triangle::lower;
  Precision precision = Precision::full;
};
KUKRI_FIELDS(RoutineKey, routine, rows, cols, depth, batch, a, d, side, triangle, precision);

template <>
inline constexpr int kRequiredFields<RoutineKey> = 7;

struct RoutineOperation {
  using Problem = RoutineProblem;
  using Key = RoutineKey;

  /// A matrix that would not be read or written may be null.
  static Status check(const Problem& problem);
  static Execution execution(const Problem& problem) { return execution_of(problem.options); }
  static bool is_empty(const Problem& problem) {
    return factors(problem.call.routine) ? problem.call.d.batch_count == 0 : problem.call.d.empty();
  }
  static std::optional<Key> tuning_key(const Problem& problem);
  static bool accepts(const Problem& /*problem*/, const auto& /*config*/, const DeviceInfo& /*target*/) { return true; }

 protected:
  static Status check_target(Routine routine, const DeviceInfo& target);
};

}  // namespace kukri::runtime
