// The forward pass on Hopper. The softmax takes half as long as the products, and hides behind them twice over: the
// consumers take turns on the tensor cores, and each weighs one step's scores while it multiplies the last step's.
#pragma once

#include <kukri/attention/hopper_pipeline.hpp>
#include <kukri/attention/output.hpp>
#include <kukri/attention/weights.hpp>

namespace kukri::attention::detail {

/// Lets `count` warpgroups issue their products one after another, by named barriers.
template <int count>
class RoundRobin {
 public:
  KUKRI_DEVICE explicit RoundRobin(int me) : mine_(1 + me), next_(me + 1 == count ? 1 : me + 2) {
    if (me == count - 1) pass();
  }

  KUKRI_DEVICE void wait() const {
    if constexpr (count > 1) arch::bar_sync(mine_, 2 * arch::kWarpgroupThreads);
  }
  KUKRI_DEVICE void pass() const {
    if constexpr (count > 1) arch::bar_arrive(next_, 2 * arch::kWarpgroupThreads);
  }
  /// Takes the last turn that was passed.
  KUKRI_DEVICE void close() const {
    if (mine_ == 1) wait();
  }

 private:
  int mine_;
  int next_;
};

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
        store_output<spec>(params, work, rows, sums, weigher.softmax().tops(), weigher.softmax().totals(),
                           weigher.factor());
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
    const auto weigh_scores = [&](int step) {
      scores.pin();
      rings.first.release();
      if (step + 1 == work.steps) rings.resident.release();
      const RowPair factors = weigher.weigh(scores, work.first_col + (step * kStep));
      scores.pin();
      return factors;
    };
    const auto prepare_sums = [&] {
      weights.assign(scores);
      weights.pin();
      sums.pin();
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
    weigh_scores(0);
    prepare_sums();
    KUKRI_NO_UNROLL
    for (int step = 1; step < work.steps; ++step) {
      start_scores();
      start_sums();
      turns.pass();
      arch::wgmma_wait_group<1>();
      const RowPair factors = weigh_scores(step);
      rings.keep_order();
      finish_sums();
      Softmax::rescale(sums, factors);
      prepare_sums();
    }
    start_sums();
    finish_sums();
  }
};

}  // namespace kukri::attention::detail
