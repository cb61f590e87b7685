// Quantisation, as an Operation.
#pragma once

#include <kukri/quantization/call.hpp>

#include "runtime/exec/operation.hpp"

namespace kukri::runtime {

struct QuantizerProblem {
  Quantize call;
  Execution execution{};
};
KUKRI_FIELDS(QuantizerProblem, call, execution);

struct QuantizerConfig {
  int row_threads = 0;  ///< Of a block of the kernel that takes whole rows. With 0, the one that takes tiles runs.
};
KUKRI_FIELDS(QuantizerConfig, row_threads);

struct Quantizer {
  using Problem = QuantizerProblem;
  using Config = QuantizerConfig;

  static Status check(const Problem& problem);
  static Execution execution(const Problem& problem) { return problem.execution; }
  static bool is_empty(const Problem& problem) {
    return problem.call.scales.empty() && problem.call.transposed_scales.empty();
  }
  static Status choose(const Problem& problem, const DeviceInfo& target, Config& config);
  static Status enqueue(Context& context, const Problem& problem, const Config& config);
};

/// How many blocks with this side an extent has.
constexpr int64_t count_blocks(int64_t extent, int side) {
  return side == Quantize::kAll ? 1 : ceil_div<int64_t>(extent, side);
}

}  // namespace kukri::runtime
