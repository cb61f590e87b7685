// The first warpgroup of the Hopper kernel. One thread keeps the ring of stages filled by TMA, and the other three
// warps add what TMA cannot fetch: block scales, gathered rows or unaligned tiles.
#pragma once

#include <kukri/epilogue/staged_operands.hpp>
#include <kukri/gemm/hopper_block.hpp>
#include <kukri/tile/gather_loader.hpp>
#include <kukri/tile/scale_loader.hpp>
#include <kukri/tile/word_loader.hpp>

namespace kukri::gemm::detail {

template <Spec spec, class Feed>
class HopperProducer {
  using Block = HopperBlock<spec>;
  using Ring = typename Block::Ring;
  using Params = typename Feed::Params;
  using Tiles = typename Feed::Tiles;

  static constexpr HopperShape kShape = Block::kShape;
  static constexpr int kScaleBytes = Block::kScaleBytes;
  static constexpr int kHelpers = 3 * arch::kWarpThreads;
  static constexpr int kOffsetOfB = kShape.product.offset_of_b();
  static constexpr int kOperandStages = kShape.finisher.staging.stages();

 public:
  static KUKRI_DEVICE void run(const Params& params, const epilogue::Output* operands, Ring& ring, Tiles& tiles,
                               int warp) {
    if (warp == 0) {
      if (arch::elect_sync()) load_tiles(params, operands, ring, tiles);
    } else if constexpr (kScaleBytes > 0) {
      load_scales(params, ring, tiles);
    } else if constexpr (spec.gathers) {
      gather(params, ring, tiles, warp - 1);
    } else if constexpr (spec.config.unaligned) {
      load_unaligned(params, ring, tiles, warp - 1);
    }
  }

 private:
  static KUKRI_DEVICE void load_tiles(const Params& params, const epilogue::Output* operands, Ring& ring,
                                      Tiles& tiles) {
    const Feed feed(params, tiles.rank());
    auto exchange = Block::exchange();

    if constexpr (spec.grouping != Grouping::none) {
      arch::griddepcontrol_wait();
      if (tiles.done()) return;
    }
    Work work = tiles.next();
    if constexpr (spec.grouping == Grouping::none) {
      feed.prefetch(work);
      arch::griddepcontrol_wait();
    }

    for (;; work = tiles.next()) {
      feed.load(work, ring, tiles);
      if constexpr (spec.config.cluster.k > 1) exchange.wait_until_emptied();  // It takes place in the stages.
      if constexpr (kOperandStages > 0) {
        if (work.slot < 0) epilogue::detail::load_matrices<kShape.finisher.staging>(ring, operands, work.patch());
      }
      if (tiles.done()) break;
    }
    ring.drain();
  }

  /// All three warps, in step with the one thread.
  static KUKRI_DEVICE void load_scales(const Params& params, Ring& ring, Tiles& tiles) {
    constexpr tile::detail::ProductShape product = kShape.product;
    const int thread = arch::thread_index() - arch::kWarpThreads;
    arch::griddepcontrol_wait();
    while (!tiles.done()) {
      const Work work = tiles.next();
      const int first = work.first_step < 0 ? -1 : work.first_step * product.a.depth / tile::detail::kScaleDepth;
      tile::detail::ScaleLoader<product.scale_a, kHelpers> a(params.scale_a, thread, work.origin.row(), first,
                                                             work.batch);
      tile::detail::ScaleLoader<product.scale_b, kHelpers> b(params.scale_b, kHelpers - 1 - thread,
                                                             work.origin.column(), first, work.batch);
      KUKRI_NO_UNROLL
      for (int left = work.steps; left > (work.slot < 0 ? -kOperandStages : 0); --left) {
        const arch::SharedAddress to = Block::scales_of(ring);
        const arch::SharedAddress barrier = ring.join().barrier;
        KUKRI_UNROLL
        for (int offset = 0; offset < kScaleBytes && left > 0; offset += product.batch_scale_bytes()) {
          a.load(to + offset);
          b.load(to + offset + product.scale_a.bytes());
        }
        arch::cp_async_mbarrier_arrive_noinc(barrier);
      }
    }
    arch::cp_async_commit_group();
    arch::cp_async_wait_group<0>();
  }

  /// All three warps, in step with the one thread. The consumers have the fence that wgmma needs.
  static KUKRI_DEVICE void load_unaligned(const Params& params, Ring& ring, Tiles& tiles, int warp) {
    constexpr tile::detail::ProductShape product = kShape.product;
    // An array of pointers may be the work of the kernel ahead.
    bool waits = params.strided_a.lines.pointers == nullptr && params.strided_b.lines.pointers == nullptr;
    if (!waits) arch::griddepcontrol_wait();
    for (unsigned piece = warp; !tiles.done(); waits = false) {
      const Work work = tiles.next();
      const int k = work.first_step * product.a.depth;
      tile::detail::WordLoader<product.a, 3> a(params.strided_a, work.origin.row(), k, work.extent.row(), work.batch);
      tile::detail::WordLoader<product.b, 3> b(params.strided_b, work.origin.column(), k, work.extent.column(),
                                               work.batch);
      if (waits) {
        a.prefetch(256, arch::thread_index() - arch::kWarpThreads);
        b.prefetch(256, arch::thread_index() - arch::kWarpThreads);
        arch::griddepcontrol_wait();
      }
      KUKRI_NO_UNROLL
      for (int step = 0; step < work.steps + (work.slot < 0 ? kOperandStages : 0); ++step) {
        const typename Ring::Stage stage = ring.join();
        if (step < work.steps) {
          a.load(stage.data, piece);
          b.load(stage.data + kOffsetOfB, piece);
        }
        arch::cp_async_mbarrier_arrive_noinc(stage.barrier);
        arch::mbarrier_arrive(stage.barrier);
      }
    }
    arch::cp_async_commit_group();
    arch::cp_async_wait_group<0>();
  }

  /// The three warps take the stages in turn, this one from `step` on.
  static KUKRI_DEVICE void gather(const Params& params, Ring& ring, Tiles& tiles, int step) {
    constexpr tile::OperandTile kTile = spec.config.swap ? kShape.product.b : kShape.product.a;
    constexpr int kAxis = spec.config.swap ? 1 : 0;
    ring.skip(step);
    arch::griddepcontrol_wait();
    while (!tiles.done()) {
      const Work work = tiles.next();
      const tile::detail::GatherLoader<kTile> loader(kAxis == 0 ? params.strided_a : params.strided_b,
                                                     params.groups.gather + work.origin[kAxis], work.extent[kAxis]);
      KUKRI_NO_UNROLL
      for (; step < work.steps + kOperandStages; step += 3, ring.skip(2)) {
        const typename Ring::Stage stage = ring.join();
        if (step < work.steps) loader.load(stage.data + (kAxis * kOffsetOfB), step * kTile.depth);
        arch::mbarrier_arrive(stage.barrier);
      }
      step -= work.steps + kOperandStages;
    }
  }
};

}  // namespace kukri::gemm::detail
