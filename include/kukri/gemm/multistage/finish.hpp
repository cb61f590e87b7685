// How the multistage kernel's accumulators leave: to D or to the workspace, and straight from the registers or after
// the slices of K of a block's warps and a cluster's blocks have been added up.
#pragma once

#include <kukri/epilogue/shared_sums.hpp>
#include <kukri/gemm/multistage/traits.hpp>
#include <kukri/gemm/split_k.hpp>

namespace kukri::gemm::detail {

/// A warp's place in its block's tile.
struct WarpPlace {
  MatrixCoord corner;
  int slice;  ///< Among the warps along K.
};

/// `Mma` says how the accumulators lie.
template <Spec spec, class Mma, bool splits_k>
class MultistageFinish {
  static constexpr MultistageTraits kTraits{spec};
  static constexpr int kThreads = kTraits.threads();
  static constexpr int kBlocks = spec.config.cluster.k;
  static constexpr int kHalves = spec.halves();
  static constexpr Order kOrder = spec.as_computed().d.order;
  using Sum = SumOf<spec>;
  using Sums = epilogue::detail::SharedSums<kTraits.sums, Sum>;

 public:
  /// The whole block calls it. Unless the stages are `free`, some warps may still be reading them.
  template <class Store>
  static KUKRI_DEVICE void run(const typename Mma::Sums (&acc)[kHalves], const WarpPlace& warp,
                               arch::SharedAddress memory, bool free, Store& store, const Work& work, void* partials) {
    const bool partial = splits_k && work.is_partial();
    if constexpr (!kTraits.reduces()) {
      if (partial) return Partials<spec>::template store<Mma>(acc, warp.corner, partials, work);
    }
    if constexpr (!kTraits.shares_sums()) {
      store.template store_warp<kOrder, Mma>(acc, work.patch().from(warp.corner));
    } else {
      if constexpr (!kTraits.reduces()) {
        store.select(work.batch);
        if (store.template takes_runs<kOrder>(work.patch(), MatrixCoord(spec.config.tile.m, spec.config.tile.n)))
          return store.template store_warp_in_runs<Mma>(acc, work.origin + warp.corner);
      }
      const Sums sums(memory);
      const auto total = [&](MatrixCoord at, int half) { return sums.total(at, half); };
      if (!free) arch::sync_block();
      sums.template put<Mma>(acc, warp.corner, warp.slice);
      if constexpr (kBlocks > 1) {
        reduce_in_cluster(sums, store, work);
      } else {
        arch::sync_block();
        if (kTraits.reduces() && partial) return Partials<spec>::template store_each<kThreads>(total, partials, work);
        Sums::template drain<kOrder, kThreads>(store, work.patch(), arch::thread_index(), 0, total);
      }
    }
  }

 private:
  /// Each block adds up its own slices, and then finishes a part of the tile from all the blocks' totals.
  template <class Store>
  static KUKRI_DEVICE void reduce_in_cluster(const Sums& sums, Store& store, const Work& work) {
    constexpr unsigned kCols = spec.config.tile.n;
    constexpr unsigned kCount = spec.config.tile.m * kCols;
    if constexpr (kTraits.warps.k > 1) {
      arch::sync_block();
      KUKRI_UNROLL
      for (unsigned first = 0; first < kHalves * kCount; first += kThreads) {
        const unsigned index = first + arch::thread_index();
        const MatrixCoord at(static_cast<int>(index % kCount / kCols), static_cast<int>(index % kCols));
        const auto half = static_cast<int>(index / kCount);
        if (half < kHalves) arch::st_shared(sums.address(at, half), sums.total(at, half));
      }
    }
    arch::barrier_cluster_arrive();
    arch::barrier_cluster_wait();
    Sums::template drain<kOrder, kThreads, kBlocks>(
        store, work.patch(), arch::thread_index(), arch::cluster_rank(), [&](MatrixCoord at, int half) {
          Sum sum = arch::ld_shared_cluster<Sum>(sums.address(at, half), 0);
          KUKRI_UNROLL
          for (int rank = 1; rank < kBlocks; ++rank)
            sum = sum + arch::ld_shared_cluster<Sum>(sums.address(at, half), rank);
          return sum;
        });
    // No block may exit, or fill its stages again, while another still reads them.
    arch::sync_warp();
    arch::barrier_cluster_arrive();
    arch::barrier_cluster_wait();
  }
};

}  // namespace kukri::gemm::detail
