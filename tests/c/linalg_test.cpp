// BLAS and the solvers through the C interface.
#include <gmock/gmock.h>

#include "c_status.hpp"
#include "c_structs.hpp"
#include "linalg/fixture.hpp"

namespace kukri::test {
namespace {

/// A routine's call as C states it.
struct RoutineInC {
  explicit RoutineInC(RoutineTrial& made) : trial(made) {
    options.alpha = &alpha;
    options.beta = &beta;
  }
  RoutineInC(const RoutineInC&) = delete;
  RoutineInC& operator=(const RoutineInC&) = delete;

  kukri_status enqueue() {
    int32_t* const pivots = trial.call.pivots;
    switch (routine) {
      case KUKRI_ROUTINE_GEMV:
        return kukri_gemv(&a, &b, &d, &options);
      case KUKRI_ROUTINE_SYRK:
        return kukri_syrk(triangle, &a, &d, &options);
      case KUKRI_ROUTINE_HERK:
        return kukri_herk(triangle, &a, &d, &options);
      case KUKRI_ROUTINE_SYR2K:
        return kukri_syr2k(triangle, &a, &b, &d, &options);
      case KUKRI_ROUTINE_HER2K:
        return kukri_her2k(triangle, &a, &b, &d, &options);
      case KUKRI_ROUTINE_SYMM:
        return kukri_symm(side, triangle, &a, &b, &d, &options);
      case KUKRI_ROUTINE_HEMM:
        return kukri_hemm(side, triangle, &a, &b, &d, &options);
      case KUKRI_ROUTINE_TRMM:
        return kukri_trmm(side, triangle, diagonal, &a, &d, &options);
      case KUKRI_ROUTINE_TRSM:
        return kukri_trsm(side, triangle, diagonal, &a, &d, &options);
      case KUKRI_ROUTINE_CHOLESKY:
        return kukri_cholesky(triangle, &d, trial.call.info, &options);
      case KUKRI_ROUTINE_CHOLESKY_SOLVE:
        return kukri_cholesky_solve(triangle, &a, &d, &options);
      case KUKRI_ROUTINE_LU_FACTOR:
        return kukri_lu_factor(&d, pivots, trial.call.info, &options);
      case KUKRI_ROUTINE_LU_SOLVE:
        return kukri_lu_solve(side, &a, pivots, &d, &options);
      default:
        return kukri_refined_solve(&a, &b, &d, &outcome, &options);
    }
  }
  Status run() { return from_c(enqueue()); }
  Status verify() {
    KUKRI_TRY(run());
    trial.outcome.info = outcome.info;
    return trial.check();
  }

