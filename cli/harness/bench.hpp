// Checks and times jobs on the current GPU, or only checks them on the emulator. docs/method.md describes how.
#pragma once

#include "cli/harness/plan.hpp"

namespace kukri::cli {

/// Of GPU memory, with the baseline's operands, or a little more than the emulator takes of the host's.
double bytes_needed(const Job& job, bool emulated = false);

/// Throws if the job's operation has no Experiment.
void require_experiment(const Job& job);

/// Holds what all the jobs of a run share.
class Bench {
 public:
  /// `bytes` is the largest bytes_needed() of the jobs to come.
  Bench(runtime::DeviceKind kind, size_t bytes);

  /// Fills in the job's outcomes and times. A report from the emulator counts as a wrong result. Throws only if the
  /// device is of no more use, as after a fault in a kernel.
  void measure(Job& job, int rounds);

 private:
  bool emulated_;
  Device& device_;
  testing::Buffer memory_;
  Stream stream_;
  std::any handles_;  ///< See Experiment::baselines().
};

}  // namespace kukri::cli
