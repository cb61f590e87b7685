// What the BLAS routines make of a tuning file's entries.
#include "linalg/fixture.hpp"
#include "runtime/ops/blas/blas.hpp"
#include "support/tuned.hpp"

namespace kukri::test {
namespace {

using BlasTuning = Tuned<LinalgTest>;
RUN_ON(BlasTuning, kGpu, kEmulator);

TEST_P(BlasTuning, AnEntryChoosesTheKernelOfTheLargeProducts) {
  for (const Case& given : Cases{{.n = 250, .k = 70}}.of({syrk, trsm, symm})) {
    SCOPED_TRACE(given);
    RoutineTrial trial(device(), given);
    const runtime::RoutineProblem problem(trial.call, trial.options);
    const std::vector<runtime::BlasConfig> configs = runtime::Blas::candidates(problem, info);
    ASSERT_GT(configs.size(), 1U);
    EXPECT_FALSE(configs.front().kernel);
    // The planner has no such tile.
    const gemm::Config kernel{.tile = {64, 128, 16}, .backend = gemm::Backend::ampere};
    const auto call = [&] {
      trial.reset();
      return trial.verify();
    };
    const Launches planned = launches_of(call);
    EXPECT_NE(expect_to_follow<runtime::Blas>(problem, {kernel}, call), planned);
    EXPECT_EQ(expect_to_follow<runtime::Blas>(problem, {}, call), planned);
  }
}

TEST_P(BlasTuning, AnEntryServesOnlyItsOwnCall) {
  const auto problem_of = [](Routine routine, Triangle triangle, int depth, const Options& options = {}) {
    const auto matrix = [](int rows, int cols) { return column_major(static_cast<half_t*>(nullptr), rows, cols); };
    return runtime::RoutineProblem(
        {.routine = routine, .a = matrix(200, depth), .d = matrix(200, 200), .triangle = triangle}, options);
  };
  const auto is_tuned = [&](const runtime::RoutineProblem& problem) {
    runtime::BlasConfig config;
    EXPECT_OK(runtime::choose<runtime::Blas>(problem, info, config));
    return config.kernel.has_value();
  };
  ASSERT_OK(
      load_entry<runtime::Blas>(problem_of(syrk, Triangle::lower, 64), {gemm::Config{.tile = {64, 64, 64}}}, info));
  EXPECT_TRUE(is_tuned(problem_of(syrk, Triangle::lower, 64)));
  EXPECT_FALSE(is_tuned(problem_of(herk, Triangle::lower, 64)));
  EXPECT_FALSE(is_tuned(problem_of(syrk, Triangle::upper, 64)));
  EXPECT_FALSE(is_tuned(problem_of(syrk, Triangle::lower, 72)));
  EXPECT_FALSE(is_tuned(problem_of(syrk, Triangle::lower, 64, {.max_sms = 1})));
}

}  // namespace
}  // namespace kukri::test
