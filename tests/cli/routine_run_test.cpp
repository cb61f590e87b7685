// BLAS routines and solvers from the command line to the report.
#include <gmock/gmock.h>

#include <filesystem>

#include "cli/case_file.hpp"
#include "cli/case_text.hpp"
#include "cli/operands.hpp"
#include "cli/plan.hpp"
#include "cli/routine_peer.hpp"
#include "command.hpp"
#include "support/runtime.hpp"

namespace kukri::cli {
namespace {

using command::Words;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(RoutinePlan, TheBenchmarksNeedNoGpuToPlan) {
  const std::filesystem::path file = std::filesystem::path(__FILE__).parent_path() / "../../bench/solver.csv";
  for (const Job& job : plan_all(parse_cases(read_file(file)), {}, {})) {
    EXPECT_TRUE(job.runnable()) << label(job.gemm) << ": " << job.trials.at(0).note;
    EXPECT_LT(bytes_needed(job.gemm), 16e9) << label(job.gemm);
  }
}

TEST(RoutinePlan, GivesTheReasonWhenACaseCannotRun) {
  const auto dry_run = [](Words words) {
    words.insert(words.begin(), {"profile", "--device=gpu", "--dry-run"});
    return command::run(words);
  };
  EXPECT_THAT(dry_run({"--operation=lu", "--dtype=s8"}), ContainsRegex("cannot run: lu_factor: A is s8.*failed$"));
  EXPECT_THAT(dry_run({"--operation=refined_solve", "--dtype=f32"}), HasSubstr("must be f64 or c128"));
  EXPECT_THAT(dry_run({"--operation=trsm", "--n=2147483647", "--batch_count=2147483647"}),
              HasSubstr("more than any GPU has"));
}

TEST(RoutineCompile, ASecondRunFindsEveryKernelInTheCache) {
  const Words words{"compile", "--device=gpu", "--operation=cholesky", "--n=5,9", "--arch=90", "--sms=132"};
  EXPECT_THAT(command::run(words), ContainsRegex("2 of 2 cases are covered. Distinct kernels: 1,.*succeeded$"));
  EXPECT_THAT(command::run(words), HasSubstr("1 already cached and 0 compiled"));
}

using RoutineProfile = test::RuntimeTest;
RUN_ON(RoutineProfile, test::kGpu, test::kEmulator);

/// Every case must be right, and on a GPU so must its peer.
void expect_right(runtime::DeviceKind device, const std::vector<Words>& commands) {
  const bool emulated = device == runtime::DeviceKind::emulator;
  for (Words words : commands) {
    words.insert(words.begin(), {"profile", "--quick", emulated ? "--device=emu" : "--device=gpu"});
    if (!emulated) words.emplace_back("--rounds=1");
    const std::string text = command::run(words);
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

using RoutinePeers = test::RuntimeTest;
RUN_ON(RoutinePeers, test::kGpu);

// A batch of 65 leaves the peers only their batched forms.
TEST_P(RoutinePeers, AreRightForEveryOrderAndInBatches) {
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
