// What a launch tells the attention kernels.
#pragma once

#include <kukri/attention/call.hpp>
#include <kukri/attention/spec.hpp>

namespace kukri::attention::detail {

/// The most tokens along an axis. It leaves room to add positions and windows in an int.
inline constexpr int kMaxTokens = 1 << 29;
/// The most blocks that share the columns of one tile.
inline constexpr int kMaxSplits = 64;

struct Source {
  arch::TensorMap map{};  ///< For Hopper. Its axes are size, tokens, heads and batch.
  AnyConstTensor tensor{};
};

/// A line is one head of one batch entry, or one split of that. A job is a tile of its rows.
struct Schedule {
  int tiles = 0;  ///< In each line.
  int heads = 0;
  int splits = 1;
  int lines = 0;
  int section = 1;  ///< Lines whose tiles are sorted together: see for_each_work().

  [[nodiscard]] KUKRI_HOST_DEVICE int jobs() const { return tiles * lines; }
};

/// The call, in the form that all its kernels want.
struct Problem {
  int batches = 0;
  int heads = 0;  ///< Of Q.
  int group = 1;  ///< Heads of Q for each of K.
  int queries = 0;
  int keys = 0;  ///< With pages, as many as a row of the table holds.
  int left = 0;  ///< The window, which a causal mask ends.
  int right = 0;
  bool bottom_right = false;
  float scale = 1;
  float softcap = 0;
  float per_softcap = 0;    ///< Its inverse.
  uint32_t drop_below = 0;  ///< Of 16 random bits.
  float keep_factor = 1;    ///< For the weights that dropout leaves.
  AnyView lse{};
  AnyConstView sinks{};
  float* scratch = nullptr;  ///< The forward pass's partial results, or the backward pass's statistics.

  /// The queries of all heads of the batch.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t rows() const { return int64_t{batches} * heads * queries; }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t row_of(int batch, int head, int token) const {
    return (((int64_t{batch} * heads) + head) * queries) + token;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE float* statistics(Statistic which) const {
    return scratch + (static_cast<int>(which) * rows());
  }
};

/// For the kernels of a Spec.
struct Params {
  Source resident[2];
  Source streamed[2];
  AnyTensor results[2];  ///< Of the sums over the first streamed tensor, and over the second.
  float* parts[2] = {};  ///< For them where the queries are split: (splits, batch, heads, keys, the Spec's size).
  Problem problem;
  Schedule schedule;
  SequenceOffsets offsets;
  KvCache cache;
  Divisor page_size;
  AnyConstView seed;
  AnyConstTensor mask;  ///< Axes along which it and the operands broadcast have a stride of 0.
  AnyConstTensor operands[ScoreExpression::kMaxOperands];
  AnyTensor dmask;
  bool enable_pdl = true;
};

/// A split's result for one query is its sums, and then the largest score and the total weight relative to that.
KUKRI_HOST_DEVICE constexpr int part_floats(int v_size) { return v_size + 4; }

struct MergeParams {
  static constexpr int kWarps = 8;
  static constexpr arch::Launch kLaunch{.target = arch::Target::sm_80,
                                        .threads = kWarps * arch::kWarpThreads,
                                        .shared_bytes = kWarps * 256 * 4,
                                        .starts_early = true};

  Problem problem;
  AnyTensor out;
  int splits = 1;
  int v_size = 0;  ///< As in the Spec.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return problem.rows(); }
};

struct StatisticsParams {
  static constexpr int kRowLanes = 8;
  static constexpr arch::Launch kLaunch{.target = arch::Target::sm_80, .threads = 256, .starts_early = true};

  Problem problem;
  AnyConstTensor out;
  AnyConstTensor dout;
  AnyConstView dlse;
  bool explicit_scores = false;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const {
    return ceil_div<int64_t>(problem.rows(), kLaunch.threads / kRowLanes);
  }
};

struct SumPartsParams {
  static constexpr arch::Launch kLaunch{.target = arch::Target::sm_80, .threads = 256, .starts_early = true};

  AnyTensor result;
  int size = 0;  ///< As in the Spec.
  int splits = 1;
  const float* parts = nullptr;
  bool enable_pdl = true;

  /// In one split's part.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t floats() const {
    return result.count * result.channels * result.size[0] * size;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return ceil_div<int64_t>(floats() / 8, kLaunch.threads); }
};

struct CheckOffsetsParams {
  static constexpr arch::Launch kLaunch{.target = arch::Target::sm_80, .threads = 256, .starts_early = true};

  SequenceOffsets offsets;
  int queries = 0;
  int keys = 0;
  AnyTensor results[4];  ///< Each is a batch of one, or absent.
  bool enable_pdl = true;

  /// Few, since they nearly always have nothing to write.
  [[nodiscard]] static KUKRI_HOST_DEVICE int64_t jobs() { return 16; }
};

struct SinkGradientParams {
  static constexpr arch::Launch kLaunch{
      .target = arch::Target::sm_80, .threads = 512, .shared_bytes = 512 / 32 * 4, .starts_early = true};

  Problem problem;
  AnyView dsinks;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return problem.heads; }
};

}  // namespace kukri::attention::detail
