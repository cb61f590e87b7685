// What the tool does ahead of a program's run: `kukri tune`, `kukri compile` and `kukri profile --explain`.
#include <gmock/gmock.h>

#include <fstream>

#include "../runtime/empty_cache.hpp"
#include "cli/operands.hpp"
#include "cli/tune.hpp"
#include "command.hpp"
#include "runtime/exec/tuning.hpp"
#include "runtime/jit/cache.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::cli {
namespace {

using namespace command;
using gemm::Config;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

const Case kCase{.m = 300, .n = 400, .k = 512};
constexpr Config kOffTheMenu{.tile = {64, 24, 32}};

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
  static runtime::TuningKey key(const Case& gemm, const DeviceInfo& target = {}) {
    return runtime::tuning_key(outline_of(gemm), target);
  }
  void save(const Case& gemm, const Config& config, const DeviceInfo& target = {}) const {
    runtime::TuningTable table{{key(gemm, target), {config, 7}}};
    ASSERT_OK(runtime::merge_into_tuning_file(file(), table));
  }

  /// Tunes for an H100, where `judge` stands in for the GPU and may change each trial from being right in 10 us.
  std::string tune_by(const std::vector<Case>& cases, const std::function<void(const Job&, Trial&)>& judge) const {
    return output_of([&] {
      std::vector<Job> jobs = plan_tuning({.cases = cases, .candidates = 12, .output = file()}, {});
      return tune_jobs(jobs, {}, file(), [&](Job& job) {
        for (Trial& trial : job.trials) {
          trial = {trial.config, Outcome::right, "", 10e-6};
          judge(job, trial);
        }
      });
    });
  }

  test::ScopedVariable device_variable{"KUKRI_DEVICE", nullptr};
  test::ScopedVariable tuning_variable{"KUKRI_TUNING_FILE", nullptr};
};

TEST_F(Ahead, TuneSavesTheRightKernelThatWinsAtTheFullPace) {
  const std::vector<Config> candidates = runtime::candidate_configs(outline_of(kCase), {});
  std::vector<Config> finalists;
  const std::string text = tune_by({kCase}, [&](const Job& job, Trial& trial) {
    const auto place = std::ranges::find(candidates, trial.config) - candidates.begin();
    if (job.gemm.quick) {
      trial.seconds = 1e-6 * static_cast<double>(20 - place);
      if (place == 11) trial = {trial.config, Outcome::wrong, "D is off", 1e-9};
    } else {
      finalists.push_back(trial.config.value());
      if (place == 8) trial.seconds = 8e-6;
    }
  });
  EXPECT_THAT(finalists,
              ::testing::ElementsAre(candidates[10], candidates[9], candidates[8], candidates[7], candidates[0]));
  EXPECT_EQ(entries(), (runtime::TuningTable{{key(kCase), {candidates[8], 8}}}));
  EXPECT_THAT(text, ContainsRegex("WRONG: D is off.*300x400x512 bf16 rc +10.00 +8.00 +1.250 .*1 of 1 .*failed$"));
}

TEST_F(Ahead, TuneRacesThePresentEntryAndSavesAsItGoes) {
  save(kCase, kOffTheMenu);
  save({.m = 1}, {});
  const std::string text = tune_by({kCase, {.m = 2}}, [&](const Job& job, Trial& trial) {
    if (job.gemm.m == 2) throw std::runtime_error("the GPU fell off the bus");
    if (trial.config == kOffTheMenu) trial.seconds = job.gemm.quick ? 99e-6 : 5e-6;
  });
  EXPECT_THAT(text, HasSubstr("stopped: 2x4096x4096 bf16 rc: the GPU fell off"));
  EXPECT_EQ(entries(), (runtime::TuningTable{{key(kCase), {kOffTheMenu, 5}}, {key({.m = 1}), {{}, 7}}}));
}

TEST_F(Ahead, TuneSavesNothingWithoutARightKernel) {
  const std::string text = tune_by({kCase, {.b = {DataType::f16}}}, [](const Job& job, Trial& trial) {
    if (!job.gemm.quick) trial.outcome = Outcome::wrong;
  });
  EXPECT_THAT(text, ContainsRegex("f16 rr: not run: .*0 of 2 .*failed$"));
  EXPECT_THAT(entries(), ::testing::IsEmpty());
}

TEST_F(Ahead, TuneLeavesAnotherKindOfFileAlone) {
  std::ofstream(file()) << "precious";
  EXPECT_THAT(tune_by({kCase}, [](const Job&, Trial&) { FAIL(); }), ContainsRegex("^stopped: tuning file .* not JSON"));
  EXPECT_EQ(read_file(file()), "precious");
}

