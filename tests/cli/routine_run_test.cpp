// BLAS routines and solvers from the command line to the report.
#include "cli/harness/bench.hpp"
#include "cli/ops/linalg/vendor.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

TEST(RoutinePlan, TheBenchmarksNeedNoGpuToPlan) {
  for (Job& job : jobs_of(cases_of({bench_cases("solver.csv")}))) {
    plan(job, 0, {});
    EXPECT_TRUE(job.runnable()) << job.subject->label() << ": " << job.measurements.at(0).note;
    EXPECT_LT(bytes_needed(job), 16e9) << job.subject->label();
  }
}

TEST(RoutinePlan, GivesTheReasonWhenACaseCannotRun) {
  EXPECT_THAT(dry_run({"--operation=lu", "--dtype=s8"}), ContainsRegex("cannot run: lu_factor: A is s8.*failed$"));
  EXPECT_THAT(dry_run({"--operation=refined_solve", "--dtype=f32"}), HasSubstr("must be f64 or c128"));
  EXPECT_THAT(dry_run({"--operation=trsm", "--n=2147483647", "--batch_count=2147483647"}),
              HasSubstr("more than any GPU has"));
}

TEST(RoutinePlan, ASweepListsConfigurations) {
  EXPECT_THAT(dry_run({"--operation=lu", "--n=1024", "--sweep=2"}),
              ContainsRegex("f32  ..panel = 128, .look_ahead = true..*f32  ..panel = 64, .look_ahead = true"));
  EXPECT_THAT(dry_run({"--operation=syrk", "--n=1024", "--sweep=2"}),
              ContainsRegex("f32  \\{\\}.*f32  ..tile = .*succeeded$"));
  EXPECT_THAT(dry_run({"--operation=lu", "--n=1024"}), Not(HasSubstr("panel")));
}

TEST(RoutineCompile, ASecondRunFindsEveryKernelInTheCache) {
  const Words words{"compile", "--device=gpu", "--operation=cholesky", "--n=9,13", "--arch=90", "--sms=132"};
  EXPECT_THAT(run_tool(words), ContainsRegex("2 of 2 cases are covered. Distinct kernels: 1,.*succeeded$"));
  EXPECT_THAT(run_tool(words), HasSubstr("1 already cached and 0 compiled"));
}

using RoutineProfile = test::RuntimeTest;
RUN_ON(RoutineProfile, test::kGpu, test::kEmulator);

/// Every case must be right, and on a GPU so must its peer.
void expect_right(runtime::DeviceKind device, const std::vector<Words>& commands) {
  const bool emulated = device == runtime::DeviceKind::emulator;
  for (Words words : commands) {
    words.insert(words.begin(), {"profile", "--quick", emulated ? "--device=emu" : "--device=gpu"});
    if (!emulated) words.emplace_back("--rounds=1");
    const std::string text = run_tool(words);
    EXPECT_THAT(text, ContainsRegex(" ok .*succeeded$")) << text;
    if (!cusolver_version().starts_with("none")) {
      EXPECT_THAT(text, Not(HasSubstr("no peer"))) << text;
    }
  }
}

TEST_P(RoutineProfile, ChecksEveryRoutine) {
  const std::string type = "--dtype=c128";  // It tells a transpose from an adjoint.
  expect_right(GetParam(),
               {{"--operation=gemv", "--m=21", "--n=13", "--beta=0,2", type},
                {"--operation=syrk,herk,syr2k,her2k", "--n=21", "--k=13", "--alpha=-2", "--beta=0.5", type},
                {"--operation=symm,hemm", "--n=21", "--rhs=3", "--triangle=lower,upper", type},
                {"--operation=trmm,trsm", "--n=21", "--rhs=3", "--diagonal=stored,unit", "--alpha=3", type},
                {"--operation=cholesky,cholesky_solve", "--n=21", "--triangle=lower,upper", "--batch_count=1,3", type},
                {"--operation=lu", "--m=13,21,30", "--n=21", "--batch_count=1,3", type},
                {"--operation=lu_solve", "--n=21", "--rhs=3", "--side=left,right", type}});
}

TEST_P(RoutineProfile, ChecksEachConfigurationOfASweep) {
  expect_right(GetParam(), {{"--operation=cholesky,syrk", "--n=70", "--dtype=c128", "--sweep=2"}});
}

using RoutineBaselines = test::RuntimeTest;
RUN_ON(RoutineBaselines, test::kGpu);

// A batch of 65 leaves the peers only their batched forms.
TEST_P(RoutineBaselines, AreRightForEveryOrderAndInBatches) {
  const std::string type = "--dtype=c128";
  const std::string orders = "--order=column,row,rc,cr";
  expect_right(GetParam(),
               {{"--operation=gemv", "--m=21", "--n=13", "--order=column,row", "--batch_count=1,65", type},
                {"--operation=syrk,herk,syr2k,her2k", "--n=21", "--k=13", orders, type},
                {"--operation=symm,hemm,trmm,trsm", "--n=21", "--rhs=3", "--side=left,right", orders, type},
                {"--operation=herk,trsm,cholesky,cholesky_solve,lu,lu_solve", "--n=21", "--batch_count=65", type},
                {"--operation=refined_solve", "--n=21", type}});
}

}  // namespace
}  // namespace kukri::cli
