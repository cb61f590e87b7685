// The forward pass between its two products: from Q * K^T to the weights of V.
#pragma once

#include <kukri/attention/dropout.hpp>
#include <kukri/attention/scores.hpp>
#include <kukri/attention/softmax.hpp>

namespace kukri::attention::detail {

/// For one thread's rows of one Work.
template <Spec spec, class Change>
class Weigher {
 public:
  KUKRI_DEVICE Weigher(const Params& params, const Change& change, const Work& work, const Rows& rows)
      : params_(params),
        work_(work),
        rows_(rows),
        scorer_(params, change, work, rows),
        dropout_(params, spec.config.dropout),
        softmax_(scorer_.unit()) {}

  /// Whether try_to_weigh() pays. A change such as ALiBi may raise the scores at every step.
  static constexpr bool kTries = !spec.config.explicit_scores && !spec.config.dropout;

  template <int cols>
  KUKRI_DEVICE void score(tile::Accumulator<1, cols>& products, int first_col) const {
    scorer_.apply(products, first_col);
  }

  template <int cols>
  KUKRI_DEVICE bool try_to_weigh(const tile::Accumulator<1, cols>& scores,
                                 tile::RegisterOperand<spec.config.type, 1, cols>& weights) {
    return softmax_.try_to_weigh(scores, weights);
  }

  /// Returns the factors for Softmax::rescale().
  template <int cols>
  KUKRI_DEVICE RowPair weigh(tile::Accumulator<1, cols>& scores, int first_col) {
    const RowPair factors = softmax_.weigh(scores);
    if constexpr (spec.config.dropout) {
      const auto kept = dropout_.draw<cols, false>(work_.sequence, work_.head, rows_.index[0], first_col);
      KUKRI_UNROLL
      for (int i = 0; i < cols / 2; ++i) scores.strip[0][i] = kept[i] ? scores.strip[0][i] : 0;
    }
    return factors;
  }

  /// The whole warp calls it. The host could not refuse a wrong length or page, and the result must not look right.
  template <int cols>
  [[nodiscard]] KUKRI_DEVICE ForwardResult<cols> result(const tile::Accumulator<1, cols>& sums,
                                                        bool lacks_page = false) const {
    RowPair totals = softmax_.totals();
    if (work_.invalid || lacks_page) totals[0] = totals[1] = bit_cast<float>(~0U);
    const float v_scale = spec.config.fp8 != Fp8::none ? scorer_.cache_scale(params_.cache.v_scale) : 1;
    return {sums, softmax_.tops(), totals, params_.problem.keep_factor * v_scale};
  }

 private:
  const Params& params_;
  const Work& work_;
  const Rows& rows_;
  Scorer<spec, Change> scorer_;
  Dropout dropout_;
  Softmax softmax_;
};

}  // namespace kukri::attention::detail
