// Which kernels each case runs, settled and compiled before the device does anything.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <kukri/gemm/check.hpp>
#include <kukri/gemm/config.hpp>
#include <kukri/host/device.hpp>

#include "cli/case.hpp"
#include "cli/check.hpp"
#include "cli/request.hpp"

namespace kukri::cli {

enum class Outcome : uint8_t {
  planned,
  not_run,
  refused,  ///< One of several kernels cannot do the case, and others can. It does not fail the run.
  right,
  wrong,
};

/// One row of the table: a kernel for a case, and what became of it.
struct Trial {
  std::optional<gemm::Config> config{};  ///< Absent for a routine, and if the case has no kernel at all.
  Outcome outcome = Outcome::planned;
  std::string note{};                     ///< Why it was not run, or what was wrong.
  double seconds = 0;                     ///< For one call; 0 until timed.
  double error = 0;                       ///< See Finding.
  std::optional<runtime::Route> route{};  ///< Of a convolution that has a kernel.

  /// The route if there is one, and the Config as C++.
  [[nodiscard]] std::string kernel_text() const;
  [[nodiscard]] std::string config_text() const;
  void settle(const Finding& finding) {
    outcome = finding.mistakes.empty() ? Outcome::right : Outcome::wrong;
    note = finding.mistakes;
    error = finding.error;
  }
  void give_up(std::string reason) {
    outcome = Outcome::not_run;
    note = std::move(reason);
  }
};

struct Job {
  Case gemm;
  std::vector<Trial> trials{};  ///< At least one.
  bool forced = false;          ///< Otherwise the one trial is a call to the library as a user makes it.
  double peer_seconds = 0;      ///< 0 if the peer was not timed.
  std::string peer_note{};      ///< Why it was not.
  double peer_error = 0;
  std::optional<gemm::Config> first_choice{};  ///< The planner's, if its candidates are swept.
  std::optional<runtime::Route> first_route{};
  std::string peer_engine{};  ///< cuDNN's fastest, or the entry point of a routine's peer.

  [[nodiscard]] bool runnable() const;
  /// Of the trials that are right. Null if there are none.
  [[nodiscard]] const Trial* fastest() const;
  /// 0 unless the first choice was right and was timed.
  [[nodiscard]] double first_choice_seconds() const;
  /// For the trial's kernel, which may be more exact than the case asks.
  [[nodiscard]] Tolerance tolerance(const Trial& trial) const;
  /// Enqueues the call of the trial's kernel that has this number in the rotation.
  Status run(const Trial& trial, const Operands& operands, int call, cudaStream_t stream) const;
  /// Marks them as not run if none is left.
  void fail_if_all_refused();
};

/// Why the configuration is not one for a case of this precision, or nothing.
std::string precision_objection(const gemm::Config& config, Precision precision);

/// A forced configuration with full precision takes the case's.
Job plan(const Case& gemm, const Selection& selection, const DeviceInfo& target);

/// Plans on all cores.
std::vector<Job> plan_all(const std::vector<Case>& cases, const Selection& selection, const DeviceInfo& target);

/// But for those that were refused.
bool all_are(const std::vector<Job>& jobs, Outcome outcome);

struct KernelCounts {
  size_t distinct = 0;
  size_t were_cached = 0;
  size_t compiled = 0;
  size_t unsaved = 0;  ///< Compiled, but the cache did not take them.

  void add(const runtime::Compiled& result) {
    ++(result.was_cached ? were_cached : compiled);
    if (!result.is_cached) ++unsaved;
  }
};

/// Fills the cache on disk, on all cores. A trial that the target cannot run, or one of whose kernels does not
/// compile, is marked as not run. The kernels of plain peers are included.
KernelCounts compile_all(std::vector<Job>& jobs, const DeviceInfo& target);

}  // namespace kukri::cli
