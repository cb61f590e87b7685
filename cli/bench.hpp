// Checks and times jobs on the current GPU.
#pragma once

#include <kukri/testing/buffer.hpp>

#include "cli/check.hpp"
#include "cli/conv_peer.hpp"
#include "cli/operands.hpp"
#include "cli/peer.hpp"
#include "cli/plan.hpp"
#include "cli/timing.hpp"

namespace kukri::cli {

struct Method {
  int rounds;
  int peers;  ///< How many of cuBLASLt's first choices race too. The fastest counts. With 0, no peer of any kind does.
};

/// Holds what all the jobs of a run share: the memory, the stream and the peer.
class Bench {
 public:
  /// `bytes` is the largest_need() of the cases to come.
  explicit Bench(size_t bytes);

  /// Fills in the job's outcomes and times. Throws only if the GPU is of no more use, as after a fault in a kernel.
  void measure(Job& job, Method method) const;

 private:
  struct Contender {
    Graph graph{};  ///< Of no calls if the first was refused, and the finding then says why.
    Finding finding{};
    Engine engine{};  ///< cuDNN's, which must outlive the graph's launches.
  };

  /// Records the calls, runs them over poisoned outputs, and judges those.
  [[nodiscard]] Contender enter(const Call& call, const Case& gemm, const Operands& operands,
                                Tolerance tolerance) const;
  [[nodiscard]] std::vector<Contender> enter_cublaslt(const Case& gemm, const Operands& operands, int most) const;
  /// The fastest few that are right, and any faster that are not.
  [[nodiscard]] std::vector<Contender> enter_cudnn(const Case& gemm, const Operands& operands) const;
  [[nodiscard]] Contender enter_matmul(const Case& gemm, const Operands& operands) const;
  /// Those that run and are right. If there are none, the job's note says why.
  std::vector<Contender> enter_peers(Job& job, const Operands& operands, int most) const;

  testing::Buffer memory_;
  Stream stream_;
  mutable PeerLibrary peer_library_;  ///< From its first use on.
};

}  // namespace kukri::cli
