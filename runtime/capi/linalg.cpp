// The BLAS routines and the solvers of <kukri/kukri.h>.
#include <kukri/linalg.hpp>

#include "runtime/capi/arguments.hpp"
#include "runtime/ops/blas/routine.hpp"

namespace kukri::c_interface {
namespace {

/// A RoutineCall as C states it.
struct RoutineArguments {
  int32_t routine = 0;
  int32_t side = 0;
  int32_t triangle = 0;
  int32_t diagonal = 0;
  const kukri_matrix* a = nullptr;
  const kukri_matrix* b = nullptr;
  const kukri_matrix* d = nullptr;
  int32_t* pivots = nullptr;
  int32_t* info = nullptr;
};

/// Calls `action(call, options)` with the C++ forms of the arguments.
template <class Action>
kukri_status forward_routine(const RoutineArguments& given, const kukri_options* options, Action action) {
  return report([&]() -> Status {
    RoutineCall call{.pivots = given.pivots, .info = given.info};
    KUKRI_TRY(read_choice("routine", "KUKRI_ROUTINE_", given.routine, Routine::refined_solve, call.routine));
    KUKRI_TRY(read_choice("side", "KUKRI_SIDE_", given.side, Side::right, call.side));
    KUKRI_TRY(read_choice("triangle", "KUKRI_TRIANGLE_", given.triangle, Triangle::upper, call.triangle));
    KUKRI_TRY(read_choice("diagonal", "KUKRI_DIAGONAL_", given.diagonal, Diagonal::unit, call.diagonal));
    const runtime::Parameters names = runtime::parameters_of(call.routine);
    if (names.a != nullptr) KUKRI_TRY(read_matrix(names.a, given.a, call.a));
    if (names.b != nullptr) KUKRI_TRY(read_matrix(names.b, given.b, call.b));
    KUKRI_TRY(read_matrix(names.d, given.d, call.d));
    gemm::detail::Problem terms;
    KUKRI_TRY(read_options(options, terms));
    return action(call, terms.options);
  });
}

}  // namespace
}  // namespace kukri::c_interface

using namespace kukri;
using namespace kukri::c_interface;

kukri_status kukri_gemv(const kukri_matrix* a, const kukri_matrix* x, const kukri_matrix* y,
                        const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_GEMV, .a = a, .b = x, .d = y}, options, run_routine);
}

kukri_status kukri_syrk(int32_t triangle, const kukri_matrix* a, const kukri_matrix* c, const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_SYRK, .triangle = triangle, .a = a, .d = c}, options, run_routine);
}

kukri_status kukri_herk(int32_t triangle, const kukri_matrix* a, const kukri_matrix* c, const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_HERK, .triangle = triangle, .a = a, .d = c}, options, run_routine);
}

kukri_status kukri_syr2k(int32_t triangle, const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* c,
                         const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_SYR2K, .triangle = triangle, .a = a, .b = b, .d = c}, options,
                         run_routine);
}

kukri_status kukri_her2k(int32_t triangle, const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* c,
                         const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_HER2K, .triangle = triangle, .a = a, .b = b, .d = c}, options,
                         run_routine);
}

kukri_status kukri_symm(int32_t side, int32_t triangle, const kukri_matrix* a, const kukri_matrix* b,
                        const kukri_matrix* c, const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_SYMM, .side = side, .triangle = triangle, .a = a, .b = b, .d = c},
                         options, run_routine);
}

kukri_status kukri_hemm(int32_t side, int32_t triangle, const kukri_matrix* a, const kukri_matrix* b,
                        const kukri_matrix* c, const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_HEMM, .side = side, .triangle = triangle, .a = a, .b = b, .d = c},
                         options, run_routine);
}

kukri_status kukri_trmm(int32_t side, int32_t triangle, int32_t diagonal, const kukri_matrix* a, const kukri_matrix* b,
                        const kukri_options* options) {
  return forward_routine(
      {.routine = KUKRI_ROUTINE_TRMM, .side = side, .triangle = triangle, .diagonal = diagonal, .a = a, .d = b},
      options, run_routine);
}

kukri_status kukri_trsm(int32_t side, int32_t triangle, int32_t diagonal, const kukri_matrix* a, const kukri_matrix* b,
                        const kukri_options* options) {
  return forward_routine(
      {.routine = KUKRI_ROUTINE_TRSM, .side = side, .triangle = triangle, .diagonal = diagonal, .a = a, .d = b},
      options, run_routine);
}

kukri_status kukri_cholesky(int32_t triangle, const kukri_matrix* a, int32_t* info, const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_CHOLESKY, .triangle = triangle, .d = a, .info = info}, options,
                         run_routine);
}

kukri_status kukri_cholesky_solve(int32_t triangle, const kukri_matrix* factor, const kukri_matrix* b,
                                  const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_CHOLESKY_SOLVE, .triangle = triangle, .a = factor, .d = b}, options,
                         run_routine);
}

kukri_status kukri_lu_factor(const kukri_matrix* a, int32_t* pivots, int32_t* info, const kukri_options* options) {
  return forward_routine({.routine = KUKRI_ROUTINE_LU_FACTOR, .d = a, .pivots = pivots, .info = info}, options,
                         run_routine);
}

kukri_status kukri_lu_solve(int32_t side, const kukri_matrix* factors, const int32_t* pivots, const kukri_matrix* b,
                            const kukri_options* options) {
  return forward_routine(
      {.routine = KUKRI_ROUTINE_LU_SOLVE, .side = side, .a = factors, .d = b, .pivots = const_cast<int32_t*>(pivots)},
      options, run_routine);
}

kukri_status kukri_refined_solve(const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* x,
                                 kukri_refinement* outcome, const kukri_options* options) {
  const RoutineArguments given{.routine = KUKRI_ROUTINE_REFINED_SOLVE, .a = a, .b = b, .d = x};
  return forward_routine(given, options, [&](const RoutineCall& call, const Options& settings) -> Status {
    kukri_refinement known{};
    KUKRI_TRY(read_struct("outcome", outcome, known));
    Refinement done;
    KUKRI_TRY(refined_solve(call.a, call.b, call.d, done, settings));
    *outcome = {known.size, done.fell_back ? 1 : 0, done.iterations, done.info};
    return {};
  });
}

kukri_status kukri_routine_workspace(int32_t routine, int32_t side, int32_t triangle, int32_t diagonal,
                                     const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                                     const kukri_options* options, uint64_t* bytes) {
  return forward_routine({routine, side, triangle, diagonal, a, b, d}, options, [&](const auto&... arguments) {
    KUKRI_TRY(require("bytes", bytes));
    return routine_workspace(arguments..., *bytes);
  });
}

kukri_status kukri_prepare_routine(int32_t routine, int32_t side, int32_t triangle, int32_t diagonal,
                                   const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                                   const kukri_options* options, uint64_t* workspace_bytes) {
  return forward_routine({routine, side, triangle, diagonal, a, b, d}, options, [&](const auto&... arguments) {
    KUKRI_TRY(require("workspace_bytes", workspace_bytes));
    return prepare_routine(arguments..., *workspace_bytes);
  });
}
