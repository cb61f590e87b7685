// The warp-specialised frame of the Hopper kernels: a producer warp fills three rings by TMA, and each consumer
// warpgroup has 64 of the tile's rows.
#pragma once

#include <kukri/attention/token_loader.hpp>
#include <kukri/tile/ring.hpp>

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

/// Each thread has a copy.
template <Spec spec>
class HopperPipeline {
  static constexpr bool kByKeys = spec.by_keys();
  static constexpr bool kForward = spec.pass == Pass::forward;

 public:
  static constexpr int kConsumers = spec.config.rows / 64;

  tile::Ring<spec.resident_stages, spec.resident_bytes()> resident;
  /// With the statistics, which the consumers read themselves.
  tile::Ring<spec.stages, spec.stage_bytes(0), 1, kByKeys> first;
  tile::Ring<spec.stages, spec.stage_bytes(1)> second;

  /// Runs the producer, and `consume(pipeline, warp)` in the other warps, which it numbers from 0.
  template <class Consume>
  static KUKRI_DEVICE void run(const Params& params, Consume consume) {
    const int warp = tile::warp_index();
    HopperPipeline pipeline(arch::shared_memory());
    if (warp == 0 && arch::elect_sync()) pipeline.init(params);
    arch::sync_warp();
    arch::sync_block();
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();

    if (warp < 4) {
      if constexpr (kSharesRegisters) arch::setmaxnreg_dec<kProducerRegisters>();
      if (warp == 0) Scheduler<spec>::for_each_work(params, [&](const Work& work) { pipeline.produce(params, work); });
      if constexpr (kByKeys) {  // A thread must not end before its copies of the statistics do.
        arch::cp_async_commit_group();
        arch::cp_async_wait_group<0>();
      }
    } else {
      if constexpr (kSharesRegisters) arch::setmaxnreg_inc<kConsumerRegisters>();
      consume(pipeline, warp - 4);
    }
  }

  /// Left in one straight line with the arithmetic before it, a wgmma wait would be moved ahead of that by ptxas, and
  /// nothing would overlap. The loop in this wait, which passes at once, keeps them apart.
  KUKRI_DEVICE void keep_order() const { arch::mbarrier_wait(idle_, 1); }

 private:
  static constexpr int kProducerRegisters = kConsumers == 3 ? 32 : (spec.config.ragged || kByKeys ? 40 : 24);
  static constexpr bool kSharesRegisters = kConsumers > 1 || spec.blocks_per_sm > 1;
  static constexpr int kConsumerRegisters =
      ((kConsumers == 2 ? 504 : 512 / spec.blocks_per_sm) - kProducerRegisters) / kConsumers;
  static constexpr int kRingBarriers = 64;
  static constexpr int kBarriers = spec.rest_offset();
  static constexpr int kFirstStages = spec.stages_offset(0);
  static constexpr int kSecondStages = spec.stages_offset(1);
  static_assert(decltype(first)::kBarrierBytes <= kRingBarriers);

  KUKRI_DEVICE explicit HopperPipeline(arch::SharedAddress start)
      : resident(start, start + kBarriers),
        first(start + kFirstStages, start + kBarriers + kRingBarriers),
        second(start + kSecondStages, start + kBarriers + (2 * kRingBarriers)),
        idle_(start + kBarriers + (3 * kRingBarriers)) {}

  KUKRI_DEVICE void init(const Params& params) const {
    arch::prefetch_tensormap(params.resident[0].map);
    arch::prefetch_tensormap(params.streamed[0].map);
    arch::prefetch_tensormap(params.streamed[1].map);
    resident.init(kConsumers);
    first.init(kConsumers, kByKeys ? arch::kWarpThreads : 0);
    second.init(kConsumers);
    arch::mbarrier_init(idle_, 1);
    arch::fence_mbarrier_init();
  }

