// refined_solve gives a solution as good as f64's own, and says how.
#include "linalg/fixture.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

class RefinedSolve : public LinalgTest {
 protected:
  static Cases systems() { return Cases{{.n = 45, .k = 1}, {.n = 141, .k = 6}}.of({refined_solve}).of({f64, c128}); }

  void expect_outcome(const Cases& cases, bool fell_back) const {
    for_each_trial(cases, [&](RoutineTrial& trial) {
      ASSERT_OK(trial.verify());
      EXPECT_EQ(trial.outcome.fell_back, fell_back);
      EXPECT_GE(trial.outcome.iterations, fell_back ? 0 : 1);
      EXPECT_LE(trial.outcome.iterations, fell_back ? 30 : 15);
    });
  }
};
RUN_ON(RefinedSolve, kGpu, kEmulator);

TEST_P(RefinedSolve, ConvergesOnRandomMatrices) {
  expect_outcome(systems() + thinned(systems().spaced({Spacing::odd, Spacing::scattered}), 2), false);
  expect_outcome(if_thorough(systems().of({f64}).in_every_order()), false);
}

TEST_P(RefinedSolve, ConvergesFromFactorsOnTheTensorCores) {
  const auto dominant = [](Dense& matrix, int) {
    for (int i = 0; i < matrix.rows(); ++i) matrix(i, i) += 30;
  };
  const Cases cases{{.routine = refined_solve, .n = 290, .k = 2, .edit = dominant}};
  expect_outcome(cases.with(&Case::precision, {Precision::f32x3, Precision::tf32}), false);
}

TEST_P(RefinedSolve, FallsBackForAnIllConditionedMatrix) {
  expect_outcome(thinned(systems(), 2).with(&Case::content, {Content::ill_conditioned}), true);
}

TEST_P(RefinedSolve, ConvergesOutsideTheRangeOfF32) {
  const Cases cases =
      systems().with(&Case::content, {Content::near_overflow, Content::near_underflow, Content::graded});
  expect_outcome(thinned(cases, 2), false);
}

TEST_P(RefinedSolve, FallsBackForAMatrixThatOnlyF32FindsSingular) {
  const auto edit = [](Dense& matrix, int) {
    matrix = Dense(2, 2, 1);
    matrix(1, 1) += 0x1p-30;
  };
  expect_outcome({{.routine = refined_solve, .n = 2, .edit = edit}}, true);
}

TEST_P(RefinedSolve, ReportsASingularMatrix) {
  const auto edit = [](Dense& matrix, int) {
    for (int row = 0; row < matrix.rows(); ++row) matrix(row, 40) = 0;
  };
  expect_outcome(systems().with(&Case::edit, {edit}).with(&Case::info, {{41}}), true);
}

TEST_P(RefinedSolve, DoesNotTakeNansForConvergence) {
  const auto edit = [](Dense& matrix, int) { matrix(3, 5) = std::numeric_limits<double>::quiet_NaN(); };
  expect_outcome({{.routine = refined_solve, .edit = edit}}, true);
}

TEST_P(RefinedSolve, OfNothingDoesNothing) {
  for_each_trial(Cases{{.n = 0}, {.k = 0}}.of({refined_solve}), [](RoutineTrial& trial) {
    ASSERT_OK(trial.verify());
    EXPECT_FALSE(trial.outcome.fell_back);
    EXPECT_EQ(trial.outcome.iterations, 0);
  });
}

using RefinedSolveOnStreams = LinalgTest;
RUN_ON(RefinedSolveOnStreams, kGpu);

TEST_P(RefinedSolveOnStreams, RefusesToBeCaptured) {
  const Stream stream;
  RoutineTrial trial(device(), {.routine = refined_solve});
  trial.options.stream = stream;
  EXPECT_TRUE(refused(Graph().capture(stream, [&] { return trial.run(); }), StatusCode::unsupported, "being captured"));
  EXPECT_OK(trial.verify());
}

}  // namespace
}  // namespace kukri::test