TEST_F(Ahead, TuneAndProfileAgreeOnAGpu) {
  if (DeviceInfo info; !runtime::kGpuPlatform.device().describe(info).ok()) GTEST_SKIP() << "no GPU";
  tuning_variable.set(file().c_str());
  EXPECT_THAT(run({"tune", "--m=64", "--n=512", "--k=1024,1001", "--candidates=6", "--rounds=3"}),
              ContainsRegex("2 of 2 cases are tuned.*succeeded$"));
  EXPECT_THAT(run({"profile", "--m=64", "--n=512", "--k=1024", "--peer=best", "--explain", "--rounds=3"}),
              ContainsRegex("chosen by the tuning file.*1 of 1 cases compared.*succeeded$"));
}

TEST_F(Ahead, CompileCountsKernelsAndNotCasesOrSlices) {
  const Words words{"compile",     "--arch=sm_90a", "--sms=132", "--m=1:64",      "--n=64",
                    "--k=512,513", "--cta_m=64",    "--cta_n=8", "--slices=1,2,3"};
  EXPECT_THAT(run(words), ContainsRegex("128 of 128 .* kernels: 3, of which 0 already cached and 3 comp.*succeeded$"));
  EXPECT_EQ(runtime::cache_usage().kernels, 3U);
  const test::ScopedVariable no_compile("KUKRI_NO_COMPILE", "1");
  EXPECT_THAT(run(words), ContainsRegex("kernels: 3, of which 3 already cached and 0 compiled.succeeded$"));
}

TEST_F(Ahead, CompileFollowsTheTargetAndTheTuningFile) {
  const test::ScopedVariable no_compile("KUKRI_NO_COMPILE", "1");  // The error then names the kernel.
  save(kCase, kOffTheMenu, {.sm_count = 114});
  const auto compile_for = [&](const char* arch, const char* sms) {
    return run({"compile", "--m=300", "--n=400", "--k=512", arch, sms, "--tuning=" + file()});
  };
  EXPECT_THAT(compile_for("--arch=90", "--sms=114"), ContainsRegex("64, 24, 32.*0 of 1 cases.*failed$"));
  EXPECT_THAT(compile_for("--arch=90", "--sms=132"), ::testing::Not(HasSubstr("64, 24, 32")));
  EXPECT_THAT(compile_for("--arch=8.6", "--sms=84"), ContainsRegex("ampere.* on sm_86"));
}

TEST_F(Ahead, CompileNeedsACacheThatKeepsItsWork) {
  std::ofstream(file()) << "in the way";
  cache.set((file() + "/cache").c_str());
  EXPECT_THAT(run({"compile"}), ContainsRegex("^stopped: the kernel cache .* cannot be written"));
}

TEST_F(Ahead, ExplainSaysWhoChoseAndWhatIsRepacked) {
  DeviceInfo target;
  if (!runtime::kGpuPlatform.device().describe(target).ok()) target = {};
  if (target.capability != 90) GTEST_SKIP() << "needs an sm_90a GPU, or none";
  const Words words{"profile", "--dry-run", "--explain", "--m=300", "--n=400", "--k=512,513"};
  EXPECT_THAT(run(words), ContainsRegex("x512 .*by the planner.*repacks nothing.*waves +multiply .*total.*[0-9]\\* "
                                        ".*x513 .*repacks A and B, and needs [1-9].*succeeded$"));
  save(kCase, kOffTheMenu, target);
  tuning_variable.set(file().c_str());
  EXPECT_THAT(run(words), ContainsRegex("x512 bf16 rc  ..tile = .64, 24, 32.*by the tuning file .* took 7.00 us.*"
                                        "[0-9]\\* ..tile = .64, 24, 32.*x513 .*has no entry"));
}

TEST_F(Ahead, FlagsAreReadAndMistakesNamed) {
  EXPECT_EQ(std::get<ProfileRequest>(parse({"profile"})).peers, 1);
  EXPECT_EQ(std::get<ProfileRequest>(parse({"profile", "--peer=Best"})).peers, 8);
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
  for (const auto& [words, message] : table) EXPECT_THAT(run(words), HasSubstr(message));

  save(kCase, {});
  tuning_variable.set(file().c_str());
  EXPECT_EQ(std::get<TuneRequest>(parse({"tune", "--m=1,2"})).output, file());
  EXPECT_THAT(run({"profile", "--overwrite", "--output=" + file()}), HasSubstr("is the tuning file"));
  device_variable.set("emu");
  EXPECT_THAT(run({"tune"}), HasSubstr("the emulator times nothing"));
}

}  // namespace
}  // namespace kukri::cli
