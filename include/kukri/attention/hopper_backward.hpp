// The backward passes on Hopper. A consumer makes the weights while dP is multiplied, and the tensor cores serve the
// other consumer while it makes dS.
#pragma once

#include <kukri/attention/gradients.hpp>
#include <kukri/attention/hopper_pipeline.hpp>

namespace kukri::attention::detail {

template <Spec spec, class Change = KeepScore>
class HopperBackward {
  using Pipeline = HopperPipeline<spec>;
  /// With small heads or explicit scores the arithmetic outlasts the products, and waiting for a turn only adds to it.
  using Turns = RoundRobin<(spec.config.head_size > 64 && !spec.config.explicit_scores) ? Pipeline::kConsumers : 1>;
  using Gradients = Differentiator<spec, Change>;
  using Operand = tile::RegisterOperand<spec.config.type, 1, spec.config.step>;
  static constexpr bool kSumsFirst = spec.sums_first();
  static constexpr bool kSumsSecond = spec.sums_second();

  /// A pass may use only one.
  struct Sums {
    tile::Accumulator<1, spec.config.head_size> first;
    tile::Accumulator<1, spec.config.v_size> second;

    KUKRI_DEVICE void pin() {
      if constexpr (kSumsFirst) first.pin();
      if constexpr (kSumsSecond) second.pin();
    }
  };

 public:
  static constexpr arch::Launch kLaunch = spec.launch();

  static KUKRI_DEVICE void run(const Params& params, const Change& change = {}) {
    Pipeline::run(params, [&](Pipeline& rings, int warp) {
      const Turns turns(warp >> 2);
      Scheduler<spec>::for_each_work(params, [&](const Work& work) {
        const Rows rows = Rows::of<spec>(params, work, 16 * warp);
        Gradients gradients(params, change, work, rows);
        Sums sums;
        sums.first.clear();
        sums.second.clear();
        if (work.steps > 0) {
          const arch::SharedAddress resident = rings.resident.wait();
          KUKRI_NO_UNROLL
          for (Cursor at = Scheduler<spec>::start(params, work); at.left > 0; Scheduler<spec>::advance(work, at)) {
            step(sums, gradients, at, resident, 64 * (warp >> 2), rings, turns);
          }
        }
        gradients.finish(sums.first, sums.second);
      });
      turns.close();
    });
  }

 private:
  static KUKRI_DEVICE void step(Sums& sums, Gradients& gradients, const Cursor& at, arch::SharedAddress resident,
                                int first_row, Pipeline& rings, const Turns& turns) {
    constexpr Spec kSpec = spec;
    typename Gradients::Tile weights;
    typename Gradients::Tile dp;
    const arch::SharedAddress first = rings.first.wait();
    const arch::SharedAddress second = rings.second.wait();
    const arch::SharedAddress statistics = first + kSpec.streamed(0).footprint();
    turns.wait();
    arch::wgmma_fence();
    tile::multiply<spec.resident(0), spec.streamed(0)>(weights, resident, first_row, first, false);
    arch::wgmma_commit_group();
    if constexpr (kSumsFirst) {
      const arch::SharedAddress other = resident + kSpec.resident(0).footprint();
      tile::multiply<spec.resident(1), spec.streamed(1)>(dp, other, first_row, second, false);
      arch::wgmma_commit_group();
    }
    turns.pass();

    arch::wgmma_wait_group<kSumsFirst ? 1 : 0>();
    weights.pin();
    gradients.weigh(weights, at, statistics);
    if constexpr (kSumsFirst) {
      weights.pin();
      rings.keep_order();
      arch::wgmma_wait_group<0>();
      dp.pin();
    }
    if constexpr (!kSumsSecond) rings.second.release();
    if (at.left == 1) rings.resident.release();
    gradients.differentiate(weights, dp, at, statistics);

    Operand p;
    Operand ds;
    if constexpr (kSumsSecond) round(p, weights);
    if constexpr (kSumsFirst) round(ds, dp);
    sums.pin();
    turns.wait();
    arch::wgmma_fence();
    if constexpr (kSumsFirst) tile::multiply<spec.summed(0)>(sums.first, ds, first, true);
    if constexpr (kSumsSecond) tile::multiply<spec.summed(1)>(sums.second, p, second, true);
    arch::wgmma_commit_group();
    turns.pass();
    arch::wgmma_wait_group<0>();
    sums.pin();
    rings.first.release();
    if constexpr (kSumsSecond) rings.second.release();
  }

  static KUKRI_DEVICE void round(Operand& operand, const Gradients::Tile& tile) {
    operand.assign(tile);
    operand.pin();
  }
};

}  // namespace kukri::attention::detail
