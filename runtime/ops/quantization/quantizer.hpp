// Quantisation, as an Operation.
#pragma once

#include <kukri/quantization/call.hpp>

#include "runtime/exec/operation.hpp"

namespace kukri::runtime {

struct QuantizerProblem {
  Quantize call;
  Execution execution{};
  /// For one scale and no amax: 1 x fingerprint_words() of s32, aligned to 8 bytes and zeros at first. With these, a
  /// call leaves the results of the one before as they are if x has the same values, which takes one read of it.
  AnyView fingerprints{};
};
KUKRI_FIELDS(QuantizerProblem, call, execution, fingerprints);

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

/// Of what a call quantises.
constexpr int64_t quantized_cols(const Quantize& call) {
  return is_gated(call.activation) && !call.dy.present() ? call.x.cols / 2 : call.x.cols;
}

int64_t fingerprint_words(int64_t batches, int64_t rows, int64_t cols);

}  // namespace kukri::runtime
