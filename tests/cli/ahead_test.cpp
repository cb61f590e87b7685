// What the tool does ahead of a program's run: `kukri tune`, `kukri compile` and `kukri profile --explain`.
#include <fstream>

#include <kukri/runtime.hpp>

#include "cli/ops/gemm/selection.hpp"
#include "command.hpp"
#include "runtime/jit/cache.hpp"
#include "support/empty_cache.hpp"

namespace kukri::cli {
namespace {

using gemm::Config;

const Words kCase{"--m=300", "--n=400", "--k=512"};
constexpr Config kNoCandidate{.tile = {64, 24, 32}};

class Ahead : public test::EmptyCacheTest {
 protected:
  void TearDown() override {
    runtime::choose_platform(nullptr);
    runtime::reset_tuning();
    EmptyCacheTest::TearDown();
  }

  [[nodiscard]] std::string file() const { return folder / "tuning.json"; }
  [[nodiscard]] runtime::TuningTable entries() const {
    runtime::TuningTable table;
    EXPECT_OK(runtime::read_tuning_file(file(), table));
    return table;
  }
  /// The file's configuration for the case, as text, and its microseconds.
  [[nodiscard]] std::string entry_for(const Words& flags) const {
    const std::unique_ptr<AnyProblem> problem = cases_of(flags).at(0)->problem();
    const std::optional<AnyConfig> config = problem->find_tuned(entries(), {});
    return config ? fmt::format("{} {}", config->label(),
                                entries().at(problem->tuning_entry(*config, {}).first).microseconds)
                  : "none";
  }
  void save(const Words& flags, const Config& config, const DeviceInfo& target = {}) const {
    runtime::TuningTable table{cases_of(flags).at(0)->problem()->tuning_entry(any_config(config), target)};
    table.begin()->second.microseconds = 7;
    ASSERT_OK(runtime::merge_into_tuning_file(file(), table));
  }

  /// Tunes for an H100, where `judge` stands in for the GPU and may change each measurement from being right in 10 us.
  std::string tune_by(const std::vector<Words>& cases,
                      const std::function<void(const Job&, Measurement&)>& judge) const {
    return output_of([&] {
      std::vector<Job> jobs;
      for (const Words& flags : cases) jobs.push_back({cases_of(flags).at(0)});
      plan_tuning(jobs, 12, {}, file());
      return tune_jobs(jobs, {}, file(), [&](Job& job) {
        for (Measurement& each : job.measurements) {
          EXPECT_EQ(each.outcome, Outcome::planned)
              << job.subject->label() << " " << each.config.label() << ": " << each.note;
          EXPECT_FALSE(each.needed.kernels.empty());
          each.outcome = Outcome::right;
          each.seconds = 10e-6;
          judge(job, each);
        }
      });
    });
  }

