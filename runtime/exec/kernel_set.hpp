// Calls that keep to kernels which were chosen ahead, so that no size makes them compile another.
#pragma once

#include <algorithm>
#include <atomic>

#include "runtime/exec/operation.hpp"

namespace kukri::runtime {

/// It must not change once a call has kept to it.
struct KernelSet : Requirements {
  [[nodiscard]] bool covers(const Requirements& needed) const {
    return std::ranges::all_of(needed.kernels,
                               [&](const JitKernel* each) { return std::ranges::count(kernels, each) > 0; });
  }

  const uint64_t id = ++count;  ///< For the keys of plans.

 private:
  static inline std::atomic<uint64_t> count = 0;
};

/// The tuning file's configuration, or the most promising one that the set covers, or else the most promising of all.
/// What has been compiled so far plays no part, so it cannot change the bits. The candidates are those of `model`.
template <Tunable Op>
Status plan_within(const typename Op::Problem& problem, const typename Op::Problem& model, const KernelSet& set,
                   const DeviceInfo& target, Plan<Op>& plan) {
  std::shared_ptr<const Tuning> tuning;
  KUKRI_TRY(current_tuning(tuning));
  if (find_tuned<Op>(tuning->table, problem, target) == nullptr) {
    for (const typename Op::Config& config : Op::candidates(model, target)) {
      plan.config = config;
      if (find_requirements<Op>(problem, config, target, plan).ok() && set.covers(plan)) return {};
    }
  }
  return find_plan<Op>(problem, target, plan);
}

/// A problem that is smaller than any for which the set was chosen names one of those as its `model`.
template <Tunable Op>
Status run_within(const typename Op::Problem& problem, const KernelSet& set,
                  const typename Op::Problem* model = nullptr) {
  struct RestrictedPlan : Plan<Op> {};  // It has a cache of its own, which find_plan() may be called from.
  return with_device<Op>(problem, [&](const Platform& platform, const DeviceInfo& target) -> Status {
    std::shared_ptr<const RestrictedPlan> plan;
    KUKRI_TRY(cached_plan(PlanKey(problem, target, set.id).bytes(), plan, [&](Plan<Op>& made) {
      return plan_within<Op>(problem, model ? *model : problem, set, target, made);
    }));
    return launch(platform, target, Op::execution(problem), *plan,
                  [&](Context& context) { return Op::enqueue(context, problem, plan->config); });
  });
}

}  // namespace kukri::runtime
