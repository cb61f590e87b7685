// Attention's two passes, as one Operation.
#pragma once

#include <kukri/attention/needs.hpp>

#include "runtime/exec/operation.hpp"

namespace kukri::runtime {

/// What a call's real numbers decide, which its plan's key would leave out.
struct ScoreFeatures {
  bool explicit_scores = false;
  bool softcap = false;
  bool dropout = false;
};
KUKRI_FIELDS(ScoreFeatures, explicit_scores, softcap, dropout);

struct AttentionProblem {
  Attention call;
  bool backward = false;
  AttentionGradients gradients{};
  Execution execution{};
  ScoreFeatures features{attention::detail::needs_explicit_scores(call.options), call.options.softcap > 0,
                         call.options.dropout > 0};
};
KUKRI_FIELDS(AttentionProblem, call, backward, gradients, execution, features);

/// The fields of an attention::Config that a call leaves open.
struct AttentionChoice {
  attention::Backend backend = attention::Backend::hopper;
  int rows = 128;
  int step = 128;
  int splits = 0;  ///< Of a tile's columns, where a pass can split them. 0 leaves it to <kukri/attention/launch.hpp>.

  bool operator==(const AttentionChoice&) const = default;
};
KUKRI_FIELDS(AttentionChoice, backend, rows, step, splits);

struct AttentionOp {
  using Problem = AttentionProblem;
  using Config = AttentionChoice;

  static Status check(const Problem& problem);
  static Execution execution(const Problem& problem) { return problem.execution; }
  static bool is_empty(const Problem& problem);
  static Status choose(const Problem& problem, const DeviceInfo& target, Config& choice);
  static Status enqueue(Context& context, const Problem& problem, const Config& choice);
};

/// What the call needs, with the choice filled in.
attention::Config config_of(const AttentionProblem& problem, const AttentionChoice& choice);

}  // namespace kukri::runtime
