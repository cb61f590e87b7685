// The forward pass with mma.sync.
#pragma once

#include <kukri/attention/ampere_pipeline.hpp>
#include <kukri/attention/output.hpp>
#include <kukri/attention/weights.hpp>

namespace kukri::attention::detail {

template <Spec spec, class Change = KeepScore>
class AmpereForward {
  using Pipeline = AmperePipeline<spec>;

 public:
  using Result = ForwardResult<spec.config.v_size>;
  static constexpr arch::Launch kLaunch = spec.launch();

  static KUKRI_DEVICE void run(const Params& params, const Change& change = {}) {
    attend(params, change, 16 * tile::warp_index(), 0, [&](const Work& work, const Rows& rows, const Result& result) {
      if (work.partial) {
        store_part(params, work, rows, result);
      } else {
        store_output<spec>(params, work, rows, result);
      }
    });
  }

  /// Calls `finish(work, rows, result)` for the warp's 16 rows of each tile, and its keys of each step.
  template <class Finish>
  static KUKRI_DEVICE void attend(const Params& params, const Change& change, int first_row, int first_line,
                                  Finish finish) {
    constexpr int kCols = spec.config.step / spec.key_warps();
    Pipeline::for_each_work(params, [&](const Work& work) {
      const Rows rows = Rows::of<spec>(params, work, first_row);
      Weigher<spec, Change> weigher(params, change, work, rows);
      tile::Accumulator<1, spec.config.v_size> sums;
      sums.clear();
      const bool lacks_page = Pipeline::stream(params, work, [&](const Cursor& at, const Pipeline::Tiles& tiles) {
        tile::Accumulator<1, kCols> weights;
        Pipeline::template multiply_rows<0>(weights, first_row, tiles, first_line);
        weigher.score(weights, at.col + first_line);
        Softmax::rescale(sums, weigher.weigh(weights, at.col + first_line));
        Pipeline::template add_lines<1>(sums, weights, tiles, first_line);
      });
      finish(work, rows, weigher.result(sums, lacks_page));
    });
  }
};

}  // namespace kukri::attention::detail
