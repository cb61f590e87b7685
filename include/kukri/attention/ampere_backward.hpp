// The backward passes with mma.sync.
#pragma once

#include <kukri/attention/ampere_pipeline.hpp>
#include <kukri/attention/gradients.hpp>

namespace kukri::attention::detail {

template <Spec spec, class Change = KeepScore>
class AmpereBackward {
  using Pipeline = AmperePipeline<spec>;
  static constexpr bool kSumsFirst = spec.sums_first();
  static constexpr bool kSumsSecond = spec.sums_second();

 public:
  static constexpr arch::Launch kLaunch = spec.launch();

  static KUKRI_DEVICE void run(const Params& params, const Change& change = {}) {
    const int first_row = 16 * tile::warp_index();
    Pipeline::for_each_work(params, [&](const Work& work) {
      const Rows rows = Rows::of<spec>(params, work, first_row);
      Differentiator<spec, Change> gradients(params, change, work, rows);
      tile::Accumulator<1, spec.config.head_size> first;
      tile::Accumulator<1, spec.config.v_size> second;
      first.clear();
      second.clear();
      Pipeline::stream(params, work, [&](const Cursor& at, const Pipeline::Tiles& tiles) {
        tile::Accumulator<1, spec.config.step> weights;
        tile::Accumulator<1, spec.config.step> dp;
        Pipeline::template multiply_rows<0>(weights, first_row, tiles, 0);
        gradients.weigh(weights, at, tiles.statistics);
        if constexpr (kSumsFirst) Pipeline::template multiply_rows<1>(dp, first_row, tiles, 0);
        gradients.differentiate(weights, dp, at, tiles.statistics);
        if constexpr (kSumsSecond) Pipeline::template add_lines<1>(second, weights, tiles, 0);
        if constexpr (kSumsFirst) Pipeline::template add_lines<0>(first, dp, tiles, 0);
      });
      gradients.finish(first, second);
    });
  }
};

}  // namespace kukri::attention::detail
