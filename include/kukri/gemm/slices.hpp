// Tiles whose K is cut into slices: how the slices' sums are laid out, and the kernel that adds those in a workspace.
//
// A slot holds a tile's sums as a list of units of 16 x 8, row by row, each a quad for each lane.
//
// A second kernel does the adding, so no block waits for another, the workspace needs no clearing, and the whole GPU
// shares the work. It takes the slices in order, which gives the same bits every time.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/epilogue/direct_store.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/tile/quad.hpp>

namespace kukri::gemm::detail {

/// Puts a warp's sums from `corner` on, which a warp-level product has laid out in its own way, into a slot.
template <class Mma, Config config>
KUKRI_DEVICE void store_slice(const typename Mma::Sums& sums, MatrixCoord corner, void* slots, int slot) {
  constexpr int kAcross = config.tile.n / 8;
  float* const first = static_cast<float*>(slots) + (int64_t{slot} * config.tile.m * config.tile.n);
  const MatrixCoord mine = corner + Mma::coord(tile::lane_index(), 0);
  KUKRI_UNROLL
  for (int i = 0; i < Mma::kRows * Mma::kCols / arch::kWarpThreads; ++i) {
    const int row = mine.row() + Mma::coord(0, i).row();
    const int col = mine.column() + Mma::coord(0, i).column();
    const int unit = ((row >> 4) * kAcross) + (col >> 3);
    const int lane = (4 * (row & 7)) + ((col & 7) >> 1);
    first[(128 * unit) + (4 * lane) + ((row & 8) >> 2) + (col & 1)] = Mma::sum(sums, i);
  }
}

/// Applies the functor to a lane's complete sums of one unit, in a tile `across` units wide, and stores the results.
template <class Sum, class Store>
KUKRI_DEVICE void store_unit(const tile::detail::Quad<Sum>& totals, unsigned unit, unsigned across, Store& store,
                             const Work& work) {
  const MatrixCoord corner(static_cast<int>(16 * (unit / across)), static_cast<int>(8 * (unit % across)));
  store.select(work.batch);
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) {
    const MatrixCoord inner = corner + layout::accumulator_coord(tile::lane_index(), i);
    if (inner < work.extent) store.store(work.origin + inner, totals[i]);
  }
}

/// Each warp adds up one unit at a time.
template <Spec spec, class Functor>
struct SliceSum {
  using Quad = tile::detail::Quad<SumOf<spec>>;
  static constexpr arch::Launch kLaunch = SliceSumParams::kLaunch;

  static KUKRI_DEVICE void run(const SliceSumParams& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor> store(functor, params.d,
                                                                                           bindings.data());
    constexpr int kWarps = SliceSumParams::kLaunch.threads / arch::kWarpThreads;
    const Config& config = params.config;
    const unsigned units = config.tile.m * config.tile.n / 128;
    const unsigned blocks = config.cluster.m * config.cluster.n;
    // The kernel ahead is of the same call, and has waited for all before it. So this one need not wait first.
    if (params.invites_next) arch::griddepcontrol_launch_dependents();

    for (unsigned job = (arch::block_index() * kWarps) + (arch::thread_index() >> 5);
         job < static_cast<unsigned>(params.jobs()); job += arch::block_count() * kWarps) {
      const unsigned unit = job % units;
      const auto rank = static_cast<int>(job / units % blocks);
      const auto tile = static_cast<int>(job / units / blocks);
      const Work work =
          params.tiles.work<spec.mask()>(params.tail.first_tile() + tile, config.tile, config.cluster, rank);
      if (static_cast<int>(16 * (unit / (config.tile.n / 8))) >= work.extent.row()) continue;
      const int first = params.tail.first_slot(tile);
      const int slices = params.tail.last_slot(tile) + 1 - first;
      const int64_t slot_quads = int64_t{units} * arch::kWarpThreads;
      const Quad* const quads = static_cast<const Quad*>(params.slots) +
                                (((int64_t{first} * blocks) + rank) * slot_quads) + (unit * arch::kWarpThreads) +
                                tile::lane_index();
      arch::griddepcontrol_wait();
      store_unit(add_up(quads, slices, blocks * slot_quads), unit, config.tile.n / 8, store, work);
    }
    arch::griddepcontrol_wait();  // An idle warp too: the next kernel takes this one's end for the end of all before.
    store.close();
  }

 private:
  /// Loads go in batches, as each takes as long as hundreds of additions.
  static KUKRI_DEVICE Quad add_up(const Quad* quads, int count, int64_t stride) {
    constexpr int kBatch = 8;
    Quad totals{};
    for (int first = 0; first < count; first += kBatch) {
      Quad batch[kBatch] = {};
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < count) batch[i] = tile::detail::load_quad(quads + ((first + i) * stride));
      }
      KUKRI_UNROLL
      for (const Quad& quad : batch) tile::detail::add(&totals[0], quad);
    }
    return totals;
  }
};

}  // namespace kukri::gemm::detail
