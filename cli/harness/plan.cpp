#include "cli/harness/plan.hpp"

#include <set>

#include "cli/support/output.hpp"
#include "runtime/support/parallel.hpp"

namespace kukri::cli {
namespace {

/// Throws if the case has no kernel at all.
void list_measurements(Job& job, int sweep, const DeviceInfo& target, const runtime::TuningTable& tuned) {
  const std::unique_ptr<AnyProblem> problem = job.subject->problem();
  auto [listed, narrowed] = job.subject->selection(target);
  if (narrowed && listed.empty()) sweep = std::max(sweep, 1);
  if (const std::optional<AnyConfig> entry = problem->find_tuned(tuned, target))
    listed.insert(listed.begin(), {*entry});
  if (sweep > 0) {
    std::vector<AnyConfig> candidates = narrowed ? *narrowed : problem->candidates(target);
    candidates.resize(std::min<size_t>(candidates.size(), sweep));
    if (!candidates.empty()) job.first_choice = candidates.front();
    for (const AnyConfig& config : candidates) listed.push_back({config});
  }
  if (listed.empty()) {
    listed.push_back({.config = problem->choose(target), .forced = false});
    if (narrowed) fail("the planner has no kernel for this case on that route or back end");
  }
  std::set<std::string> seen;
  for (Measurement& each : listed) {
    if (!seen.insert(each.config.label()).second) continue;
    if (each.note.empty()) attempt(each.note, [&] { each.needed = problem->requirements(each.config, target); });
    if (!each.note.empty()) each.outcome = Outcome::refused;
    job.measurements.push_back(std::move(each));
  }
}

/// A kernel, the measurements that launch it, and how compiling it went.
struct Compilation {
  const runtime::JitKernel* kernel;
  std::vector<Measurement*> users{};
  Status status{};
  runtime::Compiled result{};
};

std::vector<Compilation> distinct_kernels(std::vector<Job>& jobs, const DeviceInfo& target) {
  std::vector<Compilation> kernels;
  const auto add = [&](const runtime::JitKernel* kernel) -> Compilation& {
    const auto known = std::ranges::find(kernels, kernel, &Compilation::kernel);
    return known != kernels.end() ? *known : kernels.emplace_back(Compilation{kernel});
  };
  for (Job& job : jobs) {
    if (!job.runnable()) continue;
    for (Measurement& each : job.measurements) {
      if (each.outcome != Outcome::planned) continue;
      for (const runtime::JitKernel* const kernel : each.needed.kernels) add(kernel).users.push_back(&each);
    }
    std::string ignored;  // If the baseline fails here it will fail again, and say why, when it is called.
    attempt(ignored, [&] {
      const std::unique_ptr<AnyProblem> baseline = job.subject->baseline_problem();
      if (baseline) std::ranges::for_each(baseline->requirements(baseline->choose(target), target).kernels, add);
    });
  }
  return kernels;
}

}  // namespace

bool Job::runnable() const { return std::ranges::count(measurements, Outcome::planned, &Measurement::outcome) > 0; }

const Measurement* Job::fastest() const {
  const Measurement* best = nullptr;
  for (const Measurement& each : measurements) {
    if (each.outcome == Outcome::right && (best == nullptr || each.seconds < best->seconds)) best = &each;
  }
  return best;
}

double Job::first_choice_seconds() const {
  for (const Measurement& each : measurements) {
    if (each.outcome == Outcome::right && each.config == first_choice) return each.seconds;
  }
  return 0;
}

void Job::fail_if_all_refused() {
  if (runnable()) return;
  for (Measurement& each : measurements) each.outcome = Outcome::not_run;
}

std::vector<Job> jobs_of(const Cases& cases, bool quick) {
  std::vector<Job> jobs;
  for (const auto& subject : cases) jobs.push_back({subject, quick});
  return jobs;
}

void plan(Job& job, int sweep, const DeviceInfo& target, const runtime::TuningTable& tuned) {
  std::string why;
  attempt(why, [&] { list_measurements(job, sweep, target, tuned); });
  if (!why.empty()) job.measurements.emplace_back().give_up(why);
  job.fail_if_all_refused();
}

void plan_all(std::vector<Job>& jobs, int sweep, const DeviceInfo& target) {
  require(runtime::in_parallel(jobs.size(), [&](size_t index) {
    plan(jobs[index], sweep, target);
    return Status{};
  }));
}

bool all_are(const std::vector<Job>& jobs, Outcome outcome) {
  const auto passes = [&](const auto& each) { return each.outcome == outcome || each.outcome == Outcome::refused; };
  return std::ranges::all_of(jobs, [&](const Job& job) { return std::ranges::all_of(job.measurements, passes); });
}

KernelCounts compile_all(std::vector<Job>& jobs, const DeviceInfo& target) {
  const runtime::Platform* platform = nullptr;
  require(runtime::current_platform(platform));
  std::vector<Compilation> kernels = distinct_kernels(jobs, target);
  Progress progress("kernels compiled", kernels.size());
  require(runtime::in_parallel(kernels.size(), [&](size_t index) {
    Compilation& one = kernels[index];
    one.status = one.kernel->compile(*platform, target.capability, one.result);
    progress.advance();
    return Status{};
  }));

  KernelCounts counts{.distinct = kernels.size()};
  for (const auto& [kernel, users, status, result] : kernels) {
    if (status.ok()) {
      ++(result.was_cached ? counts.were_cached : counts.compiled);
      if (!result.is_cached) ++counts.unsaved;
    } else {
      for (Measurement* const user : users) user->give_up(status.message());
    }
  }
  return counts;
}

}  // namespace kukri::cli
