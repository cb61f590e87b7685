// The forward pass on Hopper. The consumers take turns on the tensor cores, so that one's softmax hides behind the
// others' products. In a turn, a consumer multiplies this step's scores and the last step's weights.
#pragma once

#include <kukri/attention/hopper_pipeline.hpp>
#include <kukri/attention/output.hpp>
#include <kukri/attention/weights.hpp>

namespace kukri::attention::detail {

template <Spec spec, class Change = KeepScore>
class HopperForward {
  using Pipeline = HopperPipeline<spec>;
  using Turns = RoundRobin<Pipeline::kConsumers>;
  using Sums = tile::Accumulator<1, spec.config.v_size>;
  static constexpr int kStep = spec.config.step;

 public:
  static constexpr arch::Launch kLaunch = spec.launch();

  static KUKRI_DEVICE void run(const Params& params, const Change& change = {}) {
    Pipeline::run(params, [&](Pipeline& rings, int warp) {
      const Turns turns(warp >> 2);
      Scheduler<spec>::for_each_work(params, [&](const Work& work) {
        const Rows rows = Rows::of<spec>(params, work, 16 * warp);
        Weigher<spec, Change> weigher(params, change, work, rows);
        Sums sums;
        sums.clear();
        if (work.steps > 0) attend(sums, weigher, work, 64 * (warp >> 2), rings, turns);
        store_output<spec>(params, work, rows, weigher.result(sums));
      });
      turns.close();
    });
  }

 private:
  static KUKRI_DEVICE void attend(Sums& sums, Weigher<spec, Change>& weigher, const Work& work, int first_row,
                                  Pipeline& rings, const Turns& turns) {
    const arch::SharedAddress queries = rings.resident.wait();
    tile::Accumulator<1, kStep> scores;
    tile::RegisterOperand<spec.config.type, 1, kStep> weights;

    const auto start_scores = [&] {
      const arch::SharedAddress keys = rings.first.wait();
      turns.wait();
      arch::wgmma_fence();
      tile::multiply<spec.resident(0), spec.streamed(0)>(scores, queries, first_row, keys, false);
      arch::wgmma_commit_group();
    };
    const auto finish_scores = [&](int step) {
      scores.pin();
      rings.first.release();
      if (step + 1 == work.steps) rings.resident.release();
    };
    const auto start_sums = [&] {
      const arch::SharedAddress values = rings.second.wait();
      arch::wgmma_fence();
      tile::multiply<spec.summed(1)>(sums, weights, values, true);
      arch::wgmma_commit_group();
    };
    const auto finish_sums = [&] {
      arch::wgmma_wait_group<0>();
      sums.pin();
      rings.second.release();
    };

    start_scores();
    turns.pass();
    arch::wgmma_wait_group<0>();
    finish_scores(0);
    weigher.score(scores, work.first_col);
    weigher.weigh(scores, work.first_col);
    weights.assign(scores);
    KUKRI_NO_UNROLL
    for (int step = 1; step < work.steps; ++step) {
      const int col = work.first_col + (step * kStep);
      weights.pin();
      sums.pin();
      start_scores();
      start_sums();
      turns.pass();
      arch::wgmma_wait_group<1>();
      finish_scores(step);
      if constexpr (Weigher<spec, Change>::kTries) {
        // The attempt needs the registers of the last weights, and is short enough to wait for them.
        finish_sums();
        weigher.score(scores, col);
        if (weigher.try_to_weigh(scores, weights)) continue;
        Softmax::rescale(sums, weigher.weigh(scores, col));
      } else {
        weigher.score(scores, col);
        const RowPair factors = weigher.weigh(scores, col);
        scores.pin();
        rings.keep_order();
        finish_sums();
        Softmax::rescale(sums, factors);
      }
      weights.assign(scores);
    }
    weights.pin();
    sums.pin();
    start_sums();
    finish_sums();
  }
};

}  // namespace kukri::attention::detail
