// Which kernels each case runs. That is settled, and they are compiled, before the device does anything.
#pragma once

#include "cli/harness/benchmark.hpp"

namespace kukri::cli {

/// A case, its measurements and its baseline's.
struct Job {
  std::shared_ptr<const Case> subject;
  bool quick = false;                       ///< It is timed at kQuickPace.
  std::vector<Measurement> measurements{};  ///< At least one, once it is planned.
  std::optional<AnyConfig> first_choice{};  ///< The planner's, if its candidates are swept.
  double baseline_seconds = 0;              ///< 0 if no baseline was timed.
  double baseline_error = 0;
  std::string baseline_name{};  ///< Of the fastest.
  std::string baseline_note{};  ///< Why there is none.

  [[nodiscard]] bool runnable() const;
  /// Of the measurements that are right. Null if there are none.
  [[nodiscard]] const Measurement* fastest() const;
  /// 0 unless the first choice was right and was timed.
  [[nodiscard]] double first_choice_seconds() const;
  /// Marks the measurements as not run if none is left.
  void fail_if_all_refused();
};

std::vector<Job> jobs_of(const Cases& cases, bool quick = false);

/// Lists each configuration once: the entry of `tuned`, those that flags force, and the planner's first `sweep`
/// candidates. With none of those, it lists the library's own choice.
void plan(Job& job, int sweep, const DeviceInfo& target, const runtime::TuningTable& tuned = {});

/// Plans on all cores.
void plan_all(std::vector<Job>& jobs, int sweep, const DeviceInfo& target);

/// Whether every measurement has this outcome, apart from those that were refused.
bool all_are(const std::vector<Job>& jobs, Outcome outcome);

struct KernelCounts {
  size_t distinct = 0;
  size_t were_cached = 0;
  size_t compiled = 0;
  size_t unsaved = 0;  ///< Compiled, but the cache did not take them.
};

/// Fills the cache on disk, on all cores. A measurement with a kernel that does not compile is marked as not run.
KernelCounts compile_all(std::vector<Job>& jobs, const DeviceInfo& target);

}  // namespace kukri::cli