  /// The whole warp calls it. It loads in the order that the consumers ask: in the forward pass, K is a step ahead of
  /// V.
  KUKRI_DEVICE void produce(const Params& params, const Work& work) {
    if (work.steps == 0) return;
    Cursor at = Scheduler<spec>::start(params, work);
    fetch<0>(first, params, work, at);
    fetch_resident(params, work);
    KUKRI_NO_UNROLL
    while (at.left > 0) {
      const Cursor now = at;
      Scheduler<spec>::advance(work, at);
      if (!kForward) fetch<1>(second, params, work, now);
      if (at.left > 0) fetch<0>(first, params, work, at);
      if (kForward) fetch<1>(second, params, work, now);
    }
  }

  /// Rows past the sequence's end are another's, or zeros. Their results are not stored.
  KUKRI_DEVICE void fetch_resident(const Params& params, const Work& work) {
    constexpr Spec kSpec = spec;
    const auto [data, barrier] = resident.join();
    const int token = work.rows.begin + Scheduler<spec>::row_of(params, work, 0).index;
    if (arch::elect_sync()) {
      arch::mbarrier_arrive_expect_tx(barrier, kSpec.resident_bytes());
      copy<spec.resident(0)>(data, params.resident[0], work.batch, work.head, token, barrier);
      if constexpr (kSpec.sums_first()) {
        copy<spec.resident(1)>(data + kSpec.resident(0).footprint(), params.resident[1], work.batch, work.head, token,
                               barrier);
      }
    }
    arch::sync_warp();
  }

  template <int which, class Ring>
  KUKRI_DEVICE void fetch(Ring& ring, const Params& params, const Work& work, const Cursor& at) {
    constexpr tile::OperandTile kTile = spec.streamed(which);
    const auto [data, barrier] = ring.join();
    if constexpr (kByKeys && which == 0) {
      load_statistics<kTile.extent>(data + kTile.footprint(), params, work, at, tile::lane_index(), arch::kWarpThreads);
      arch::cp_async_mbarrier_arrive_noinc(barrier);
    }
    // TMA would go on into the next sequence or unused slots, where a NaN survives a weight of 0. The forward pass's K
    // meets no weight.
    if (spec.config.ragged && (which == 1 || !kForward) && at.col + kTile.extent > work.cols.length) {
      KUKRI_NO_UNROLL
      for (int line = tile::lane_index() / 4; line < kTile.extent; line += arch::kWarpThreads / 4) {
        TokenLoader<kTile, kTile.type, 4, false>::load(
            data, params.streamed[which].tensor, streamed_token<spec>(params, work, at.head, at.col + line), line);
      }
      arch::cp_async_commit_group();
      arch::cp_async_wait_group<0>();
      arch::fence_proxy_async();
      arch::sync_warp();
      if (arch::elect_sync()) arch::mbarrier_arrive(barrier);
    } else if (arch::elect_sync()) {
      arch::mbarrier_arrive_expect_tx(barrier, kTile.footprint());
      copy<kTile>(data, params.streamed[which], work.batch, at.head, work.cols.begin + at.col, barrier);
    }
    arch::sync_warp();
  }

  /// A map has one index along an axis whose stride is 0.
  template <tile::OperandTile shape>
  static KUKRI_DEVICE void copy(arch::SharedAddress to, const Source& from, int batch, int head, int token,
                                arch::SharedAddress barrier) {
    constexpr layout::SwizzledTile kStorage = shape.storage();
    if (from.tensor.count_stride == 0) batch = 0;
    if (from.tensor.channel_stride == 0) head = 0;
    KUKRI_UNROLL
    for (int col = 0; col < kStorage.inner; col += kStorage.panel_elements()) {
      arch::tma_load<4>(to + kStorage.plain_offset(col, 0), from.map, {col, head, token, {batch}}, barrier);
    }
  }

  arch::SharedAddress idle_;
};

}  // namespace kukri::attention::detail
