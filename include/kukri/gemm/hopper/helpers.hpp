// The loaders for what TMA cannot fetch: block scales, gathered rows and unaligned tiles. Three warps of the producer
// run any that the kernel has, in step with the TMA thread. parts.hpp declares what each needs.
//
// A helper's `start(work, step)` gives the function that fills its share of a stage, from that step of the Work on.
// `arrive(barrier)` follows for every stage, including those of the epilogue's operands.
#pragma once

#include <kukri/gemm/hopper/block.hpp>
#include <kukri/tile/gather_loader.hpp>
#include <kukri/tile/scale_loader.hpp>
#include <kukri/tile/unaligned_loader.hpp>

namespace kukri::gemm::detail {

/// Where a step's data go.
struct HelperStage {
  arch::SharedAddress data;
  arch::SharedAddress scales;
};

template <Spec spec>
class ScaleHelper {
  static constexpr tile::detail::MainLoopConfig kLoop = HopperBlock<spec>::kTraits.main_loop;
  static constexpr int kWarps = HopperTraits::helpers_per_stage(spec);
  static constexpr int kThreads = kWarps * arch::kWarpThreads;
  static constexpr int kBatches = kLoop.a.depth / tile::detail::kScaleDepth;
  static constexpr int kBatchBytes = kLoop.batch_scale_bytes();
  static constexpr int kOffsetOfB = kLoop.scale_a.bytes();

 public:
  KUKRI_DEVICE ScaleHelper(const Params& params, int /*warp*/) : params_(params) { arch::griddepcontrol_wait(); }

  KUKRI_DEVICE auto start(const Work& work, int step) const {
    constexpr bool kSwap = spec.config.swap;
    const int thread = kWarps == 1 ? tile::lane_index() : arch::thread_index() - arch::kWarpThreads;
    const int first = work.first_step < 0 ? -1 : (work.first_step + step) * kBatches;
    const auto rows = static_cast<unsigned>((kSwap ? params_.strided_b : params_.strided_a).lines.rows);
    tile::detail::ScaleLoader<kLoop.scale_a, kThreads, spec.gathers && !kSwap> a(
        params_.scale_a, thread, work.origin.row(), first, work.batch, params_.groups.gather, rows);
    tile::detail::ScaleLoader<kLoop.scale_b, kThreads, spec.gathers && kSwap> b(
        params_.scale_b, kThreads - 1 - thread, work.origin.column(), first, work.batch, params_.groups.gather, rows);
    return [a, b](const HelperStage& stage, int /*step*/) mutable {
      KUKRI_UNROLL
      for (int batch = 0; batch < kBatches; ++batch) {
        const int of_other_warps = batch == kBatches - 1 ? ((kHelperWarps / kWarps) - 1) * kBatches : 0;
        a.load(stage.scales + (batch * kBatchBytes), 1 + of_other_warps);
        b.load(stage.scales + (batch * kBatchBytes) + kOffsetOfB, 1 + of_other_warps);
      }
    };
  }

  static KUKRI_DEVICE void arrive(arch::SharedAddress barrier) { arch::cp_async_mbarrier_arrive_noinc(barrier); }

 private:
  const Params& params_;
};

/// For the caller's A, in a Work that has all of K.
template <Spec spec>
class GatherHelper {
  using Block = HopperBlock<spec>;
  static constexpr int kAxis = spec.config.swap ? 1 : 0;

 public:
  KUKRI_DEVICE GatherHelper(const Params& params, int /*warp*/) : params_(params) { arch::griddepcontrol_wait(); }

  KUKRI_DEVICE auto start(const Work& work, int /*step*/) const {
    const tile::detail::GatherLoader<kAxis == 0 ? Block::kTraits.main_loop.a : Block::kTraits.main_loop.b> loader(
        kAxis == 0 ? params_.strided_a : params_.strided_b, params_.groups.gather + work.origin[kAxis],
        work.extent[kAxis]);
    return [loader](const HelperStage& stage, int step) {
      loader.load(stage.data + (kAxis * Block::kOffsetOfB), step * spec.config.tile.k);
    };
  }

  static KUKRI_DEVICE void arrive(arch::SharedAddress barrier) { arch::mbarrier_arrive(barrier); }

 private:
  const Params& params_;
};

/// The consumers have the proxy fence that wgmma needs.
template <Spec spec>
class UnalignedHelper {
  using Block = HopperBlock<spec>;

