// The Hopper GEMM kernel, persistent and warp-specialised. Each block stays on its SM and works through a list of
// tiles. Its first warpgroup, the producer, fills a ring of stages, and the others, the consumers, empty it.
#pragma once

#include <kukri/gemm/hopper/consumer.hpp>
#include <kukri/gemm/hopper/matrix_loader.hpp>
#include <kukri/gemm/hopper/producer.hpp>

namespace kukri::gemm::detail {

template <Spec spec, class Functor, class Loader = MatrixLoader<spec>>
class HopperKernel {
  using Block = HopperBlock<spec>;
  static constexpr HopperTraits kTraits = Block::kTraits;

 public:
  static constexpr arch::Launch kLaunch = kTraits.launch();

  static KUKRI_DEVICE void run(const typename Loader::Params& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    const int warp = tile::warp_index();
    auto ring = Block::ring(params);
    auto tiles = Loader::tiles(params);
    set_up(params, ring, warp);

    if (warp < 4) {
      if constexpr (kTraits.consumers > 1) arch::setmaxnreg_dec<kTraits.producer_registers()>();
      HopperProducer<spec, Loader>::run(params, bindings.data(), ring, tiles, warp);
    } else {
      if constexpr (kTraits.consumers > 1) arch::setmaxnreg_inc<kTraits.consumer_registers()>();
      HopperConsumer<spec, Functor, typename Loader::Tiles>::run(params, functor, bindings.data(), ring, tiles,
                                                                 warp - 4);
    }
  }

 private:
  /// None of this touches the matrices, so it overlaps the end of the kernel ahead in the stream.
  static KUKRI_DEVICE void set_up(const Params& params, const typename Block::Ring& ring, int warp) {
    if (warp == 0 && arch::elect_sync()) {
      ring.init(kTraits.readers, kTraits.needs.arrivals, kTraits.needs.releases);
      if constexpr (spec.config.schedule == Schedule::pingpong) tile::Turns::init(Block::other_barriers());
      if constexpr (Block::kMasksEdges) EdgeMasker<spec>::init(ring);
      Block::reduction().init();
      arch::fence_mbarrier_init();
    }
    if (warp == 1 && arch::elect_sync()) {
      if (by_tma<spec>(params, 0)) prefetch_maps(params.a);
      if (by_tma<spec>(params, 1)) prefetch_maps(params.b);
      if (spec.gated) prefetch_maps(params.second_half);
      if (params.d.last_tma_start >= 0) arch::prefetch_tensormap(params.d.map);
      if (Block::kNarrows && params.d.end_cols > 0) arch::prefetch_tensormap(params.d.end_map);
    }
    arch::sync_warp();
    if constexpr (kTraits.cluster > 1) {
      arch::barrier_cluster_arrive_relaxed();
      arch::barrier_cluster_wait();
    } else {
      arch::sync_block();
    }
  }

  static KUKRI_DEVICE void prefetch_maps(const tile::TmaSource& source) {
    arch::prefetch_tensormap(source.map);
    arch::prefetch_tensormap(source.edge_map);
  }
};

}  // namespace kukri::gemm::detail
