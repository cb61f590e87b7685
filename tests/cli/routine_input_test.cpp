// BLAS routines and solvers as flags and case files give them.
#include "cli/harness/report.hpp"
#include "cli/ops/linalg/shape.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

Words labels_of(const Words& words) { return labels(cases_of(words)); }

TEST(RoutineFlags, ListsGiveTheirCrossProduct) {
  EXPECT_THAT(labels_of({"--operation=Cholesky, lu", "--n=8:16:8"}),
              ElementsAre("cholesky n=8 f32", "cholesky n=16 f32", "lu_factor n=8 f32", "lu_factor n=16 f32"));
  EXPECT_THAT(labels_of({"--operation=trsm", "--rhs=7", "--dtype=f32x3", "--order=rc", "--side=right",
                         "--triangle=upper", "--diagonal=unit", "--batch_count=3", "--alpha=-2"}),
              ElementsAre("trsm n=4096 rhs=7 f32x3 rc right upper unit batch=3 alpha=-2"));
  EXPECT_THAT(labels_of({"--operation=syrk", "--n=5", "--k=9", "--dtype=bf16", "--D=f32", "--beta=1", "--order=row"}),
              ElementsAre("syrk n=5 k=9 bf16 row beta=1 D=f32"));
  EXPECT_THAT(labels_of({"--operation=refined_solve", "--precision=tf32"}),
              ElementsAre("refined_solve n=4096 f64 tf32"));
  EXPECT_EQ(cases_of({"--operation=gemv", "--peer=none"}).at(0)->baseline, "none");
}

TEST(RoutineFlags, SizesGiveTheShapesAndTheRate) {
  const auto describe = [](const Words& words) {
    const auto shape = shape_of<RoutineShape>(words);
    return fmt::format("{}x{} {}x{} {}x{} {:.0f}", shape.size_of_a().rows, shape.size_of_a().cols,
                       shape.size_of_b().rows, shape.size_of_b().cols, shape.size_of_d().rows, shape.size_of_d().cols,
                       shape.operations());
  };
  EXPECT_EQ(describe({"--operation=gemv", "--m=5", "--n=3"}), "5x3 3x1 5x1 30");
  EXPECT_EQ(describe({"--operation=her2k", "--n=3", "--k=5", "--dtype=c64"}), "3x5 3x5 3x3 360");
  EXPECT_EQ(describe({"--operation=symm", "--n=3", "--rhs=5", "--side=right"}), "3x3 5x3 5x3 90");
  EXPECT_EQ(describe({"--operation=trsm", "--n=3"}), "3x3 0x0 3x3 27");
  EXPECT_EQ(describe({"--operation=cholesky", "--n=3", "--batch_count=2"}), "0x0 0x0 3x3 18");
  EXPECT_EQ(describe({"--operation=lu", "--n=3"}), "0x0 0x0 3x3 18");
  EXPECT_EQ(describe({"--operation=lu", "--m=5", "--n=3"}), "0x0 0x0 5x3 36");
  EXPECT_EQ(describe({"--operation=lu_solve", "--n=3"}), "3x3 0x0 3x1 18");
  EXPECT_EQ(describe({"--operation=refined_solve", "--n=3", "--rhs=2"}), "3x3 3x2 3x2 54");
}

TEST(RoutineFlags, BadOnesAreNamed) {
  const std::pair<Words, const char*> table[] = {
      {{"--operation=potrf"}, "'potrf' is not one of gemm, conv1d, conv2d, conv3d, gemv, syrk"},
      {{"--operation=lu,gemm"}, "'gemm' is not one of gemv"},
      {{"--operation=cholesky", "--k=4"}, "--k: it is not for cholesky, only for syrk, herk, syr2k, her2k"},
      {{"--operation=lu", "--triangle=upper"}, "--triangle: it is not for lu_factor"},
      {{"--operation=trsm", "--beta=1"}, "--beta: it is not for trsm"},
      {{"--operation=trsm", "--side=top"}, "'top' is not one of left, right"},
      {{"--operation=trsm", "--rhs=0"}, "--rhs: '0' is not a whole number"},
      {{"--operation=lu", "--order=rc"}, "lu_factor has one matrix"},
      {{"--operation=lu", "--dtype=f32*f64"}, "must be one type"},
      {{"--operation=lu", "--dtype=tf32", "--precision=f32x3"}, "disagree"},
      {{"--operation=lu", "--A=f32"}, "--A is for GEMMs, not BLAS routines and solvers"},
      {{"--operation=lu", "--swap"}, "--swap is for GEMMs"},
      {{"--operation=lu", "--images=2"}, "--images is for convolutions"},
      {{"--operation=lu", "--peer=best"}, "'best' is not one of vendor, none"},
      {{"--side=left"}, "--side is for BLAS routines and solvers: add --operation"},
      {{bench_cases("gemm.csv"), "--operation=lu"}, "holds GEMMs"},
      {{bench_cases("solver.csv"), "--operation=gemm"}, "holds BLAS routines and solvers"},
      {{bench_cases("solver.csv"), "--suite=solver", "--operation=gemv"}, "has no such case"}};
  for (const auto& [words, message] : table) EXPECT_THAT(refusal(cases_of, words), HasSubstr(message));
}