 public:
  /// It prefetches while the kernel ahead finishes, unless it needs an array of pointers, which that one may write.
  KUKRI_DEVICE UnalignedHelper(const Params& params, int warp)
      : params_(params),
        piece_(warp),
        early_(params.strided_a.lines.pointers == nullptr && params.strided_b.lines.pointers == nullptr) {
    if (!early_) arch::griddepcontrol_wait();
  }

  KUKRI_DEVICE auto start(const Work& work, int /*step*/) {
    const int k = work.first_step * spec.config.tile.k;
    tile::detail::UnalignedLoader<Block::kTraits.main_loop.a, kHelperWarps> a(params_.strided_a, work.origin.row(), k,
                                                                              work.extent.row(), work.batch);
    tile::detail::UnalignedLoader<Block::kTraits.main_loop.b, kHelperWarps> b(params_.strided_b, work.origin.column(),
                                                                              k, work.extent.column(), work.batch);
    if (early_) {
      a.prefetch(256, arch::thread_index() - arch::kWarpThreads);
      b.prefetch(256, arch::thread_index() - arch::kWarpThreads);
      arch::griddepcontrol_wait();
    }
    early_ = false;
    return [this, a, b](const HelperStage& stage, int /*step*/) mutable {
      a.load(stage.data, piece_);
      b.load(stage.data + Block::kOffsetOfB, piece_);
    };
  }

  static KUKRI_DEVICE void arrive(arch::SharedAddress barrier) {
    arch::cp_async_mbarrier_arrive_noinc(barrier);
    arch::mbarrier_arrive(barrier);
  }

 private:
  const Params& params_;
  unsigned piece_;
  bool early_;
};

/// Stands for a helper that the kernel lacks.
struct NoHelper {
  KUKRI_DEVICE NoHelper(const Params& /*params*/, int /*warp*/) {}
  static KUKRI_DEVICE auto start(const Work& /*work*/, int /*step*/) {
    return [](const HelperStage& /*stage*/, int /*step*/) {};
  }
  static KUKRI_DEVICE void arrive(arch::SharedAddress /*barrier*/) {}
};
template <bool present, class Helper>
using HelperIf = kukri::detail::Conditional<present, Helper, NoHelper>;

/// Takes a helper warp through the stages that it comes to, for all the block's tiles. `warp` counts the helpers only.
template <Spec spec, class... Helpers>
class HelperWarp {
  using Block = HopperBlock<spec>;
  using Ring = typename Block::Ring;
  static constexpr int kStride = kHelperWarps / HopperTraits::helpers_per_stage(spec);

 public:
  template <class Tiles>
  static KUKRI_DEVICE void run(const Params& params, Ring& ring, Tiles& tiles, int warp) {
    for_each_tile(ring, tiles, kStride > 1 ? warp : 0, Helpers(params, warp)...);
    arch::cp_async_commit_group();
    arch::cp_async_wait_group<0>();
  }

 private:
  template <class Tiles>
  static KUKRI_DEVICE void for_each_tile(Ring& ring, Tiles& tiles, int step, Helpers... helpers) {
    if constexpr (kStride > 1) ring.skip(step);
    while (!tiles.done()) {
      const Work work = tiles.next();
      for_each_stage(ring, work, step, helpers.start(work, step)...);
      step = kStride > 1 ? step - Block::stages_of(work) : 0;
    }
  }

  template <class... Fills>
  static KUKRI_DEVICE void for_each_stage(Ring& ring, const Work& work, int& step, Fills... fills) {
    KUKRI_NO_UNROLL
    for (; step < Block::stages_of(work); step += kStride) {
      const arch::SharedAddress scales = Block::side_of(ring, ring.slot());
      const typename Ring::Stage stage = ring.join();
      if (step < work.steps) (fills({stage.data, scales}, step), ...);
      (Helpers::arrive(stage.barrier), ...);
      if constexpr (kStride > 1) ring.skip(kStride - 1);
    }
  }
};

template <Spec spec>
using HelperWarpFor =
    HelperWarp<spec, HelperIf<(HopperBlock<spec>::kSideBytes > 0), ScaleHelper<spec>>,
               HelperIf<spec.gathers, GatherHelper<spec>>, HelperIf<spec.config.unaligned, UnalignedHelper<spec>>>;

}  // namespace kukri::gemm::detail
