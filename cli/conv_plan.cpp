#include "cli/conv_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/operands.hpp"

namespace kukri::cli {
namespace {

using runtime::ConvPlan;
using runtime::Route;

/// In the planner's order of preference.
std::vector<ConvPlan> swept_plans(const conv::detail::Problem& problem, const Selection& selection,
                                  const DeviceInfo& target) {
  if (selection.sweep == 0) return {};
  std::vector<ConvPlan> plans = runtime::candidate_plans(problem, target, selection.backend);
  std::erase_if(plans, [&](const ConvPlan& plan) { return plan.route != selection.route.value_or(plan.route); });
  plans.resize(std::min<size_t>(plans.size(), selection.sweep));
  return plans;
}

void add_trial(Job& job, const conv::detail::Problem& problem, const ConvPlan& plan, const DeviceInfo& target) {
  std::string note = precision_objection(plan.config, problem.options.precision);
  if (runtime::Needs needs; note.empty()) {
    if (const Status status = runtime::find_needs(problem, plan, target, needs); !status.ok()) note = status.message();
    job.gemm.workspace_bytes = std::max(job.gemm.workspace_bytes, static_cast<int64_t>(needs.workspace_bytes));
  }
  const Outcome outcome = note.empty() ? Outcome::planned : Outcome::refused;
  job.trials.push_back({.config = plan.config, .outcome = outcome, .note = note, .route = plan.route});
}

}  // namespace

Job plan_convolution(const Case& gemm, const Selection& selection, const DeviceInfo& target) {
  Job job{.gemm = gemm, .forced = !selection.empty()};
  const auto give_up = [&](std::string reason) {
    job.trials.emplace_back().give_up(std::move(reason));
    return job;
  };
  if (const std::string flaw = gemm.conv.value().flaw(); !flaw.empty()) return give_up(flaw);
  const conv::detail::Problem problem = convolution_outline_of(gemm);
  if (const Status status = conv::detail::check(problem); !status.ok()) return give_up(status.message());

  std::vector<ConvPlan> plans;
  for (const gemm::Config& config : selection.forced_at(gemm.precision)) {
    plans.push_back({selection.route.value_or(Route::implicit), config});
  }
  for (const ConvPlan& plan : swept_plans(problem, selection, target)) {
    if (!job.first_choice) {
      job.first_choice = plan.config;
      job.first_route = plan.route;
    }
    plans.push_back(plan);
  }
  if (plans.empty()) {
    const Status status = runtime::choose_plan(problem, target, plans.emplace_back());
    if (!status.ok()) return give_up(status.message());
    if (job.forced) return give_up("the planner has no kernel for this case on that route or back end");
  }
  for (auto plan = plans.begin(); plan != plans.end(); ++plan) {
    if (std::find(plans.begin(), plan, *plan) == plan) add_trial(job, problem, *plan, target);
  }
  job.fail_if_all_refused();
  return job;
}

}  // namespace kukri::cli
