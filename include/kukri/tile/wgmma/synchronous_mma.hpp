// A warpgroup's share of a product that needs ordinary instructions between its wgmmas: an A transform, a promotion,
// or both. It waits for each batch of wgmmas, and a second warpgroup keeps the tensor cores busy in between.
#pragma once

#include <kukri/tile/wgmma/a_transforms.hpp>
#include <kukri/tile/wgmma/promotion.hpp>

namespace kukri::tile::detail {

template <MainLoopConfig config>
class SynchronousMma {
  static constexpr int kDepth = config.depth();
  static constexpr int kPartCols = config.part_cols();
  static constexpr int kScaleBytes = config.batch_scale_bytes();
  static constexpr bool kPromotes = config.promotes();

  using Part = Fragment<float, kPartCols / 2>;

 public:
  using Accumulators = Accumulator<config.strips, config.b.extent>;

  /// The warp's rows of A start at `warp_row`.
  KUKRI_DEVICE explicit SynchronousMma(int warp_row) : transform_(warp_row), promotion_(warp_row) {}

  /// Adds a stage's product to `acc`. It calls `in_first()` while the tensor cores work on the stage's first batch,
  /// `in_last()` while they work on its last, and `release()` as soon as the stage has been read.
  template <class InFirst, class InLast, class Release>
  KUKRI_DEVICE void add(Accumulators& acc, const OperandStage& stage, InFirst in_first, InLast in_last,
                        Release release) const {
    constexpr int kBatches = config.a.depth / kDepth * config.strips * config.parts;
    constexpr OperandTile kA = config.a;
    typename ATransformFor<config>::Fetched a;
    KUKRI_UNROLL
    for (int batch = 0; batch < kBatches; ++batch) {
      const int along_k = batch / (config.strips * config.parts);
      const int strip = batch / config.parts % config.strips;
      const int col = batch % config.parts * kPartCols;
      const int row = kA.strip_row(strip, config.strips);
      if constexpr (is_complex(kA.type)) {
        if (col == 0) a = strip == 0 ? transform_.fetch(stage, 0, along_k * kDepth) : transform_.turned(a);
      } else if (col == 0) {
        a = transform_.fetch(stage, row, along_k * kDepth);
      }

      Part scratch;
      Part& part = destination(scratch, acc, strip);
      if constexpr (!kPromotes) arch::pin(part);
      arch::wgmma_fence();
      const auto b_at = [&](int k) {
        constexpr OperandTile kB = config.b;
        return arch::advance_descriptor(stage.b_descriptor, kB.plain_offset(col, k));
      };
      transform_.multiply(part, a, along_k * kDepth, b_at, !kPromotes);
      arch::wgmma_commit_group();
      [[maybe_unused]] const auto scales = promotion_.read(stage.scales + (along_k * kScaleBytes), row, col);
      if (batch == 0) in_first();
      if (batch == kBatches - 1) in_last();
      arch::wgmma_wait_group<0>();
      arch::pin(part);
      if (batch == kBatches - 1) release();
      if constexpr (kPromotes) promotion_.add(&acc.strip[strip][col / 2], part, scales, col);
    }
  }

 private:
  static KUKRI_DEVICE Part& destination([[maybe_unused]] Part& scratch, [[maybe_unused]] Accumulators& acc,
                                        [[maybe_unused]] int strip) {
    if constexpr (kPromotes) {
      return scratch;
    } else {
      return acc.strip[strip];
    }
  }

  ATransformFor<config> transform_;
  PromotionFor<config> promotion_;
};

}  // namespace kukri::tile::detail
