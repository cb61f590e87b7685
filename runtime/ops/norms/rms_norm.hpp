// RMSNorm's two passes, as Operations.
#pragma once

#include <kukri/norms/params.hpp>

#include "runtime/exec/operation.hpp"

namespace kukri::runtime {

template <class Call>
struct NormProblem {
  Call call;
  Execution execution{};
};
KUKRI_FIELDS(NormProblem<RmsNorm>, call, execution);
KUKRI_FIELDS(NormProblem<RmsNormBackward>, call, execution);

/// `Call` is RmsNorm or RmsNormBackward.
template <class Call>
struct Norm {
  using Problem = NormProblem<Call>;
  using Config = norms::detail::RowConfig;

  static Status check(const Problem& problem);
  static Execution execution(const Problem& problem) { return problem.execution; }
  static bool is_empty(const Problem& problem);
  static Status choose(const Problem& problem, const DeviceInfo& target, Config& config);
  static Status enqueue(Context& context, const Problem& problem, const Config& config);
};

}  // namespace kukri::runtime
