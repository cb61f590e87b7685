// The one protocol of the runtime. An operation says how to check a problem and how to enqueue it. Running, the
// workspace, preparing, the plan cache and tuning all follow from that.
#pragma once

#include <optional>
#include <vector>

#include <kukri/host/workspace.hpp>

#include "runtime/exec/arguments.hpp"
#include "runtime/exec/context.hpp"
#include "runtime/exec/plan_cache.hpp"
#include "runtime/exec/tuning.hpp"
#include "runtime/support/guard.hpp"

namespace kukri::runtime {

/// `Problem` holds a call's arguments, and `Config` the choices that leave its meaning alone. Both have KUKRI_FIELDS.
/// All functions but check() take a problem that has passed it, and those after is_empty() one that is not empty.
template <class Op>
concept Operation =
    requires(const Op::Problem& problem, Op::Config config, const DeviceInfo& target, Context& context) {
      { Op::check(problem) } -> std::same_as<Status>;
      { Op::execution(problem) } -> std::same_as<Execution>;
      { Op::is_empty(problem) } -> std::same_as<bool>;
      { Op::choose(problem, target, config) } -> std::same_as<Status>;
      // While the context plans, it refuses a configuration that cannot run the problem.
      { Op::enqueue(context, problem, config) } -> std::same_as<Status>;
    };

/// One that tuning files have entries for. runtime/ops/registry.cpp lists these.
template <class Op>
concept Tunable = Operation<Op> && requires(const Op::Problem& problem, const Op::Config& config, const Op::Key& key,
                                            const DeviceInfo& target) {
  { Op::kName } -> std::convertible_to<const char*>;
  // The configurations worth measuring, the planner's choice first.
  { Op::candidates(problem, target) } -> std::same_as<std::vector<typename Op::Config>>;
  // What an entry must match, or nothing if no entry serves the problem.
  { Op::tuning_key(problem) } -> std::same_as<std::optional<typename Op::Key>>;
  // Whether the call keeps its promises with a configuration that was measured for its key.
  { Op::accepts(problem, config, target) } -> std::same_as<bool>;
  // Refuses an entry that can serve no call.
  { Op::check_entry(key, config, target) } -> std::same_as<Status>;
};

/// For an operation whose problems have Options.
inline Execution execution_of(const Options& options) { return {options.max_sms, options.workspace, options.stream}; }

template <Operation Op>
struct Plan : Requirements {
  Op::Config config{};
};

/// Or why the configuration cannot run the problem. It needs no GPU, and reads no memory of the problem's.
template <Operation Op>
Status find_requirements(const typename Op::Problem& problem, const typename Op::Config& config,
                         const DeviceInfo& target, Requirements& found) {
  found = {};
  if (Op::is_empty(problem)) return {};
  Context context(target, Op::execution(problem), found);
  return Op::enqueue(context, problem, config);
}

/// The table's entry for the problem, if it has one that applies.
template <Tunable Op>
const TuningEntry* find_tuned(const TuningTable& table, const typename Op::Problem& problem, const DeviceInfo& target) {
  // Entries are measured with the whole GPU.
  if (table.empty() || target.partition) return nullptr;
  if (detail::usable_sms(target, Op::execution(problem).max_sms) < target.sm_count) return nullptr;
  const std::optional<typename Op::Key> key = Op::tuning_key(problem);
  const auto found = key ? table.find(tuning_entry<Op>(*key, target).first) : table.end();
  if (found == table.end()) return nullptr;
  const auto& config = found->second.template config_of<Op>();
  Requirements needed;
  const bool applies =
      Op::accepts(problem, config, target) && find_requirements<Op>(problem, config, target, needed).ok();
  return applies ? &found->second : nullptr;
}

/// The tuning file's configuration, or else the operation's own choice.
template <Operation Op>
Status choose(const typename Op::Problem& problem, const DeviceInfo& target, typename Op::Config& config) {
  if constexpr (Tunable<Op>) {
    std::shared_ptr<const Tuning> tuning;
    KUKRI_TRY(current_tuning(tuning));
    if (const TuningEntry* const tuned = find_tuned<Op>(tuning->table, problem, target)) {
      config = tuned->config_of<Op>();
      return {};
    }
  }
  return Op::choose(problem, target, config);
}

/// How a call would run a problem that is checked and not empty. Each thread remembers its recent plans.
template <Operation Op>
Status find_plan(const typename Op::Problem& problem, const DeviceInfo& target, std::shared_ptr<const Plan<Op>>& plan) {
  return cached_plan(PlanKey(problem, target).bytes(), plan, [&](Plan<Op>& made) -> Status {
    KUKRI_TRY(choose<Op>(problem, target, made.config));
    return find_requirements<Op>(problem, made.config, target, made);
  });
}

/// The same, copied. An empty problem needs nothing.
template <Operation Op>
Status find_plan(const typename Op::Problem& problem, const DeviceInfo& target, Plan<Op>& plan) {
  std::shared_ptr<const Plan<Op>> found;
  if (!Op::is_empty(problem)) KUKRI_TRY(find_plan<Op>(problem, target, found));
  plan = found != nullptr ? *found : Plan<Op>{};
  return {};
}

/// As a step of another operation, which vouches for the problem.
template <Operation Op>
Status enqueue(Context& context, const typename Op::Problem& problem) {
  if (!context.ok() || Op::is_empty(problem)) return context.status();
  std::shared_ptr<const Plan<Op>> plan;
  KUKRI_TRY(find_plan<Op>(problem, context.target(), plan));
  return Op::enqueue(context, problem, plan->config);
}

/// While it is set, this thread's calls only add their kernels to it. They compile, launch and write nothing.
inline thread_local Requirements* rehearsal = nullptr;

/// For the functions that prepare a call. A rehearsal only gets the kernels.
inline Status load_ahead(const Requirements& needed, const Platform& platform, const DeviceInfo& target) {
  if (rehearsal == nullptr) return JitKernel::load_all(needed.kernels, platform, target.capability);
  for (const JitKernel* const kernel : needed.kernels) rehearsal->add(*kernel);
  return {};
}

/// Loads the kernels, takes the workspace, and calls `enqueue(context)` to launch.
template <class Enqueue>
Status launch(const Platform& platform, const DeviceInfo& target, const Execution& execution,
              const Requirements& needed, Enqueue enqueue) {
  if (rehearsal != nullptr) {
    for (const JitKernel* const kernel : needed.kernels) rehearsal->add(*kernel);
    return {};
  }
  const auto is_loaded = [&](const JitKernel* kernel) { return kernel->is_loaded(platform, target.capability); };
  if (!std::ranges::all_of(needed.kernels, is_loaded)) {
    KUKRI_TRY(JitKernel::load_all(needed.kernels, platform, target.capability));
  }
  detail::Scratch workspace(platform.device(), execution.workspace, execution.stream);
  KUKRI_TRY(workspace.take(needed.workspace.bytes()));
  Context context(platform, target, execution, needed.workspace, workspace.data());
  return enqueue(context);
}

/// Checks the problem and, unless it is empty, calls `use(platform, target)`. No exception leaves it.
template <Operation Op, class Use>
Status with_device(const typename Op::Problem& problem, Use use) {
  return guarded([&]() -> Status {
    KUKRI_TRY(Op::check(problem));
    if (const int sms = Op::execution(problem).max_sms; sms < 0) {
      return Status::error(StatusCode::invalid_argument, "max_sms is %d: it must be positive, or 0 for all", sms);
    }
    if (Op::is_empty(problem)) return {};
    const Platform* platform = nullptr;
    DeviceInfo target;
    KUKRI_TRY(open_device(platform, Op::execution(problem).stream, target));
    return use(*platform, target);
  });
}

template <Operation Op>
Status run(const typename Op::Problem& problem) {
  return with_device<Op>(problem, [&](const Platform& platform, const DeviceInfo& target) -> Status {
    std::shared_ptr<const Plan<Op>> plan;
    KUKRI_TRY(find_plan<Op>(problem, target, plan));
    return launch(platform, target, Op::execution(problem), *plan,
                  [&](Context& context) { return Op::enqueue(context, problem, plan->config); });
  });
}

/// The same with a given configuration, for tools and tests.
template <Operation Op>
Status run(const typename Op::Problem& problem, const typename Op::Config& config) {
  return with_device<Op>(problem, [&](const Platform& platform, const DeviceInfo& target) -> Status {
    Requirements needed;
    KUKRI_TRY(find_requirements<Op>(problem, config, target, needed));
    return launch(platform, target, Op::execution(problem), needed,
                  [&](Context& context) { return Op::enqueue(context, problem, config); });
  });
}

/// The bytes of workspace that run() needs. With `loads` it also compiles and loads the kernels. The problem's memory
/// may be null.
template <Operation Op>
Status prepare(const typename Op::Problem& given, bool loads, size_t& workspace_bytes) {
  workspace_bytes = 0;
  const typename Op::Problem problem = with_placeholders(given);
  return with_device<Op>(problem, [&](const Platform& platform, const DeviceInfo& target) -> Status {
    std::shared_ptr<const Plan<Op>> plan;
    KUKRI_TRY(find_plan<Op>(problem, target, plan));
    if (loads) KUKRI_TRY(load_ahead(*plan, platform, target));
    workspace_bytes = plan->workspace.bytes();
    return {};
  });
}

}  // namespace kukri::runtime
