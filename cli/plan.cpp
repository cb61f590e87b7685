#include "cli/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <kukri/runtime.hpp>

#include "cli/conv_plan.hpp"
#include "cli/error.hpp"
#include "cli/operands.hpp"
#include "cli/progress.hpp"
#include "cli/routine_plan.hpp"
#include "cli/tolerance.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "runtime/support/parallel.hpp"

namespace kukri::cli {
namespace {

Trial matmuls_choice(const gemm::detail::Problem& problem, const DeviceInfo& target) {
  gemm::Config config;
  const Status status = runtime::find_config(problem, target, config);
  return status.ok() ? Trial{config} : Trial{.outcome = Outcome::not_run, .note = status.message()};
}

/// The forced configurations and then the swept ones, each once.
std::vector<gemm::Config> configs_to_try(const gemm::detail::Problem& problem, const Selection& selection,
                                         const DeviceInfo& target) {
  std::vector<gemm::Config> listed = selection.forced_at(problem.options.precision);
  if (selection.sweep > 0) {
    std::vector<gemm::Config> candidates = runtime::candidate_configs(problem, target, selection.backend);
    // A back end with no candidates still gets its say on why.
    if (candidates.empty() && selection.backend)
      candidates.push_back({.tile = {64, 64, 32}, .backend = *selection.backend});
    candidates.resize(std::min<size_t>(candidates.size(), selection.sweep));
    listed.insert(listed.end(), candidates.begin(), candidates.end());
  }
  std::set<std::string> seen;
  std::vector<gemm::Config> configs;
  for (const gemm::Config& config : listed) {
    if (seen.insert(runtime::initializer(config)).second) configs.push_back(config);
  }
  return configs;
}

/// Why the configuration cannot do the problem, or nothing.
std::string objection(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& target) {
  if (std::string note = precision_objection(config, problem.options.precision); !note.empty()) return note;
  runtime::Needs needs;
  const Status status = runtime::find_needs(problem, config, target, needs);
  return status.ok() ? "" : status.message();
}

/// A kernel, the trials that launch it, and how compiling it went.
struct Compilation {
  runtime::Instance kernel;
  std::vector<Trial*> trials{};
  Status status{};
  runtime::Compiled result{};
};

std::vector<Compilation> distinct_kernels(std::vector<Job>& jobs, const DeviceInfo& target) {
  std::vector<Compilation> kernels;
  const auto add = [&](const runtime::Instance& kernel) -> Compilation& {
    const auto known = std::ranges::find(kernels, kernel, &Compilation::kernel);
    return known != kernels.end() ? *known : kernels.emplace_back(Compilation{kernel});
  };
  for (Job& job : jobs) {
    if (!job.runnable()) continue;
    for (Trial& trial : job.trials) {
      if (trial.outcome != Outcome::planned) continue;
      runtime::Needs needs;
      const Status status = job.gemm.conv
                                ? runtime::find_needs(convolution_outline_of(job.gemm), plan_of(trial), target, needs)
                                : runtime::find_needs(outline_of(job.gemm), trial.config.value(), target, needs);
      if (!status.ok()) trial.give_up(status.message());
      for (const runtime::Instance& kernel : needs.kernels) add(kernel).trials.push_back(&trial);
    }
    // If the peer fails here it will fail again, and say why, when it is called.
    if (runtime::Needs needs; job.gemm.peer == PeerKind::plain &&
                              runtime::find_needs_of_matmul(outline_of(plain_of(job.gemm)), target, needs).ok()) {
      for (const runtime::Instance& kernel : needs.kernels) add(kernel);
    }
  }
  return kernels;
}

}  // namespace

std::string precision_objection(const gemm::Config& config, Precision precision) {
  if (config.precision == Precision::full || config.precision == precision) return "";
  return fmt::format("the case's precision is {}: this kernel needs --precision={}", name_of(precision),
                     name_of(config.precision));
}

std::string Trial::config_text() const {
  return config && route != runtime::Route::direct ? runtime::initializer(*config) : "";
}

std::string Trial::kernel_text() const {
  if (!route) return config_text();
  return route == runtime::Route::direct ? name_of(*route) : fmt::format("{} {}", name_of(*route), config_text());
}

bool Job::runnable() const {
  return std::ranges::any_of(trials, [](const Trial& trial) { return trial.outcome == Outcome::planned; });
}

const Trial* Job::fastest() const {
  const Trial* best = nullptr;
  for (const Trial& trial : trials) {
    if (trial.outcome == Outcome::right && (best == nullptr || trial.seconds < best->seconds)) best = &trial;
  }
  return best;
}

double Job::first_choice_seconds() const {
  for (const Trial& trial : trials) {
    if (trial.outcome == Outcome::right && trial.config == first_choice && trial.route == first_route)
      return trial.seconds;
  }
  return 0;
}

Tolerance Job::tolerance(const Trial& trial) const {
  const gemm::Config& config = trial.config.value();
  if (gemm.conv) return tolerance_of(gemm, gemm.precision);
  return tolerance_of(gemm, config.backend == gemm::Backend::half2 ? Precision::f16_sums : config.precision);
}

Status Job::run(const Trial& trial, const Operands& operands, int call, cudaStream_t stream) const {
  if (gemm.conv) {
    const conv::detail::Problem problem = convolution_of(gemm, operands, call, stream);
    return forced ? runtime::execute(problem, plan_of(trial))
                  : convolve(problem.pass, problem.a, problem.b, problem.d, problem.convolution, problem.options);
  }
  const gemm::detail::Problem problem = problem_of(gemm, operands, call, stream);
  return forced ? runtime::execute(problem, trial.config.value())
                : matmul(problem.a, problem.b, problem.d, problem.options);
}

void Job::fail_if_all_refused() {
  if (runnable()) return;
  for (Trial& trial : trials) trial.outcome = Outcome::not_run;
}

Job plan(const Case& gemm, const Selection& selection, const DeviceInfo& target) {
  if (gemm.routine) return plan_routine(gemm, target);
  if (gemm.conv) return plan_convolution(gemm, selection, target);
  Job job{.gemm = gemm, .forced = !selection.empty()};
  const gemm::detail::Problem problem = outline_of(gemm);
  if (const Status status = gemm::detail::check(problem); !status.ok()) {
    job.trials.emplace_back().give_up(status.message());
    return job;
  }
  if (gemm::Config first;
      selection.sweep > 0 && runtime::choose_config(problem, target, first, selection.backend).ok()) {
    job.first_choice = first;
  }
  for (const gemm::Config& config : configs_to_try(problem, selection, target)) {
    const std::string note = objection(problem, config, target);
    job.trials.push_back({config, note.empty() ? Outcome::planned : Outcome::refused, note});
  }
  job.fail_if_all_refused();
  if (job.trials.empty()) job.trials.push_back(matmuls_choice(problem, target));
  return job;
}

std::vector<Job> plan_all(const std::vector<Case>& cases, const Selection& selection, const DeviceInfo& target) {
  std::vector<Job> jobs(cases.size());
  require(runtime::in_parallel(cases.size(), [&](size_t index) {
    jobs[index] = plan(cases[index], selection, target);
    return Status{};
  }));
  return jobs;
}

bool all_are(const std::vector<Job>& jobs, Outcome outcome) {
  const auto passes = [&](const Trial& trial) { return trial.outcome == outcome || trial.outcome == Outcome::refused; };
  return std::ranges::all_of(jobs, [&](const Job& job) { return std::ranges::all_of(job.trials, passes); });
}

KernelCounts compile_all(std::vector<Job>& jobs, const DeviceInfo& target) {
  if (!jobs.empty() && jobs.front().gemm.routine) return compile_routines(jobs, target);
  const runtime::Platform* platform = nullptr;
  require(runtime::current_platform(platform));
  std::vector<Compilation> kernels = distinct_kernels(jobs, target);
  Progress progress("kernels compiled", kernels.size());
  require(runtime::in_parallel(kernels.size(), [&](size_t index) {
    Compilation& one = kernels[index];
    one.status = runtime::compile_kernel(*platform, one.kernel, target.capability, one.result);
    progress.advance();
    return Status{};
  }));

  KernelCounts counts{.distinct = kernels.size()};
  for (const auto& [kernel, trials, status, result] : kernels) {
    if (status.ok()) {
      counts.add(result);
    } else {
      for (Trial* trial : trials) trial->give_up(status.message());
    }
  }
  return counts;
}

}  // namespace kukri::cli