TEST(RoutineFile, TheOperationSelectsAmongItsCases) {
  EXPECT_THAT(labels_of({bench_cases("solver.csv"), "--suite=solver,solver_f32x3", "--operation=lu"}),
              ElementsAre("lu_factor n=4096 f32", "lu_factor n=4096 f64", "lu_factor n=16384 f32",
                          "lu_factor n=16384 f64", "lu_factor n=4096 f32x3", "lu_factor n=16384 f32x3"));
}

TEST(RoutineFile, TheOutputsDescriptionOfACaseIsThatCase) {
  Cases cases = cases_of({bench_cases("solver.csv")});
  for (const Words& words : {Words{"--operation=trmm", "--rhs=3", "--order=cr", "--side=right", "--triangle=upper",
                                   "--diagonal=unit", "--alpha=0.5"},
                             Words{"--operation=syrk", "--k=3", "--dtype=f16", "--D=f32", "--beta=-1"},
                             Words{"--operation=gemv", "--m=3"}}) {
    cases.push_back(cases_of(words).at(0));
    cases.back()->cells.front().second = "own";
  }
  EXPECT_EQ(contents(parse_cases(as_case_file(cases))), contents(cases));
}

TEST(RoutineFile, BadOnesGiveTheLineAndTheCause) {
  const std::pair<const char*, const char*> table[] = {
      {"operation,n\n", "there are no cases"},
      {"operation,n,layout\nlu,4,rc", "'layout' is not one of suite, operation"},
      {"operation,n\n,4", "line 2: column 'operation' has no value"},
      {"operation,n\nlu,", "line 2: column 'n' has no value"},
      {"operation,n\nlu,4\ngemm,4", "line 3: column 'operation': 'gemm' is not one of gemv"},
      {"operation,n,rhs\ntrsm,4,2\nlu,4,2", "line 3: column 'rhs': it is not for lu_factor"}};
  for (const auto& [text, message] : table) EXPECT_THAT(refusal(parse_cases, text), HasSubstr(message));
}

TEST(RoutineReport, EachRoutineOfASuiteHasItsMean) {
  std::vector<Job> jobs;
  for (const auto& subject : parse_cases("suite,operation,n\ns,lu,3000\ns,trsm,1000\ns,lu,6000")) {
    jobs.push_back({.subject = subject,
                    .measurements = {{.outcome = Outcome::right, .seconds = 1e-3, .error = 2e-7}},
                    .baseline_seconds = subject->cell("n") == "6000" ? 8e-3 : 2e-3,
                    .baseline_name = "getrf"});
  }
  EXPECT_EQ(summary(jobs),
            "s lu_factor: geometric mean 4.000, minimum 2.000 (lu_factor n=3000 f32), 2 of 2 cases compared\n"
            "s trsm: geometric mean 2.000, minimum 2.000 (trsm n=1000 f32), 1 of 1 cases compared\n");
  EXPECT_THAT(Table(jobs, Results::times).rows(jobs[0]),
              ::testing::ContainsRegex("1000.00 +18.00 +2000.00 +2.000 +2.00e-07 .* ok +vs getrf"));
  EXPECT_THAT(csv_cells(jobs[0], jobs[0].measurements[0], "GPU"),
              ::testing::Contains(::testing::Pair("peer_engine", "getrf")));
}

}  // namespace
}  // namespace kukri::cli
