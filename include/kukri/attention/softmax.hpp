// The softmax of scores that arrive a step at a time. Weights are relative to a large score seen so far, and are
// divided by their total only at the end.
#pragma once

#include <kukri/attention/dual.hpp>
#include <kukri/attention/elements.hpp>
#include <kukri/attention/params.hpp>
#include <kukri/tile/row_reduce.hpp>

namespace kukri::attention::detail {

using RowPair = tile::RowValues<1>;

/// exp(score - top), where both may be minus infinity.
KUKRI_DEVICE float weight_below(float score, float top) { return score == -infinity() ? 0 : exp_approx(score - top); }

KUKRI_DEVICE float sink_of(const Problem& problem, int head) {
  return problem.sinks.present() ? element_of<float>(problem.sinks, 0, head) : -infinity();
}

/// What a thread has of its two rows at the end of the forward pass's loop.
template <int cols>
struct ForwardResult {
  const tile::Accumulator<1, cols>& sums;
  RowPair tops;
  RowPair totals;  ///< Of the whole rows' weights, relative to the tops.
  float factor;    ///< What the sums still lack.
};

/// For a query whose weights relative to the score `top` add up to `total`.
class Conclusion {
 public:
  KUKRI_DEVICE Conclusion(float top, float total, float sink)
      : highest_(fmaxf(top, sink)),
        share_(weight_below(top, highest_)),
        all_((total * share_) + weight_below(sink, highest_)) {}

  /// Turns the sums into the output.
  [[nodiscard]] KUKRI_DEVICE float factor() const { return all_ == 0 ? 0 : share_ * arch::rcp_approx(all_); }

  KUKRI_DEVICE void store_lse(const Problem& problem, int batch, int head, int token) const {
    if (!problem.lse.present()) return;
    arch::st_global(static_cast<float*>(problem.lse.data) + problem.lse.offset(head, token, batch),
                    highest_ + logf(all_));
  }

 private:
  float highest_;
  float share_;
  float all_;
};

/// For a thread's two rows. What it decides for one row depends on no other.
class Softmax {
 public:
  /// A score is `unit` times what weigh() gets.
  KUKRI_DEVICE explicit Softmax(float unit) : unit_(unit) {}

  /// Turns scores into weights. Returns the factors that bring sums over the earlier steps to the same scale.
  template <int cols>
  KUKRI_DEVICE RowPair weigh(tile::Accumulator<1, cols>& scores) {
    const float to_log2 = unit_ * kLog2e;
    const RowPair largest = tile::reduce_rows(scores, [](float x, float y) { return fmaxf(x, y); });
    RowPair factors;
    RowPair shift;
    RowPair far;
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) {
      const bool grows = (largest[row] - top_[row]) * to_log2 > kHeadroom;
      factors[row] = grows ? arch::ex2_approx((top_[row] - largest[row]) * to_log2) : 1;
      top_[row] = grows ? largest[row] : top_[row];
      const float base = top_[row] == -infinity() ? 0 : top_[row];  // Infinity minus infinity would be NaN.
      const bool is_far = fabsf(base * to_log2) > kLargestShift;
      far[row] = is_far ? base : 0;
      shift[row] = is_far ? 0 : base * to_log2;
      shift_[row] = is_far || top_[row] == -infinity() ? -infinity() : shift[row];
    }
    if (arch::any_sync(far[0] != 0 || far[1] != 0)) {
      tile::for_each_sum(scores, [&](float& score, int row, int /*col*/) { score -= far[row]; });
    }
    const RowPair added = exponentiate(scores, shift);
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) total_[row] = fmaf(total_[row], factors[row], added[row]);
    return factors;
  }

  /// Gives what weigh() would if no top has to move, which is nearly always so, without looking for the largest scores.
  /// The weights' sums show whether that held. If not, it returns false and has changed only `weights`.
  template <int cols, DataType type>
  KUKRI_DEVICE bool try_to_weigh(tile::Accumulator<1, cols> scores, tile::RegisterOperand<type, 1, cols>& weights) {
    const RowPair added = exponentiate(scores, shift_);
    weights.assign(scores);
    weights.pin();
    constexpr float kLimit = (1 << kHeadroom) * 0.99F;
    if (arch::any_sync(!(added[0] < kLimit && added[1] < kLimit))) return false;
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) total_[row] += added[row];
    return true;
  }

  /// After the first steps, the factors are nearly always 1.
  template <int cols>
  static KUKRI_DEVICE void rescale(tile::Accumulator<1, cols>& sums, const RowPair& factors) {
    if (arch::any_sync(factors[0] != 1 || factors[1] != 1)) tile::scale_rows(sums, factors);
  }

  [[nodiscard]] KUKRI_DEVICE RowPair tops() const { return {{top_[0] * unit_, top_[1] * unit_}}; }
  /// The whole warp calls it.
  [[nodiscard]] KUKRI_DEVICE RowPair totals() const {
    return tile::reduce_across_lanes(total_, [](float x, float y) { return x + y; });
  }

 private:
  /// Returns the thread's sums.
  template <int cols>
  KUKRI_DEVICE RowPair exponentiate(tile::Accumulator<1, cols>& scores, const RowPair& shift) const {
    tile::for_each_sum(scores, [&](float& score, int row, int /*col*/) {
      score = arch::ex2_approx(fmaf(score, unit_ * kLog2e, -shift[row]));
    });
    return tile::reduce_in_thread(scores, [](float x, float y) { return x + y; });
  }

  /// Weights may reach 2 to this power before the top moves, which f16 holds.
  static constexpr int kHeadroom = 15;
  /// One FMA scales a score and subtracts the top. Beyond this, the rounding of the scaled top would show.
  static constexpr float kLargestShift = 1024;

  float unit_;
  RowPair top_{{-infinity(), -infinity()}};
  RowPair shift_{
      {-infinity(), -infinity()}};  ///< The scaled top. Where that will not do, it makes try_to_weigh() fail.
  RowPair total_{{0, 0}};           ///< Over this thread's columns only.
};

}  // namespace kukri::attention::detail
