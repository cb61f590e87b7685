// The backward pass between its products. From Q * K^T it makes the weights P again, and with dP = dout * V^T the
// scores' gradient, dS = P * (dP - delta). If the rows are keys, all of these are transposed.
#pragma once

#include <kukri/attention/dropout.hpp>
#include <kukri/attention/output.hpp>
#include <kukri/attention/scores.hpp>

namespace kukri::attention::detail {

/// For one thread's rows of one Work.
///
/// A mask such as -1e30 on a whole row leaves nothing of the row's total in the f32 of its log-sum-exp. So with
/// explicit scores the dq pass adds up its weights, divides by that, and leaves the later passes the correction.
template <Spec spec, class Change>
class Differentiator {
  static constexpr int kStep = spec.config.step;
  static constexpr bool kByKeys = spec.by_keys();
  static constexpr bool kExplicit = spec.config.explicit_scores;
  static constexpr bool kHasDp = spec.sums_first();
  static constexpr bool kHasDs = spec.pass == Pass::dk_dv || spec.pass == Pass::dk;

 public:
  using Tile = tile::Accumulator<1, kStep>;

  KUKRI_DEVICE Differentiator(const Params& params, const Change& change, const Work& work, const Rows& rows)
      : params_(params),
        work_(work),
        rows_(rows),
        scorer_(params, change, work, rows),
        dropout_(params, spec.config.dropout) {
    KUKRI_UNROLL
    for (int row = 0; row < 2 && !kByKeys; ++row) {
      const bool real = rows.index[row] < work.rows.length;
      lse_[row] = real ? arch::ld_global<float>(own(Statistic::lse, row)) : infinity();
      delta_[row] = real ? arch::ld_global<float>(own(Statistic::delta, row)) : 0;
    }
  }

  /// What can be done before dP is there. `statistics` are those of the step's queries, if the rows are keys.
  KUKRI_DEVICE void weigh(Tile& products, const Cursor& at, arch::SharedAddress statistics) const {
    if constexpr (!kExplicit) {
      const float to_log2 = scorer_.unit() * kLog2e;
      scorer_.apply(products, at.col);
      tile::for_each_sum(products, [&](float& x, int row, int col) {
        x = arch::ex2_approx(fmaf(x, to_log2, -statistic(Statistic::lse, statistics, row, col)));
      });
    }
  }

  /// Leaves P in `weights` and dS in `dp`, both but for the factors that finish() applies.
  KUKRI_DEVICE void differentiate(Tile& weights, Tile& dp, const Cursor& at, arch::SharedAddress statistics) {
    Kept<kStep> kept;
    if constexpr (spec.config.dropout) {
      kept = dropout_.draw<kStep, kByKeys>(work_.sequence, kByKeys ? at.head : work_.head, rows_.index[0], at.col);
    }
    const int mine = at.col + (2 * (tile::lane_index() & 3));
    Tile ds;
    KUKRI_UNROLL
    for (int i = 0; i < kStep / 2; ++i) {
      const int row = layout::accumulator_coord(0, i).row() / 8;
      const int col = layout::accumulator_coord(0, i).column();
      const bool keeps = !spec.config.dropout || kept[i];
      float weight = weights.strip[0][i];
      float slope = 1;
      if constexpr (kExplicit) {
        const Dual score = scorer_.score(Dual(weight * scorer_.scale(), 1), row, mine + col, at.head);
        const float excess = score.value - statistic(Statistic::lse, statistics, row, col);
        weight = arch::ex2_approx(fmaf(excess, kLog2e, statistic(Statistic::correction, statistics, row, col)));
        weight = scorer_.sees(row, mine + col) ? weight : 0;
        slope = weight == 0 ? 0 : score.slope;
        if constexpr (!kByKeys) total_[row] += weight;
      }
      if constexpr (kHasDp) {
        float gradient = dp.strip[0][i];
        if constexpr (spec.config.dropout) gradient = keeps ? gradient * params_.problem.keep_factor : 0;
        gradient = weight * (gradient - statistic(Statistic::delta, statistics, row, col));
        ds.strip[0][i] = gradient;
        dp.strip[0][i] = gradient * slope;
      }
      weights.strip[0][i] = keeps ? weight : 0;
    }
    // A store might change the mask for all that the compiler knows, so among its loads it would hold up each one.
    if constexpr (kHasDs && spec.config.mask.present && !is_integer(spec.config.mask.type)) {
      if (params_.dmask.data != nullptr) store_dmask(ds, mine, at.head);
    }
  }

