// Checks and times jobs of BLAS routines and solvers.
#pragma once

#include <kukri/testing/buffer.hpp>

#include "cli/plan.hpp"
#include "cli/routine_check.hpp"
#include "cli/routine_peer.hpp"

namespace kukri::cli {

/// Holds what all the jobs of a run on the current GPU share: the memory, the stream and the peer.
class RoutineBench {
 public:
  /// `bytes` is the largest_need() of the cases to come.
  explicit RoutineBench(size_t bytes);

  /// Fills in the job's outcome and times. Throws only if the GPU is of no more use, as after a fault in a kernel.
  void measure(Job& job, int rounds);

 private:
  struct Contender {
    Way way;
    RoutineOperands operands;
    Graph graph{};  ///< Of no calls, unless the case is_timed_in_graphs().
    Finding finding{};
  };

  /// Runs the way once, or records it and runs the graph, and judges the result. Throws if a call fails.
  [[nodiscard]] Contender enter(const Way& way, const Case& gemm, const RoutineOperands& operands, bool is_peer) const;
  /// Those that run and are right. If there are none, the job's note says why.
  std::vector<Contender> enter_peers(Job& job, void* base);
  /// The median seconds of a call of each.
  [[nodiscard]] std::vector<double> time(std::vector<Contender>& contenders, int rounds) const;
  /// Lets the run go on after a failed call, or throws if it cannot.
  void recover() const;

  testing::Buffer memory_;  ///< Starts with the kRotationBytes that clear the L2 cache.
  Stream stream_;
  Site site_;
  RoutinePeer peer_;
};

/// Runs the job once, and fills in its outcome. A report from the emulator counts as a wrong result.
void check_routine_on_host(Job& job, Device& device);

}  // namespace kukri::cli
