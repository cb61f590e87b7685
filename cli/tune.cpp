#include "cli/tune.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "cli/bench.hpp"
#include "cli/case_text.hpp"
#include "cli/error.hpp"
#include "cli/progress.hpp"
#include "cli/report.hpp"
#include "cli/target.hpp"
#include "runtime/exec/tuning.hpp"
#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::cli {
namespace {

constexpr size_t kFinalists = 4;
constexpr int kRankingRounds = 5;

/// The fastest few that are right. The trial that kukri::matmul would use now, which comes first, and the planner's
/// choice always race too, so that noise in the ranking never makes a case slower than it was.
Job finalists_of(const Job& ranked) {
  std::vector<const Trial*> right;
  for (const Trial& trial : ranked.trials) {
    if (trial.outcome == Outcome::right) right.push_back(&trial);
  }
  std::ranges::stable_sort(right, {}, &Trial::seconds);
  Job finalists{.gemm = ranked.gemm, .forced = true, .first_choice = ranked.first_choice};
  finalists.gemm.quick = false;
  for (size_t place = 0; place < right.size(); ++place) {
    const Trial* const trial = right[place];
    if (place < kFinalists || trial == &ranked.trials.front() || trial->config == ranked.first_choice) {
      finalists.trials.push_back({trial->config});
    }
  }
  return finalists;
}

/// Shows the trials that were not run or were wrong, and says whether there are none.
bool show_failures(const Job& job) {
  bool none = true;
  for (const Trial& trial : job.trials) {
    if (trial.outcome == Outcome::right || trial.outcome == Outcome::refused) continue;
    show(fmt::format("{}: {}{}: {}\n", label(job.gemm), trial.config ? runtime::initializer(*trial.config) + " " : "",
                     check_word(trial.outcome), trial.note));
    none = false;
  }
  return none;
}

void save(const std::filesystem::path& output, runtime::TuningTable entries) {
  require(runtime::merge_into_tuning_file(output, entries));
}

/// The cases at both paces, which place their operands differently.
std::vector<Case> at_both_paces(const std::vector<Case>& cases) {
  std::vector<Case> both;
  for (Case gemm : cases) {
    for (const bool quick : {false, true}) {
      gemm.quick = quick;
      both.push_back(gemm);
    }
  }
  return both;
}

}  // namespace

std::vector<Job> plan_tuning(const TuneRequest& request, const DeviceInfo& target) {
  runtime::TuningTable entries;
  require(runtime::merge_into_tuning_file(request.output, entries));  // A bad or unwritable file fails here, at once.
  use_tuning(request.output);  // In place of KUKRI_TUNING_FILE, which may name another or none yet.
  std::set<runtime::TuningKey> added;
  std::vector<Job> jobs;
  for (Case gemm : request.cases) {
    gemm.peer = {};  // None races.
    Selection selection{.sweep = request.candidates};
    if (const gemm::detail::Problem problem = outline_of(gemm); gemm::detail::check(problem).ok()) {
      const std::optional<runtime::Tuned> present = runtime::find_tuned(entries, problem, target);
      if (present) selection.forced.push_back(present->config);
      if (const auto key = runtime::tuning_key(problem, target); !entries.contains(key)) added.insert(key);
      require(runtime::check_entry_count(request.output, entries.size() + added.size()));
    }
    jobs.push_back(plan(gemm, selection, target));
  }
  return jobs;
}

bool tune_jobs(std::vector<Job>& jobs, const DeviceInfo& target, const std::filesystem::path& output,
               const std::function<void(Job&)>& measure) {
  size_t width = 0;
  for (const Job& job : jobs) width = std::max(width, label(job.gemm).size());
  const auto show_row = [&](const auto&... cells) {
    show(fmt::format("{1:<{0}}  {2:>10} {3:>10} {4:>6}  {5}\n", width, cells...));
  };
  show_row("case", "planner us", "tuned us", "gain", "Config");

  Progress progress("cases tuned", jobs.size());
  size_t saved = 0;
  bool flawless = true;
  for (Job& job : jobs) {
    const auto run = [&](Job& stage) {
      if (stage.runnable()) within(label(job.gemm), [&] { measure(stage); });
      flawless = show_failures(stage) && flawless;
    };
    job.gemm.quick = true;
    run(job);
    Job finalists = finalists_of(job);
    run(finalists);
    if (const Trial* const winner = finalists.fastest()) {
      const double microseconds = std::round(winner->seconds * 1e8) / 100;
      save(output, {{runtime::tuning_key(outline_of(job.gemm), target), {winner->config.value(), microseconds}}});
      ++saved;
      const double planned = finalists.first_choice_seconds();
      show_row(label(job.gemm), planned > 0 ? fmt::format("{:.2f}", planned * 1e6) : "-",
               fmt::format("{:.2f}", microseconds),
               planned > 0 ? fmt::format("{:.3f}", planned / winner->seconds) : "-",
               runtime::initializer(winner->config.value()));
    }
    progress.advance();
  }
  show(fmt::format("\n{} of {} cases are tuned and saved in {}\n", saved, jobs.size(), output.string()));
  return flawless;
}

bool tune(const TuneRequest& request) {
  const std::vector<Case> cases = at_both_paces(request.cases);
  const Target target = gpu_target(cases, "tune needs a GPU");
  std::vector<Job> jobs = plan_tuning(request, target.info);
  compile_all(jobs, target.info);
  const Bench bench(largest_need(cases));
  show(
      fmt::format("{}, up to {} candidates, median of {} rounds\n\n", target.name, request.candidates, request.rounds));
  return tune_jobs(jobs, target.info, request.output, [&](Job& job) {
    bench.measure(job, {.rounds = job.gemm.quick ? kRankingRounds : request.rounds, .peers = 0});
  });
}

}  // namespace kukri::cli