  /// Stores the sums of dS and of P, as far as the pass has them. The whole warp calls it.
  template <class First, class Second>
  KUKRI_DEVICE void finish(const First& first, const Second& second) const {
    constexpr Spec kSpec = spec;
    const Problem& problem = params_.problem;
    RowPair factors{{problem.scale, problem.scale}};
    if constexpr (kExplicit && !kByKeys) {
      const RowPair totals = tile::reduce_across_lanes(total_, [](float x, float y) { return x + y; });
      KUKRI_UNROLL
      for (int row = 0; row < 2; ++row) {
        const float all = totals[row] + weight_below(sink_of(problem, rows_.head[row]), lse_[row]);
        if (all == 0 || rows_.index[row] >= work_.rows.length) continue;
        factors[row] /= all;
        if ((tile::lane_index() & 3) == 0) arch::st_global(own(Statistic::correction, row), -log2f(all));
      }
    }
    if constexpr (kSpec.sums_first()) store<0>(first, factors);
    if constexpr (kSpec.sums_second()) store<1>(second, {{problem.keep_factor, problem.keep_factor}});
  }

 private:
  [[nodiscard]] KUKRI_DEVICE float* own(Statistic which, int row) const {
    const Problem& problem = params_.problem;
    const int token = work_.rows.begin + rows_.index[row];
    return problem.statistics(which) + problem.row_of(work_.batch, rows_.head[row], token);
  }

  [[nodiscard]] KUKRI_DEVICE float statistic(Statistic which, arch::SharedAddress statistics, int row, int col) const {
    if constexpr (kByKeys) {
      const int pair = (static_cast<int>(which) * kStep) + (2 * (tile::lane_index() & 3)) + (col & ~1);
      return arch::ld_shared<FloatPair>(statistics + (4 * pair))[col & 1];
    } else {
      if (which == Statistic::correction) return 0;
      return which == Statistic::lse ? lse_[row] : delta_[row];
    }
  }

  KUKRI_DEVICE void store_dmask(Tile& ds, int first_query, int head) const {
    using T = ElementOf<spec.config.mask.type>;
    const AnyTensor& dmask = params_.dmask;
    tile::for_each_sum(ds, [&](float gradient, int row, int col) {
      if (rows_.index[row] >= work_.rows.length || first_query + col >= work_.cols.length) return;
      T* const query = static_cast<T*>(dmask.data) + offset_of(dmask, work_.batch, head, first_query + col);
      arch::st_global(query + (rows_.index[row] * dmask.stride[1]), NumericConverter<T, float>::convert(gradient));
    });
  }

  template <int which, int cols>
  KUKRI_DEVICE void store(const tile::Accumulator<1, cols>& sums, const RowPair& factors) const {
    if (!kByKeys || !work_.partial) return store_rows<spec>(params_.results[which], work_, rows_, sums, factors);
    const Problem& problem = params_.problem;
    const int split = params_.schedule.cuts.splits.remainder(work_.piece);
    const int line = (((split * problem.batches) + work_.batch) * params_.schedule.heads.value()) + work_.head;
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) {
      if (rows_.index[row] >= work_.rows.length) continue;
      const int64_t key = (int64_t{line} * problem.keys) + work_.rows.begin + rows_.index[row];
      float* const part = params_.parts[which] + (key * cols);
      write_floats(sums, row, factors[row], [&](int col, const FloatPair& pair) { arch::st_global(part + col, pair); });
    }
  }

  const Params& params_;
  const Work& work_;
  const Rows& rows_;
  Scorer<spec, Change> scorer_;
  Dropout dropout_;
  RowPair lse_{};  ///< These three, if the rows are queries.
  RowPair delta_{};
  RowPair total_{};
};

}  // namespace kukri::attention::detail
