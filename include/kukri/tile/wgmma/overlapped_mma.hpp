// A warpgroup's share of an FP8 product with two sets of registers for its batches. One batch is promoted while the
// tensor cores work on the next. That next one cannot be issued any sooner: ptxas serialises the wgmmas of a loop that
// reads some accumulators while others stay in flight from one turn to the next.
#pragma once

#include <kukri/tile/wgmma/a_transforms.hpp>
#include <kukri/tile/wgmma/promotion.hpp>

namespace kukri::tile::detail {

template <MainLoopConfig config>
class OverlappedMma {
  static constexpr int kDepth = config.depth();
  static constexpr int kScaleBytes = config.batch_scale_bytes();
  using Promotion = PromotionFor<config>;

 public:
  using Accumulators = Accumulator<1, config.b.extent>;

  /// The warp's rows of A start at `warp_row`.
  KUKRI_DEVICE explicit OverlappedMma(int warp_row) : promotion_(warp_row) { parts_[1].clear(); }

  /// Multiplies one of a stage's batches into set `turn`. Meanwhile it calls `in_batch()`, and promotes the other set.
  template <int turn, class InBatch>
  KUKRI_DEVICE void add(Accumulators& acc, OperandStage stage, int batch, InBatch in_batch) {
    const auto b_at = [&](int k) {
      return arch::advance_descriptor(stage.b_descriptor, copy_of<config.b>().plain_offset(0, k));
    };
    arch::wgmma_fence();
    SharedA<config>::multiply(parts_[turn], stage.a_descriptor, batch * kDepth, b_at, false);
    arch::wgmma_commit_group();
    scales_[turn] = promotion_.read(stage.scales + (batch * kScaleBytes), 0, 0);
    in_batch();
    promote<1 - turn>(acc);
    acc.pin();
  }

  /// Waits for the batch in set `turn`. Unless a branch comes between it and add(), ptxas moves the promotion after it.
  template <int turn>
  KUKRI_DEVICE void wait() {
    arch::wgmma_wait_group<0>();
    arch::pin(parts_[turn]);
  }

  /// For the last batch. Set 1 starts as zeros.
  template <int turn>
  KUKRI_DEVICE void promote(Accumulators& acc) const {
    promotion_.add(&acc.strip[0][0], parts_[turn], scales_[turn], 0);
  }

 private:
  Promotion promotion_;
  Fragment<float, config.b.extent / 2> parts_[2];
  typename Promotion::Scales scales_[2] = {};
};

}  // namespace kukri::tile::detail
