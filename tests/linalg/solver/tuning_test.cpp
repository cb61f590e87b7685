// What the solvers make of a tuning file's entries.
#include <set>

#include "linalg/fixture.hpp"
#include "runtime/ops/solver/solver.hpp"
#include "support/tuned.hpp"

namespace kukri::test {
namespace {

using SolverTuning = Tuned<LinalgTest>;
RUN_ON(SolverTuning, kGpu, kEmulator);

TEST_P(SolverTuning, AnEntryChoosesThePanelAndTheLookAhead) {
  // Without the look-ahead a panel has four times the columns.
  const Cases others{{.routine = lu_factor, .n = 270, .cols = 300}, {.routine = refined_solve, .n = 290, .k = 1}};
  for (const Case& given : Cases{{.n = 290}}.of(kFactorisations) + if_thorough(others)) {
    SCOPED_TRACE(given);
    RoutineTrial trial(device(), given);
    std::set<Launches> kinds;
    for (const runtime::SolverConfig config : {runtime::SolverConfig{32, true}, {64, true}, {32, false}, {64, false}}) {
      const Launches launches = expect_to_follow<runtime::Solver>({trial.call, trial.options}, config, [&] {
        trial.reset();
        return trial.verify();
      });
      EXPECT_EQ(std::get<2>(launches) > 0, config.look_ahead);
      kinds.insert(launches);
    }
    EXPECT_EQ(kinds.size(), 4U);
  }
}

TEST_P(SolverTuning, AnImpossiblePanelIsRefusedBeforeAnyLaunch) {
  RoutineTrial trial(device(), {.routine = cholesky});
  for (const int panel : {0, -32, 48, 4096}) {
    EXPECT_TRUE(refused(runtime::run<runtime::Solver>({trial.call, trial.options}, {panel}), StatusCode::unsupported,
                        "panel is " + std::to_string(panel)));
  }
  EXPECT_TRUE(spy.grids.empty());
}

}  // namespace
}  // namespace kukri::test
