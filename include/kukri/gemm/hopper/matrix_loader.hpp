// Where the Hopper kernel gets its work and its operands: here from two matrices. A convolution has another loader.
#pragma once

#include <kukri/gemm/hopper/block.hpp>
#include <kukri/gemm/hopper/edge_masker.hpp>
#include <kukri/tile/packed_loader.hpp>
#include <kukri/tile/tma_loader.hpp>

namespace kukri::gemm::detail {

/// The producer's one thread has it.
template <Spec spec>
class MatrixLoader {
  using Block = HopperBlock<spec>;
  static constexpr HopperTraits kTraits = Block::kTraits;
  static constexpr int kOffsetOfB = kTraits.main_loop.offset_of_b();
  static constexpr int kDepthOfB = kTraits.main_loop.b.depth / kTraits.main_loop.a.depth;  ///< For each of A's K.
  static constexpr int kClusterM = spec.config.cluster.m;

  using LoaderA =
      kukri::detail::Conditional<spec.packed.bits != 0, tile::detail::PackedLoader<kTraits.main_loop.a, spec.packed>,
                                 tile::TmaLoader<kTraits.main_loop.a, spec.config.cluster.n>>;
  using LoaderB = tile::TmaLoader<kTraits.main_loop.b, spec.config.cluster.m>;

 public:
  using Params = detail::Params;
  using Tiles = decltype(scheduler_for<spec, true>({}, 0, 0));

  static KUKRI_DEVICE Tiles tiles(const Params& params) {
    return scheduler_for<spec, true>(params, arch::block_index(), arch::block_count());
  }

  /// `rank` is the block's, in its cluster.
  KUKRI_DEVICE MatrixLoader(const Params& params, int rank)
      : params_(params),
        a_(params.a, rank / kClusterM % spec.config.cluster.n, kClusterM),
        b_(params.b, rank % kClusterM, 1) {
    if constexpr (Block::kNarrows) b_ = b_.narrowed(loaded_cols());
  }

  /// Fills a stage for each step.
  template <class Ring>
  KUKRI_DEVICE void load(const Work& work, Ring& ring, [[maybe_unused]] const Tiles& tiles) const {
    constexpr tile::detail::MainLoopConfig loop = kTraits.main_loop;
    const MatrixCoord left = left_to_tma(work);
    const int bytes = (loop.a.halves * LoaderA::bytes(left.row())) + (loop.b.halves * LoaderB::bytes(left.column()));

    KUKRI_NO_UNROLL
    for (int step = work.first_step; step < work.first_step + work.steps; ++step) {
      int k = step * loop.a.depth;
      int batch = work.batch;
      if constexpr (Block::kMasksEdges) {
        k = tiles.k_of(step);
      } else if constexpr (spec.grouping == Grouping::depth) {
        const bool empty = spec.config.cluster.k > 1 && step < 0;
        const int first = tiles.begin() + (empty ? 0 : k);
        const tile::detail::RaggedStep ragged = tile::detail::ragged_step(
            first, empty ? 0 : lesser(tiles.end() - first, loop.a.depth), loop.a.depth, params_.groups.limit);
        k = ragged.k;
        batch = ragged.batch;
      }
      const typename Ring::Stage stage = acquire(ring, bytes, tiles, step);
      const auto load_a = [&](const LoaderA& loader, int offset) {
        loader.load(stage.data + offset, work.origin.row(), k, batch, stage.barrier, left.row());
      };
      const auto load_b = [&](const LoaderB& loader, int offset) {
        loader.load(stage.data + kOffsetOfB + offset, work.origin.column(), k * kDepthOfB, batch, stage.barrier,
                    left.column());
      };
      load_a(a_, 0);
      load_b(b_, 0);
      if constexpr (loop.a.halves == 2) load_a(a_.reading(params_.second_half), loop.offset_in_a(loop.a.extent / 2));
      if constexpr (loop.b.halves == 2)
        load_b(b_.reading(params_.second_half), loop.b.plain_offset(loop.b.extent / 2, 0));
    }
  }

  /// Keeps memory busy while the kernel ahead finishes. Blocks that need the same rows of A, or columns of B, each
  /// ask for different steps of them.
  KUKRI_DEVICE void prefetch(const Work& work) const {
    const int count = params_.prefetch_steps;
    constexpr Config config = spec.config;
    const unsigned down = static_cast<unsigned>(work.origin.row()) / (config.tile.m * config.cluster.m);
    const unsigned across = static_cast<unsigned>(work.origin.column()) / (Block::width(params_) * config.cluster.n);
    const MatrixCoord left = left_to_tma(work);
    const auto k_of = [&](unsigned step) { return (work.first_step + static_cast<int>(step)) * config.tile.k; };
    KUKRI_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      if (const unsigned step = (across * count) + i; step < static_cast<unsigned>(work.steps)) {
        a_.prefetch(work.origin.row(), k_of(step), work.batch, left.row());
      }
      if (const unsigned step = (down * count) + i; step < static_cast<unsigned>(work.steps)) {
        b_.prefetch(work.origin.column(), k_of(step) * kDepthOfB, work.batch, left.column());
      }
    }
  }

 private:
  template <class Ring>
  static KUKRI_DEVICE typename Ring::Stage acquire(Ring& ring, int bytes, [[maybe_unused]] const Tiles& tiles,
                                                   [[maybe_unused]] int step) {
    if constexpr (Block::kMasksEdges) {
      return EdgeMasker<spec>::acquire(ring, bytes, tiles, step);
    } else {
      return ring.acquire(bytes);
    }
  }

  [[nodiscard]] KUKRI_DEVICE int loaded_cols() const {
    constexpr unsigned kUnit = kTraits.cols_per_load(spec.config);
    return static_cast<int>(round_up<unsigned>(Block::width(params_), kUnit));
  }

  [[nodiscard]] KUKRI_DEVICE MatrixCoord left_to_tma(const Work& work) const {
    MatrixCoord left = work.extent;
    // Only the end of a whole matrix has a map that stops there.
    int& rows = left[spec.config.swap ? 1 : 0];
    if (spec.grouping == Grouping::rows && rows > 0) rows = kMaxExtent;
    if (Block::kNarrows && left.column() == Block::width(params_)) left[1] = loaded_cols();
    return {by_tma<spec>(params_, 0) ? left.row() : 0, by_tma<spec>(params_, 1) ? left.column() : 0};
  }

  const Params& params_;
  LoaderA a_;
  LoaderB b_;
};

}  // namespace kukri::gemm::detail
