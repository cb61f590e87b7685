// The table, the summary and the CSV file.
#include <unistd.h>
#include <fstream>

#include "cli/harness/report.hpp"
#include "cli/ops/gemm/selection.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

Measurement timed(double seconds, Outcome outcome = Outcome::right) { return {any_config({}), outcome, "", seconds}; }

std::shared_ptr<Case> in_suite(const std::string& suite, int m = 4096) {
  return parse_cases("suite,m,n,k\n" + format_csv({suite, text_of(m), "4096", "4096"})).at(0);
}

Words values_in_csv(const Job& job) {
  Words row;
  for (const auto& [name, value] : csv_cells(job, job.measurements.at(0), "H100")) row.push_back(value);
  return row;
}

TEST(Report, TheSummaryCountsTheFastestRightMeasurementOfEachCase) {
  const std::vector<Job> jobs = {
      {.subject = in_suite("a"),
       .measurements = {timed(4), timed(1), timed(0.1, Outcome::wrong)},
       .baseline_seconds = 8},
      {.subject = in_suite("b"), .measurements = {timed(1)}},
      {.subject = in_suite("a", 7), .measurements = {timed(2)}, .baseline_seconds = 1},
      {.subject = in_suite("a"), .measurements = {{.outcome = Outcome::not_run}}},
  };
  EXPECT_EQ(summary(jobs),
            "a: geometric mean 2.000, minimum 0.500 (7x4096x4096 bf16 rc), 2 of 3 cases compared\n"
            "b: 0 of 1 cases compared\n");
}

TEST(Report, ASweepsSummarySaysHowFarThePlannerIsFromTheBest) {
  const AnyConfig first = any_config({.swap = true});
  const auto swept = [&](int m, double first_seconds, Outcome outcome) {
    return Job{.subject = in_suite("a", m),
               .measurements = {{first, outcome, "", first_seconds}, timed(2)},
               .first_choice = first};
  };
  EXPECT_THAT(summary({swept(1, 1, Outcome::right), swept(2, 3, Outcome::right), swept(3, 9, Outcome::wrong)}),
              HasSubstr("first choice over the best: mean 1.250, maximum 1.500 (2x4096x4096 bf16 rc)\n"));
}

TEST(Report, TheTableLinesUpAndStarsTheBest) {
  const Job job{.subject = cases_of({"--m=1000", "--n=1000", "--k=1000"}).at(0),
                .measurements = {timed(8e-6), timed(4e-6), {.outcome = Outcome::not_run, .note = "why"}},
                .baseline_seconds = 5e-6};
  const Table table({job}, Results::times);
  EXPECT_EQ(table.header() + table.rows(job),
            R"(case                      kukri us  TFLOP/s    peer us  speed-up  check   Config
1000x1000x1000 bf16 rc        8.00   250.00       5.00     0.625  ok      {.tile = {128, 128, 64}}
1000x1000x1000 bf16 rc        4.00   500.00       5.00     1.250* ok      {.tile = {128, 128, 64}}
1000x1000x1000 bf16 rc           -        -       5.00         -  not run why
)");
}

TEST(Report, F32RowsHaveErrorsAndARowWithoutAPeerSaysWhy) {
  const Job job{.subject = cases_of({"--A=f32", "--precision=f32x3"}).at(0),
                .measurements = {{any_config({}), Outcome::right, "", 1e-3, 3e-7}},
                .baseline_seconds = 2e-3,
                .baseline_error = 1e-6};
  const Job alone{.subject = cases_of({}).at(0), .measurements = {timed(1e-3)}, .baseline_note = "it cannot"};
  const Table table({job, alone}, Results::times);
  EXPECT_THAT(table.header(), HasSubstr("speed-up  RMS error  peer error  check"));
  EXPECT_THAT(table.rows(job), HasSubstr("2.000   3.00e-07    1.00e-06  ok"));
  EXPECT_THAT(table.rows(alone), ::testing::ContainsRegex(" no peer +- +- +- +ok .*: no peer: it cannot"));
  EXPECT_THAT(values_in_csv(job), ::testing::IsSupersetOf({"f32x3", "3.00e-07", "1.00e-06"}));
}

TEST(Report, ACsvRowSurvivesBeingReadBack) {
  const Job job{
      .subject = in_suite("a \"b\""), .measurements = {timed(1e-3)}, .baseline_note = "two\nlines, one comma"};
  const std::vector<std::string> row = values_in_csv(job);
  EXPECT_THAT(row, ::testing::IsSupersetOf({"1000.00", "137.44", "ok", "{.tile = {128, 128, 64}}"}));
  EXPECT_EQ(CsvReader(format_csv(row)).next().value().fields, row);
}

TEST(Report, EachOperationHasItsColumns) {
  const auto header = [](const char* operation) {
    std::string names;
    for (const auto& [name, value] : csv_cells({cases_of({operation}).at(0)}, {}, ""))
      names = joined(names, ",", std::string(name));
    return names;
  };
  const std::string results = "peer,kukri_us,tflops,peer_us,speed_up,rms_error,peer_rms_error,check,config,note,gpu";
  EXPECT_EQ(header("--operation=gemm"),
            "suite,m,n,k,batch,A,B,C,D,alpha,beta,precision,scales,epilogue,groups,weights,group_size,zero_points," +
                results);
  EXPECT_EQ(header("--operation=conv2d"),
            "suite,operation,pass,images,channels,size,filters,filter_size,stride,padding,padding_after,"
            "dilation,groups,layout,dtype,precision,output,epilogue,route,peer_engine," +
                results);
  EXPECT_EQ(
      header("--operation=lu"),
      "suite,operation,m,n,k,rhs,batch,dtype,precision,output,order,side,triangle,diagonal,alpha,beta,peer_engine," +
          results);
}

TEST(Report, InfoNeedsNoGpu) {
  EXPECT_THAT(run_tool({"info"}),
              ::testing::ContainsRegex("GPU.*Emulator.*NVRTC +1[0-9]\\..*cuBLASLt +1[0-9]\\..*Kernel cache"));
}

class CsvFile : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path); }

  static void add_row(const std::filesystem::path& file, IfExists if_exists) {
    CsvWriter writer(file, if_exists, {"x", "y"});
    writer.write({"1", "2"});
    EXPECT_THAT(read_file(file), ::testing::EndsWith("1,2\n")) << "while the file is still open";
  }

  std::filesystem::path path = ::testing::TempDir() + "kukri-csv-" + std::to_string(getpid());
};

TEST_F(CsvFile, IsReplacedOnlyOnRequest) {
  std::ofstream(path) << "precious";
  EXPECT_THAT(refusal(add_row, path, IfExists::refuse), HasSubstr("--overwrite"));
  EXPECT_THAT(refusal(add_row, path, IfExists::append), HasSubstr("other columns"));
  EXPECT_EQ(read_file(path), "precious");
  add_row(path, IfExists::overwrite);
  EXPECT_EQ(read_file(path), "x,y\n1,2\n");
}

TEST_F(CsvFile, GetsOneHeaderAndWholeLinesWhenAppendedTo) {
  add_row(path, IfExists::append);
  std::ofstream(path, std::ios::app) << "3,4";
  add_row(path, IfExists::append);
  EXPECT_EQ(read_file(path), "x,y\n1,2\n3,4\n1,2\n");
}

TEST_F(CsvFile, FailsAtOnceIfItCannotBeWritten) {
  EXPECT_THAT(refusal(add_row, path / "no-folder.csv", IfExists::refuse), HasSubstr("cannot write"));
}

}  // namespace
}  // namespace kukri::cli
