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

  /// Returns the factors for Softmax::rescale().
  template <int cols>
  KUKRI_DEVICE RowPair weigh(tile::Accumulator<1, cols>& products, int first_col) {
    scorer_.apply(products, first_col);
    const RowPair factors = softmax_.weigh(products);
    if constexpr (spec.config.dropout) {
      const auto kept = dropout_.draw<cols, false>(work_.sequence, work_.head, rows_.index[0], first_col);
      KUKRI_UNROLL
      for (int i = 0; i < cols / 2; ++i) products.strip[0][i] = kept[i] ? products.strip[0][i] : 0;
    }
    return factors;
  }

  [[nodiscard]] KUKRI_DEVICE const Softmax& softmax() const { return softmax_; }

  /// What the weights and V still lack.
  [[nodiscard]] KUKRI_DEVICE float factor() const {
    return params_.problem.keep_factor *
           (spec.config.fp8 != Fp8::none ? scorer_.cache_scale(params_.cache.v_scale) : 1);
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
