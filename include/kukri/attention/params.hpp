// What a launch tells the attention kernels.
#pragma once

#include <kukri/attention/call.hpp>
#include <kukri/attention/spec.hpp>

namespace kukri::attention::detail {

/// The most tokens along an axis. It leaves room to add positions and windows in an int.
inline constexpr int kMaxTokens = 1 << 29;
/// The most blocks that share the columns of one tile.
inline constexpr int kMaxSplits = 64;

/// How the columns are cut into pieces, for different blocks: each sequence into `splits`, or the batch into `ranges`.
struct Cuts {
  // These are for ranges.hpp.
  static constexpr int kMaxBatch = 1024;  ///< Each warp reads all lengths.
  static constexpr int kUnit = 64;        ///< Keys.
  static constexpr int kGap = 1;          ///< The units between sequences, which stand for the cost of starting one.

  Divisor splits{};
  int ranges = 0;
  int longest = 0;  ///< The most keys that a sequence's queries see.
  int share = 0;    ///< The units in a range, if there are no lengths.

  [[nodiscard]] KUKRI_HOST_DEVICE bool any() const { return ranges > 0 || splits.value() > 1; }
  /// The blocks for one tile of one head of the whole batch.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t blocks(int64_t batches) const {
    return ranges > 0 ? ranges : batches * splits.value();
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t pieces(int64_t batches) const {
    return blocks(batches) + (ranges > 0 ? batches : 0);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int units_of(int length) const {
    return ceil_div(greater(lesser(length, longest), 1), kUnit);
  }
  /// `total` has a gap after each sequence.
  [[nodiscard]] KUKRI_HOST_DEVICE int share_of(int total) const { return ceil_div(total - kGap, ranges); }
};

/// A piece's result for one query is its sums, and then the largest score and the total weight relative to that.
KUKRI_HOST_DEVICE constexpr int part_floats(int v_size) { return v_size + 4; }

struct Source {
  arch::TensorMap map{};  ///< For Hopper. Its axes are size, heads, tokens and batch.
  AnyConstTensor tensor{};
};

/// A line is one head of one piece, or of one range. A job is a tile of its rows. A section is lines whose tiles are
/// sorted together: see for_each_work().
struct Schedule {
  int tiles = 0;  ///< In each line.
  int jobs = 0;
  int blocks = 0;  ///< If they are persistent.
  int lead = 0;    ///< The rows that the first tile leaves to the second.
  Divisor heads;
  Divisor pack;  ///< The heads of Q that take turns in a line's rows. Together they count as one of `heads`.
  Cuts cuts;
  int last_section = 0;
  int turns = 1;  ///< 1 if sections rise and fall in turn, and 0 if all fall.
  Divisor section_jobs;
  Divisor section_lines[2];  ///< In each but the last, and in that.
  int early_blocks = 0;      ///< Those that may start beside the kernel ahead.
  int early_keys = 0;        ///< How many each of them asks L2 for until that has ended.
};

/// The call, in the form that all its kernels want.
struct Problem {
  int batches = 0;
  int heads = 0;  ///< Of Q.
  Divisor group;  ///< Heads of Q for each of K.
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
  AnyConstView lengths{};
  float* scratch = nullptr;  ///< The forward pass's partial results, or the backward pass's statistics.

  /// The queries of all heads of the batch.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t rows() const { return int64_t{batches} * heads * queries; }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t row_of(int batch, int head, int token) const {
    return (((int64_t{batch} * heads) + head) * queries) + token;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE float* part(int piece, int head, int token, int v_size) const {
    return scratch + (row_of(piece, head, token) * part_floats(v_size));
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

struct MergeParams {
  static constexpr int kWarps = 4;
  static constexpr arch::Launch kLaunch{
      .target = arch::Target::sm_80, .threads = kWarps * arch::kWarpThreads, .starts_early = true};

  Problem problem;
  AnyTensor out;
  Cuts cuts;
  int v_size = 0;  ///< As in the Spec.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return ceil_div<int64_t>(problem.rows(), kWarps); }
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
