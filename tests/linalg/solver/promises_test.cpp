// The solvers keep the promises of every operation.
#include "harness/promises.hpp"
#include "linalg/adapter.hpp"

namespace kukri::test {
namespace {

struct SolverAdapter : RoutineAdapter {
  using RoutineAdapter::RoutineAdapter;

  static PromiseCases<Case> cases(bool on_gpu) {
    using enum Routine;
    using Cases = RoutineCases;
    const std::vector<Routine> asynchronous{cholesky, cholesky_solve, lu_factor, lu_solve};
    const Cases empty{{.n = 0}, {.n = 0, .k = 0}, {.k = 0}, {.n = 0, .batches = 3}, {.batches = 0}};
    // These take a workspace: for a transposed panel, for factors in f32, and for operands that are split.
    const Cases hungry{{.routine = lu_factor, .n = 133, .d = {Order::row_major}},
                       {.routine = lu_factor, .n = 700, .cols = 9},
                       {.routine = refined_solve, .k = 2},
                       {.routine = refined_solve, .k = 2, .content = Content::ill_conditioned}};
    const Cases split{{.type = DataType::f32, .n = 1411, .precision = Precision::f32x3}};
    const Cases large{{.n = on_gpu ? 777 : 133, .k = 6}};  // On a GPU the factorisations look ahead.
    return {.shapes = empty.of(asynchronous).in_every_form() +
                      Cases{{.n = 0, .cols = 5}, {.n = 5, .cols = 0}}.of({lu_factor}) +
                      Cases{{}}.of(asynchronous).spaced({Spacing::odd, Spacing::scattered}),
            .unread = Cases{{}}.of({cholesky, cholesky_solve}).in_every_form(),  // The other triangle holds NaNs.
            .deep_sums = Cases{{.type = DataType::f32, .n = 133}}.of({cholesky, lu_factor}),
            .rounding = large.of(asynchronous) + Cases{{.routine = refined_solve}},
            .launching = Cases{{.n = 133, .k = 9}}.of(asynchronous) + hungry +
                         (on_gpu ? split.of({cholesky, lu_factor}) : Cases{}),
            .concurrent = large.of({cholesky, lu_factor, lu_solve}),
            .sm_limits = on_gpu || tests_everything() ? std::vector{1, 3, 11} : std::vector{3}};
  }

  static auto bad_calls() { return bad_calls_of(/*blas=*/false); }
};

TEST_PROMISES(Solver, SolverAdapter);

}  // namespace
}  // namespace kukri::test