  test::ScopedVariable device_variable{"KUKRI_DEVICE", nullptr};
  test::ScopedVariable tuning_variable{"KUKRI_TUNING_FILE", nullptr};
};

TEST_F(Ahead, TuneSavesTheRightKernelThatWinsAtTheFullPace) {
  const std::vector<AnyConfig> candidates = cases_of(kCase).at(0)->problem()->candidates({});
  std::vector<ptrdiff_t> finalists;
  const std::string text = tune_by({kCase}, [&](const Job& job, Measurement& each) {
    const auto place = std::ranges::find(candidates, each.config) - candidates.begin();
    if (job.quick) {
      each.seconds = 1e-6 * static_cast<double>(20 - place);
      if (place == 11) each = {each.config, Outcome::wrong, "D is off", 1e-9};
    } else {
      finalists.push_back(place);
      if (place == 8) each.seconds = 8e-6;
    }
  });
  EXPECT_THAT(finalists, ElementsAre(10, 9, 8, 7, 0));
  EXPECT_EQ(entries().size(), 1U);
  EXPECT_EQ(entry_for(kCase), candidates[8].label() + " 8");
  EXPECT_THAT(text, ContainsRegex("WRONG: D is off.*300x400x512 bf16 rc +10.00 +8.00 +1.250 .*1 of 1 .*failed$"));
}

TEST_F(Ahead, TuneRacesThePresentEntryAndSavesAsItGoes) {
  save(kCase, kNoCandidate);
  save({"--m=1"}, {});
  const std::string text = tune_by({kCase, {"--m=2"}}, [&](const Job& job, Measurement& each) {
    if (job.subject->cell("m") == "2") throw std::runtime_error("the GPU fell off the bus");
    if (each.config == any_config(kNoCandidate)) each.seconds = job.quick ? 99e-6 : 5e-6;
  });
  EXPECT_THAT(text, HasSubstr("stopped: 2x4096x4096 bf16 rc: the GPU fell off"));
  EXPECT_EQ(entry_for(kCase), "{.tile = {64, 24, 32}} 5");
  EXPECT_EQ(entry_for({"--m=1"}), "{.tile = {128, 128, 64}} 7");
  EXPECT_EQ(entries().size(), 2U);
}

TEST_F(Ahead, TuneServesConvolutionsRoutinesAndSolvers) {
  const Words cases[] = {{"--operation=conv2d"},
                         {"--operation=conv2d", "--pass=weight_gradient", "--dtype=tf32"},
                         {"--operation=conv2d", "--filter_size=1", "--pass=data_gradient"},
                         {"--operation=conv1d", "--groups=128"},
                         {"--operation=syrk", "--n=1024", "--dtype=bf16"},
                         {"--operation=trsm", "--n=1024", "--dtype=f64", "--order=row"},
                         {"--operation=symm", "--n=1024", "--dtype=f32x3"},
                         {"--operation=cholesky", "--n=1024"},
                         {"--operation=refined_solve", "--n=600"}};
  for (const Words& flags : cases) {
    SCOPED_TRACE(::testing::PrintToString(flags));
    const AnyConfig second = cases_of(flags).at(0)->problem()->candidates({}).at(1);
    const std::string text = tune_by({flags}, [&](const Job&, Measurement& each) {
      if (each.config == second) each.seconds = 5e-6;
    });
    EXPECT_THAT(text, ContainsRegex(" 10.00 +5.00 +2.000 .*1 of 1 cases are tuned.*succeeded$"));
    EXPECT_EQ(entry_for(flags), second.label() + " 5");
    ASSERT_OK(load_tuning(file().c_str()));
    EXPECT_EQ(planned(flags).measurements.at(0).config.label(), second.label());
  }
  EXPECT_EQ(entries().size(), std::size(cases));
}

TEST_F(Ahead, TuneSavesNothingWithoutARightKernel) {
  const std::string text = tune_by({kCase, {"--B=f16:row"}}, [](const Job& job, Measurement& each) {
    if (!job.quick) each.outcome = Outcome::wrong;
  });
  EXPECT_THAT(text, ContainsRegex("f16 rr: not run: .*0 of 2 .*failed$"));
  EXPECT_THAT(entries(), ::testing::IsEmpty());
}

TEST_F(Ahead, TuneLeavesAnotherKindOfFileAlone) {
  std::ofstream(file()) << "precious";
  EXPECT_THAT(tune_by({kCase}, [](const Job&, Measurement&) { FAIL(); }),
              ContainsRegex("^stopped: tuning file .* not JSON"));
  EXPECT_EQ(read_file(file()), "precious");
}

TEST_F(Ahead, TuneAndProfileAgreeOnAGpu) {
  if (DeviceInfo info; !runtime::kGpuPlatform.device().describe(info).ok()) GTEST_SKIP() << "no GPU";
  tuning_variable.set(file().c_str());
  EXPECT_THAT(run_tool({"tune", "--m=64", "--n=512", "--k=1024,1001", "--candidates=6", "--rounds=3"}),
              ContainsRegex("2 of 2 cases are tuned.*succeeded$"));
  EXPECT_THAT(run_tool({"profile", "--m=64", "--n=512", "--k=1024", "--peer=best", "--explain", "--rounds=3"}),
              ContainsRegex("chosen by the tuning file.*1 of 1 cases compared.*succeeded$"));
  for (const Words& flags : {Words{"--operation=conv2d", "--images=2"}, Words{"--operation=syrk,trsm,lu", "--n=600"}}) {
    Words tune{"tune", "--candidates=3", "--rounds=3"};
    tune.insert(tune.end(), flags.begin(), flags.end());
    EXPECT_THAT(run_tool(tune), ContainsRegex("(1 of 1|3 of 3) cases are tuned.*succeeded$"));
  }
}

TEST_F(Ahead, CompileCountsKernelsAndNotCasesOrSlices) {
  const Words words{"compile",     "--arch=sm_90a", "--sms=132", "--m=1:64",      "--n=64",
                    "--k=512,513", "--cta_m=64",    "--cta_n=8", "--slices=1,2,3"};
  EXPECT_THAT(run_tool(words),
              ContainsRegex("128 of 128 .* kernels: 3, of which 0 already cached and 3 comp.*succeeded$"));
  EXPECT_EQ(runtime::cache_usage().kernels, 3U);
  const test::ScopedVariable no_compile("KUKRI_NO_COMPILE", "1");
  EXPECT_THAT(run_tool(words), ContainsRegex("kernels: 3, of which 3 already cached and 0 compiled.succeeded$"));
}

TEST_F(Ahead, CompileFollowsTheTargetAndTheTuningFile) {
  const test::ScopedVariable no_compile("KUKRI_NO_COMPILE", "1");  // The error then names the kernel.
  save(kCase, kNoCandidate, {.sm_count = 114});
  const auto compile_for = [&](const char* arch, const char* sms) {
    return run_tool({"compile", "--m=300", "--n=400", "--k=512", arch, sms, "--tuning=" + file()});
  };
  EXPECT_THAT(compile_for("--arch=90", "--sms=114"), ContainsRegex("64, 24, 32.*0 of 1 cases.*failed$"));
  EXPECT_THAT(compile_for("--arch=90", "--sms=132"), ::testing::Not(HasSubstr("64, 24, 32")));
  EXPECT_THAT(compile_for("--arch=8.6", "--sms=84"), ContainsRegex("ampere.* on sm_86"));
}

TEST_F(Ahead, CompileNeedsACacheThatKeepsItsWork) {
  std::ofstream(file()) << "in the way";
  cache.set((file() + "/cache").c_str());
  EXPECT_THAT(run_tool({"compile"}), ContainsRegex("^stopped: the kernel cache .* cannot be written"));
}

TEST_F(Ahead, ExplainSaysWhoChoseAndWhatIsRepacked) {
  DeviceInfo target;
  if (!runtime::kGpuPlatform.device().describe(target).ok()) target = {};
  if (target.capability != 90) GTEST_SKIP() << "needs an sm_90a GPU, or none";
  const Words words{"profile", "--dry-run", "--explain", "--m=300", "--n=400", "--k=512,513"};
  EXPECT_THAT(run_tool(words),
              ContainsRegex("x512 .*by the planner.*repacks nothing.*waves +multiply .*total.*[0-9]\\* "
                            ".*x513 .*repacks A and B, and needs [1-9].*succeeded$"));
  save(kCase, kNoCandidate, target);
  tuning_variable.set(file().c_str());
  EXPECT_THAT(run_tool(words), ContainsRegex("x512 bf16 rc  ..tile = .64, 24, 32.*by the tuning file .* took 7.00 us.*"
                                             "[0-9]\\* ..tile = .64, 24, 32.*x513 .*has no entry"));
}

TEST_F(Ahead, FlagsAreReadAndMistakesNamed) {
  EXPECT_THAT(cases_of({"--peer=Best"}).at(0)->baseline_notes().libraries, ElementsAre(HasSubstr("its first 8")));
  const std::pair<Words, const char*> table[] = {
      {{"profile", "--peer=all"}, "--peer: 'all' is not one of first, best, plain"},
      {{"profile", "--dry-run", "--tuning=missing.json"}, "tuning file 'missing.json': No such file"},
      {{"tune"}, "add --output=FILE.json or set KUKRI_TUNING_FILE"},
      {{"tune", "--output=t.json", "--candidates=0"}, "--candidates: '0'"},
      {{"tune", "--sweep"}, "see kukri tune --help"},
      {{"compile", "--arch=hopper"}, "--arch: 'hopper' is not a compute capability"},
      {{"compile", "--arch=91", "--sms=1"}, "--arch: 91 is not one of 75, 80"},
      {{"compile", "--arch=87"}, "--arch needs --sms"},
      {{"compile", "--sms=0"}, "--sms: '0'"},
      {{"compile", "--m=2147483647", "--n=2147483647"}, "more than any GPU has"},
  };
  for (const auto& [words, message] : table) EXPECT_THAT(run_tool(words), HasSubstr(message));

  save(kCase, {});
  tuning_variable.set(file().c_str());
  EXPECT_THAT(run_tool({"tune", "--m=2147483647", "--n=2147483647"}), ContainsRegex("needs a GPU|of GPU memory"));
  EXPECT_THAT(run_tool({"profile", "--overwrite", "--output=" + file()}), HasSubstr("is the tuning file"));
  device_variable.set("emu");
  EXPECT_THAT(run_tool({"tune"}), HasSubstr("the emulator times nothing"));
}

}  // namespace
}  // namespace kukri::cli
