// `kukri tune`: measures candidates, and keeps the winners in a tuning file.
#include <cmath>
#include <set>

#include "cli/args/cases.hpp"
#include "cli/commands/commands.hpp"
#include "cli/harness/bench.hpp"
#include "cli/harness/report.hpp"
#include "cli/harness/target.hpp"
#include "cli/support/output.hpp"

namespace kukri::cli {
namespace {

constexpr size_t kFinalists = 4;
constexpr int kRankingRounds = 5;

/// The fastest few that are right. The configuration that the library would use now, which comes first, and the
/// planner's choice always race too, so that noise in the ranking never makes a case slower than it was.
Job finalists_of(const Job& ranked) {
  std::vector<const Measurement*> right;
  for (const Measurement& each : ranked.measurements) {
    if (each.outcome == Outcome::right) right.push_back(&each);
  }
  std::ranges::stable_sort(right, {}, &Measurement::seconds);
  Job finalists{.subject = ranked.subject, .first_choice = ranked.first_choice};
  for (size_t place = 0; place < right.size(); ++place) {
    const Measurement* const each = right[place];
    if (place < kFinalists || each == &ranked.measurements.front() || each->config == ranked.first_choice) {
      finalists.measurements.push_back({.config = each->config, .needed = each->needed});
    }
  }
  return finalists;
}

/// Shows the measurements that were not run or were wrong, and says whether there are none.
bool show_failures(const Job& job) {
  bool none = true;
  for (const Measurement& each : job.measurements) {
    if (each.outcome == Outcome::right || each.outcome == Outcome::refused) continue;
    show(fmt::format("{}: {}: {}\n", job.subject->label(), joined(each.config.label(), " ", check_word(each.outcome)),
                     each.note));
    none = false;
  }
  return none;
}

/// The two paces place operands differently.
size_t require_memory_at_both_paces(std::vector<Job> jobs) {
  const size_t at_full_pace = require_memory(runtime::DeviceKind::gpu, jobs);
  for (Job& job : jobs) job.quick = true;
  return std::max(at_full_pace, require_memory(runtime::DeviceKind::gpu, jobs));
}

bool tune(const GivenFlags& given, const Benchmarks& benchmarks) {
  const runtime::DeviceKind device = read_device(given);
  if (device != runtime::DeviceKind::gpu) fail("tune needs a GPU, as the emulator times nothing: unset KUKRI_DEVICE");
  const Cases cases = read_cases(given, benchmarks, false);
  for (const auto& subject : cases) subject->baseline = kNoBaseline;
  const int rounds = read_rounds(given);
  const int candidates = given.number("--candidates").value_or(32);
  std::filesystem::path output = given.path("--output");
  if (output.empty()) {
    const char* const named = runtime::tuning_file_from_environment();
    if (named == nullptr) fail("tune needs a file for its results: add --output=FILE.json or set KUKRI_TUNING_FILE");
    output = named;
  }

  std::vector<Job> jobs = jobs_of(cases);
  const Target target = running_target(device, jobs, "tune needs a GPU");
  plan_tuning(jobs, candidates, target.info, output);
  compile_all(jobs, target.info);
  Bench bench(device, require_memory_at_both_paces(jobs));
  show(fmt::format("{}, up to {} candidates, median of {} rounds\n\n", target.name, candidates, rounds));
  return tune_jobs(jobs, target.info, output,
                   [&](Job& job) { bench.measure(job, job.quick ? kRankingRounds : rounds); });
}

}  // namespace

void plan_tuning(std::vector<Job>& jobs, int candidates, const DeviceInfo& target,
                 const std::filesystem::path& output) {
  runtime::TuningTable entries;
  require(runtime::merge_into_tuning_file(output, entries));  // A bad or unwritable file fails here, at once.
  use_tuning(output);  // In place of KUKRI_TUNING_FILE, which may name another or none yet.
  std::set<std::string> added;
  for (Job& job : jobs) {
    plan(job, candidates, target, entries);
    if (!job.runnable()) continue;
    const std::unique_ptr<AnyProblem> problem = job.subject->problem();
    for (Measurement& each : job.measurements) {
      if (each.outcome != Outcome::planned) continue;
      // A configuration that the file could not hold must not win.
      attempt(each.note, [&] {
        if (const std::string key = problem->tuning_entry(each.config, target).first; !entries.contains(key))
          added.insert(key);
      });
      if (!each.note.empty()) each.outcome = Outcome::refused;
    }
    job.fail_if_all_refused();
    require(runtime::check_entry_count(output, entries.size() + added.size()));
  }
}

bool tune_jobs(std::vector<Job>& jobs, const DeviceInfo& target, const std::filesystem::path& output,
               const std::function<void(Job&)>& measure) {
  size_t width = 0;
  for (const Job& job : jobs) width = std::max(width, job.subject->label().size());
  const auto show_row = [&](const auto&... cells) {
    show(fmt::format("{1:<{0}}  {2:>10} {3:>10} {4:>6}  {5}\n", width, cells...));
  };
  show_row("case", "planner us", "tuned us", "gain", "Config");

  Progress progress("cases tuned", jobs.size());
  size_t saved = 0;
  bool flawless = true;
  for (Job& job : jobs) {
    const auto run = [&](Job& stage) {
      if (stage.runnable()) within(job.subject->label(), [&] { measure(stage); });
      flawless = show_failures(stage) && flawless;
    };
    job.quick = true;
    run(job);
    Job finalists = finalists_of(job);
    run(finalists);
    if (const Measurement* const winner = finalists.fastest()) {
      const double microseconds = std::round(winner->seconds * 1e8) / 100;
      runtime::TuningTable entry{job.subject->problem()->tuning_entry(winner->config, target)};
      entry.begin()->second.microseconds = microseconds;
      require(runtime::merge_into_tuning_file(output, entry));
      ++saved;
      const double planned = finalists.first_choice_seconds();
      show_row(job.subject->label(), planned > 0 ? fmt::format("{:.2f}", planned * 1e6) : "-",
               fmt::format("{:.2f}", microseconds),
               planned > 0 ? fmt::format("{:.3f}", planned / winner->seconds) : "-", winner->config.label());
    }
    progress.advance();
  }
  show(fmt::format("\n{} of {} cases are tuned and saved in {}\n", saved, jobs.size(), output.string()));
  return flawless;
}

Command tune_command(const Benchmarks& benchmarks) {
  Command command{"tune", "Measure kernels, and save the fastest for the library to use",
                  [&](const GivenFlags& given) { return tune(given, benchmarks); }};
  add_case_flags(command, schemas_of(benchmarks));
  command.add("Run", {{"--candidates", "N", "How many of the planner's first choices to measure (32)"},
                      kRoundsFlag,
                      {"--output", "FILE.json", "The tuning file to make or add to (KUKRI_TUNING_FILE)"}});
  return command;
}

}  // namespace kukri::cli
