// The operation behind kukri::linear_cross_entropy.
#pragma once

#include <kukri/loss/call.hpp>

#include "runtime/exec/operation.hpp"

namespace kukri::runtime {

struct CrossEntropyProblem {
  LinearCrossEntropy call;
  Execution execution{};
};
KUKRI_FIELDS(CrossEntropyProblem, call, execution);

struct CrossEntropyConfig {
  int64_t tokens = 1;  ///< In a chunk.
  int threads = 128;   ///< That share a token's logits.
};
KUKRI_FIELDS(CrossEntropyConfig, tokens, threads);

struct CrossEntropy {
  using Problem = CrossEntropyProblem;
  using Config = CrossEntropyConfig;

  static Status check(const Problem& problem);
  static Execution execution(const Problem& problem) { return problem.execution; }
  static bool is_empty(const Problem& problem) { return problem.call.loss.empty() && problem.call.dweight.empty(); }
  static Status choose(const Problem& problem, const DeviceInfo& target, Config& config);
  static Status enqueue(Context& context, const Problem& problem, const Config& config);
};

}  // namespace kukri::runtime
