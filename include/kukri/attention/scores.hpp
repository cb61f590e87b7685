// From a product of Q and K to a score: the scale, the cap, the user's change and the masks.
#pragma once

#include <kukri/attention/dual.hpp>
#include <kukri/attention/work.hpp>
#include <kukri/tile/row_reduce.hpp>

namespace kukri::attention {

/// Which score a functor has been given.
struct Position {
  int batch;  ///< With offsets, the number of the sequence.
  int head;   ///< Of Q.
  int query;  ///< Its position among the keys: see AttentionOptions::bottom_right.
  int key;
};

/// A functor takes a score and its Position, and returns the new score. The backward pass gives it a Dual.
struct KeepScore {
  template <class Score>
  KUKRI_DEVICE Score operator()(Score score, const Position& /*at*/) const {
    return score;
  }
};

namespace detail {

/// Also where the score lies in the tensors that broadcast to the scores.
struct Place : Position {
  const Params* params;
  int tensor_batch;
  int query_token;
  int key_token;

  /// As a float, or for integers an int.
  template <Broadcast kind>
  [[nodiscard]] KUKRI_DEVICE auto read(const AnyConstTensor& tensor) const {
    using T = ElementOf<kind.type>;
    const T* const row =
        static_cast<const T*>(tensor.data) + offset_of(tensor, tensor_batch, head, kind.per_query ? query_token : 0);
    const T value = arch::ld_global<T>(row + (kind.per_key ? key_token * tensor.stride[1] : 0));
    if constexpr (is_integer(kind.type)) {
      return static_cast<int>(value);
    } else {
      return NumericConverter<float, T>::convert(value);
    }
  }
  template <Broadcast kind>
  [[nodiscard]] KUKRI_DEVICE auto operand(int index) const {
    return read<kind>(params->operands[index]);
  }
};

/// Its relative error is under 2^-17, however large the cap is. That of tanh.approx is 2^-11, which a cap of 50 would
/// make 2% of a weight.
KUKRI_DEVICE float tanh_of(float x) {
  const float series = x * fmaf(x * x, -1.F / 3, 1);
  const float quotient = 1 - (2 * arch::rcp_approx(1 + arch::ex2_approx(2 * kLog2e * x)));
  return fabsf(x) < 0.05F ? series : quotient;
}
KUKRI_DEVICE Dual tanh_of(Dual x) {
  const float tanh = tanh_of(x.value);
  return {tanh, (1 - (tanh * tanh)) * x.slope};
}

/// For one thread's rows of one Work. `col` counts from the sequence's start.
template <Spec spec, class Change>
class Scorer {
  static constexpr bool kByKeys = spec.by_keys();
  static constexpr bool kExplicit = spec.config.explicit_scores;

 public:
  KUKRI_DEVICE Scorer(const Params& params, const Change& change, const Work& work, const Rows& rows)
      : params_(params), change_(change), work_(work), rows_(rows), scale_(params.problem.scale) {
    if constexpr (spec.config.fp8 != Fp8::none) scale_ *= cache_scale(params.cache.k_scale);
  }

  /// What turns the results of apply() into scores. It is positive.
  [[nodiscard]] KUKRI_DEVICE float unit() const { return kExplicit ? 1 : scale_; }
  [[nodiscard]] KUKRI_DEVICE float scale() const { return scale_; }

  [[nodiscard]] KUKRI_DEVICE float cache_scale(const AnyConstView& scales) const {
    if (!scales.present()) return 1;
    return element_of<float>(scales, 0, scales.cols > 1 ? params_.problem.group.quotient(rows_.head[0]) : 0);
  }

  /// Without explicit scores it only hides. With them, the rows are queries.
  template <int cols>
  KUKRI_DEVICE void apply(tile::Accumulator<1, cols>& products, int first_col) const {
    const int mine = first_col + (2 * (tile::lane_index() & 3));
    if constexpr (kExplicit) {
      tile::for_each_sum(
          products, [&](float& product, int row, int col) { product = score(product * scale_, row, mine + col, 0); });
    }
    // Few steps reach either edge of what the rows see.
    if (first_col + cols > end(rows_.first)) {
      const int counts[] = {end(rows_.index[0]) - mine, end(rows_.index[1]) - mine};
      tile::for_each_sum(products, [&](float& x, int row, int col) { x = col >= counts[row] ? -infinity() : x; });
    }
    if (first_col < begin(rows_.last)) {
      const int counts[] = {begin(rows_.index[0]) - mine, begin(rows_.index[1]) - mine};
      tile::for_each_sum(products, [&](float& x, int row, int col) { x = col < counts[row] ? -infinity() : x; });
    }
  }

  [[nodiscard]] KUKRI_DEVICE bool sees(int row, int col) const {
    return col >= begin(rows_.index[row]) && col < end(rows_.index[row]);
  }

  /// Past the end of the sequence it is the last place inside, so that every read is in bounds.
  [[nodiscard]] KUKRI_DEVICE Place place(int row, int col, int head) const {
    const int along = lesser(rows_.index[row], work_.rows.length - 1);
    const int across = lesser(col, work_.cols.length - 1);
    const int query = kByKeys ? across : along;
    const int key = kByKeys ? along : across;
    return {{work_.sequence, kByKeys ? head : rows_.head[row], query + work_.shift, key},
            &params_,
            work_.batch,
            query + (kByKeys ? work_.cols : work_.rows).begin,
            key + (kByKeys ? work_.rows : work_.cols).begin};
  }

  /// Of a scaled product, which is a float or a Dual. It leaves out the causal mask and the window.
  template <class Score>
  [[nodiscard]] KUKRI_DEVICE Score score(Score x, int row, int col, int head) const {
    const Place at = place(row, col, head);
    if constexpr (spec.config.softcap) x = tanh_of(x * params_.problem.per_softcap) * params_.problem.softcap;
    x = change_(x, at);
    if constexpr (spec.config.mask.present) {
      const auto mask = at.read<spec.config.mask>(params_.mask);
      if constexpr (is_integer(spec.config.mask.type)) {
        x = mask != 0 ? x : Score(-infinity());
      } else {
        x = x + mask;
      }
    }
    return x;
  }

 private:
  [[nodiscard]] KUKRI_DEVICE int begin(int row) const { return row + work_.lower; }
  [[nodiscard]] KUKRI_DEVICE int end(int row) const { return lesser(row + work_.upper + 1, work_.seen.end()); }

  const Params& params_;
  const Change& change_;
  const Work& work_;
  const Rows& rows_;
  float scale_;
};

}  // namespace detail
}  // namespace kukri::attention