  RoutineTrial& trial;
  int32_t routine = static_cast<int32_t>(trial.call.routine);
  int32_t side = static_cast<int32_t>(trial.call.side);
  int32_t triangle = static_cast<int32_t>(trial.call.triangle);
  int32_t diagonal = static_cast<int32_t>(trial.call.diagonal);
  kukri_matrix a = describe(trial.call.a);
  kukri_matrix b = describe(trial.call.b);
  kukri_matrix d = describe(trial.call.d);
  kukri_scalar alpha{trial.options.alpha.real(), trial.options.alpha.imag(), nullptr, 0};
  kukri_scalar beta{trial.options.beta.real(), trial.options.beta.imag(), nullptr, 0};
  kukri_options options = kNoOptions;
  kukri_refinement outcome{sizeof outcome, -1, -1, -1};
};

using CLinalg = LinalgTest;
RUN_ON(CLinalg, kGpu, kEmulator);

// Only complex numbers tell a symmetric routine from its Hermitian twin.
TEST_P(CLinalg, EveryArgumentReachesEveryRoutine) {
  for_each_trial(Cases{{.type = c128, .n = 21, .k = 6, .batches = 2}}.of(kAsynchronous).in_every_form(),
                 [](RoutineTrial& trial) { EXPECT_OK(RoutineInC(trial).verify()); });
}

TEST_P(CLinalg, RefinedSolveSaysWhatItDid) {
  RoutineTrial regular(device(), {.routine = refined_solve, .k = 1});
  RoutineInC converging(regular);
  ASSERT_OK(converging.verify());
  EXPECT_EQ(converging.outcome.size, sizeof(kukri_refinement));
  EXPECT_EQ(converging.outcome.fell_back, 0);
  EXPECT_GE(converging.outcome.iterations, 1);

  const auto edit = [](Dense& matrix, int) { matrix = Dense(matrix.rows(), matrix.cols(), 1); };
  RoutineTrial singular(device(), {.routine = refined_solve, .k = 1, .edit = edit, .info = {2}});
  RoutineInC failing(singular);
  ASSERT_OK(failing.verify());
  EXPECT_EQ(failing.outcome.fell_back, 1);
}

TEST_P(CLinalg, PreparesAndSizesTheWorkspaceWithoutMemory) {
  RoutineTrial trial(device(), {.routine = refined_solve, .k = 1});
  RoutineInC call(trial);
  kukri_matrix a = call.a;
  a.data = nullptr;
  uint64_t asked = 0;
  uint64_t prepared = 0;
  ASSERT_OK(from_c(kukri_routine_workspace(call.routine, 0, 0, 0, &a, &call.b, &call.d, nullptr, &asked)));
  ASSERT_OK(from_c(kukri_prepare_routine(call.routine, 0, 0, 0, &a, &call.b, &call.d, nullptr, &prepared)));
  EXPECT_EQ(prepared, asked);
  const testing::Buffer workspace(device(), asked);
  call.options.workspace = workspace.data();
  call.options.workspace_bytes = asked - 1;
  EXPECT_TRUE(refused(call.run(), StatusCode::invalid_argument, "needs " + std::to_string(asked)));
  call.options.workspace_bytes = asked;
  EXPECT_OK(call.verify());

  for (const auto function : {kukri_routine_workspace, kukri_prepare_routine}) {
    const auto size = [&](int32_t routine, uint64_t* bytes) {
      return from_c(function(routine, 0, 0, 0, nullptr, nullptr, &a, nullptr, bytes));
    };
    EXPECT_OK(size(KUKRI_ROUTINE_LU_FACTOR, &asked));
    EXPECT_TRUE(refused(size(KUKRI_ROUTINE_LU_FACTOR, nullptr), StatusCode::invalid_argument, "bytes is NULL"));
    EXPECT_TRUE(refused(size(KUKRI_ROUTINE_TRSM, &asked), StatusCode::invalid_argument, "A is NULL"));
    EXPECT_TRUE(refused(size(14, &asked), StatusCode::invalid_argument, "routine is 14"));
  }
}

TEST_P(CLinalg, NamesWhatIsWrong) {
  const auto expect = [&](Routine routine, StatusCode code, const char* text, auto spoil) {
    RoutineTrial trial(device(), {.routine = routine});
    RoutineInC call(trial);
    spoil(call);
    EXPECT_TRUE(refused(call.run(), code, text));
    EXPECT_OK(trial.check_nothing_written());
  };
  using enum StatusCode;
  using C = RoutineInC&;
  expect(trsm, invalid_argument, "side is 2", [](C call) { call.side = 2; });
  expect(trsm, invalid_argument, "triangle is 76", [](C call) { call.triangle = 'L'; });
  expect(trsm, invalid_argument, "diagonal is -1", [](C call) { call.diagonal = -1; });
  expect(trsm, invalid_argument, "B has a size of 0", [](C call) { call.d.size = 0; });
  expect(gemv, unsupported, "x has type 99", [](C call) { call.b.type = 99; });
  expect(cholesky, invalid_argument, "info", [](C call) { call.trial.call.info = nullptr; });
  expect(syrk, invalid_argument, "does not take", [](C call) { call.options.bias = &call.a; });
  expect(refined_solve, invalid_argument, "outcome has a size of 0", [](C call) { call.outcome.size = 0; });
  EXPECT_TRUE(refused(from_c(kukri_syrk(0, nullptr, nullptr, nullptr)), invalid_argument, "A is NULL"));
}

}  // namespace
}  // namespace kukri::test
