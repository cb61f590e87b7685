// An operation that gives only its fields and its problem.
#include "command.hpp"
#include "runtime/ops/gemm/kernels.hpp"
#include "support/empty_cache.hpp"

namespace kukri::cli {
namespace {

struct ScaleProblem {
  AnyView x;
};
KUKRI_FIELDS(ScaleProblem, x);

struct ScaleConfig {
  int threads = 256;
  bool vectorised = false;
};
KUKRI_FIELDS(ScaleConfig, threads, vectorised);

/// It cannot be tuned, and borrows a kernel that is never launched.
struct ScaleOperation {
  using Problem = ScaleProblem;
  using Config = ScaleConfig;

  static Status check(const Problem& problem) {
    return problem.x.data != nullptr && !is_integer(problem.x.type)
               ? Status{}
               : Status::error(StatusCode::invalid_argument, "x is of integers");
  }
  static Execution execution(const Problem& /*problem*/) { return {}; }
  static bool is_empty(const Problem& problem) { return problem.x.empty(); }
  static Status choose(const Problem& problem, const DeviceInfo& /*target*/, Config& config) {
    config.vectorised = problem.x.cols % 8 == 0;
    return {};
  }
  static Status enqueue(runtime::Context& context, const Problem& /*problem*/, const Config& /*config*/) {
    const Kernel* loaded = nullptr;
    return context.load(runtime::zero_rows_kernel(), loaded);
  }
};

struct ScaleCase final : Case {
  int length = 4096;
  DataType dtype = DataType::bf16;

  void read(Fields& fields) override {
    fields.add({"length", "LIST", "Elements (4096)"}, length);
    fields.add({"dtype", "TYPE,...", "bf16"}, dtype);
  }
  [[nodiscard]] std::unique_ptr<AnyProblem> problem() const override {
    return any_problem<ScaleOperation>({AnyView(nullptr, dtype, {1, length, length, 1})});
  }
};

class MinimalOperation : public test::EmptyCacheTest {
 protected:
  MinimalOperation() { benchmarks.push_back({{"scalings", {"scale"}}, make_case<ScaleCase>}); }
  void TearDown() override {
    runtime::choose_platform(nullptr);
    EmptyCacheTest::TearDown();
  }

  Benchmarks benchmarks = all_benchmarks();
  test::ScopedVariable device_variable{"KUKRI_DEVICE", nullptr};
};

TEST_F(MinimalOperation, GetsFlagsADryRunAndCompiling) {
  EXPECT_THAT(run_tool({"profile", "--help"}, benchmarks),
              ContainsRegex("Scalings .they also take --dtype .bf16..:.*--length LIST"));
  const std::string text =
      run_tool({"profile", "--dry-run", "--sweep", "--operation=scale", "--length=8", "--dtype=f32,s8"}, benchmarks);
  EXPECT_THAT(text, HasSubstr("scale length=8 dtype=f32  {.threads = 256, .vectorised = true}\n"));
  EXPECT_THAT(text, HasSubstr("scale length=8 dtype=s8   cannot run: x is of integers\nfailed"));
  EXPECT_THAT(run_tool({"compile", "--operation=scale", "--length=7:9"}, benchmarks),
              ContainsRegex("3 of 3 cases are covered. Distinct kernels: 1,.*succeeded$"));
  EXPECT_THAT(run_tool({"compile", "--length=7"}, benchmarks), HasSubstr("is for scalings: add --operation=scale"));
}

TEST_F(MinimalOperation, GetsCaseFiles) {
  const auto cases = parse_case_file("operation,dtype\nscale,f16", schemas_of(benchmarks));
  EXPECT_THAT(labels(complete_cases(cases, benchmarks)), ElementsAre("scale length=4096 dtype=f16"));
}

TEST_F(MinimalOperation, IsNeitherTimedNorTuned) {
  for (const Words& words :
       {Words{"profile", "--operation=scale"}, Words{"tune", "--operation=scale", "--output=unused.json"}}) {
    EXPECT_EQ(run_tool(words, benchmarks),
              "stopped: the tool cannot check or time scalings: use kukri compile, or kukri profile --dry-run");
  }
}

}  // namespace
}  // namespace kukri::cli
