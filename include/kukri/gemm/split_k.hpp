// Split-K through the workspace: how a kernel stores the partial accumulators of a slice of K, and the kernel that
// reduces them.
//
// A second kernel reduces, so no block waits for another, the workspace needs no clearing, and the whole GPU shares the
// work. It takes the slices in order, which gives the same bits every time.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/epilogue/direct_store.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/tile/quad.hpp>

namespace kukri::gemm::detail {

/// A partial is one block's tile of accumulators, or in a gated kernel the gate's and then the up half's. Each is a
/// list of units of 16 x 8, row by row, and a unit has a quad for each lane.
struct PartialLayout {
  unsigned across;  ///< Units along a tile's rows,
  unsigned units;   ///< and in a whole tile.
  int halves;

  KUKRI_HOST_DEVICE constexpr PartialLayout(int rows, int cols, int gated_halves)
      : across(cols / 8), units(rows * cols / 128), halves(gated_halves) {}

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int unit_of(int row, int col) const {
    return ((row >> 4) * static_cast<int>(across)) + (col >> 3);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr MatrixCoord corner_of(unsigned unit) const {
    return {static_cast<int>(16 * (unit / across)), static_cast<int>(8 * (unit % across))};
  }
  /// Quads before a unit.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int64_t offset(int64_t partial, int half, int unit) const {
    return ((((partial * halves) + half) * units) + unit) * arch::kWarpThreads;
  }
};

template <Spec spec>
class Partials {
  using Sum = SumOf<spec>;
  using Quad = tile::detail::Quad<Sum>;
  static constexpr int kHalves = spec.halves();

 public:
  /// A warp's wgmma accumulators, whose rows start at `warp_row` of a tile `width` wide.
  template <class Accumulators>
  static KUKRI_DEVICE void store(const Accumulators& acc, int warp_row, int width, void* partials, const Work& work) {
    if (warp_row >= work.extent.row()) return;
    const PartialLayout layout(spec.config.tile.m, width, kHalves);
    constexpr int kStrips = Accumulators::kStrips / (spec.config.swap ? kHalves : 1);
    Quad* const mine =
        static_cast<Quad*>(partials) + layout.offset(work.partial, 0, layout.unit_of(warp_row, 0)) + tile::lane_index();
    tile::detail::for_each_quad(acc, spec.config.swap ? width : kHalves * width, [&](int index, const Sum* four) {
      const int strip = index / (Accumulators::kCols / 8);
      const int col = 8 * index % Accumulators::kCols;
      const int half = spec.config.swap ? strip / kStrips : col / spec.config.tile.n;
      tile::detail::store_quad(
          mine + layout.offset(0, half, layout.unit_of(64 * (strip % kStrips), col % spec.config.tile.n)), four);
    });
  }

  /// A warp's accumulators from `corner` on, which the warp-level product `Mma` has laid out in its own way.
  template <class Mma>
  static KUKRI_DEVICE void store(const typename Mma::Sums (&acc)[kHalves], MatrixCoord corner, void* partials,
                                 const Work& work) {
    constexpr PartialLayout kLayout(spec.config.tile.m, spec.config.tile.n, kHalves);
    constexpr int kCount = Mma::kRows * Mma::kCols / arch::kWarpThreads;
    KUKRI_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      Quad* const first = static_cast<Quad*>(partials) + kLayout.offset(work.partial, half, 0);
      KUKRI_UNROLL
      for (int i = 0; i < kCount; i += in_quads<Mma>() ? 4 : 1) {
        const MatrixCoord at = corner + Mma::coord(tile::lane_index(), 0) + Mma::coord(0, i);
        Quad& quad = first[kLayout.offset(0, 0, kLayout.unit_of(at.row(), at.column())) + (4 * (at.row() & 7)) +
                           ((at.column() & 7) >> 1)];
        if constexpr (in_quads<Mma>()) {
          const Sum four[] = {Mma::sum(acc[half], i), Mma::sum(acc[half], i + 1), Mma::sum(acc[half], i + 2),
                              Mma::sum(acc[half], i + 3)};
          tile::detail::store_quad(&quad, four);
        } else {
          quad[((at.row() & 8) >> 2) + (at.column() & 1)] = Mma::sum(acc[half], i);
        }
      }
    }
  }

  /// The whole tile, by a block of `threads` threads, from `read(place, half)`.
  template <int threads, class Read>
  static KUKRI_DEVICE void store_each(Read read, void* partials, const Work& work) {
    constexpr PartialLayout kLayout(spec.config.tile.m, spec.config.tile.n, kHalves);
    Quad* const mine = static_cast<Quad*>(partials) + kLayout.offset(work.partial, 0, 0) + tile::lane_index();
    KUKRI_NO_UNROLL
    for (unsigned unit = arch::thread_index() >> 5; unit < kLayout.units; unit += threads / arch::kWarpThreads) {
      const MatrixCoord corner = kLayout.corner_of(unit);
      KUKRI_UNROLL
      for (int half = 0; half < kHalves; ++half) {
        Sum four[4];
        KUKRI_UNROLL
        for (int i = 0; i < 4; ++i) four[i] = read(corner + layout::accumulator_coord(tile::lane_index(), i), half);
        tile::detail::store_quad(mine + kLayout.offset(0, half, static_cast<int>(unit)), four);
      }
    }
  }

 private:
  /// Whether each four of a lane's accumulators are a quad.
  template <class Mma>
  static KUKRI_HOST_DEVICE constexpr bool in_quads() {
    return Mma::coord(5, 0) == layout::accumulator_coord(5, 0) && Mma::coord(0, 2) == layout::accumulator_coord(0, 2);
  }
};

/// Applies the functor to a lane's complete accumulators of one unit, in a tile `across` units wide, and stores the
/// results. `up` is for a gated functor.
template <class Sum, class Store>
KUKRI_DEVICE void store_unit(const tile::detail::Quad<Sum>& totals, unsigned unit, unsigned across, Store& store,
                             const Work& work, const tile::detail::Quad<Sum>& up = {}) {
  const MatrixCoord corner(static_cast<int>(16 * (unit / across)), static_cast<int>(8 * (unit % across)));
  store.select(work.batch);
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) {
    const MatrixCoord inner = corner + layout::accumulator_coord(tile::lane_index(), i);
    if (inner < work.extent) store.store(work.origin + inner, totals[i], up[i]);
  }
}

/// Each warp reduces one unit at a time.
template <Spec spec, class Functor>
struct SplitKReduce {
  using Quad = tile::detail::Quad<SumOf<spec>>;
  static constexpr arch::Launch kLaunch = SplitKReduceParams::kLaunch;

  static KUKRI_DEVICE void run(const SplitKReduceParams& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor> store(functor, params.d,
                                                                                           bindings.data());
    constexpr int kWarps = SplitKReduceParams::kLaunch.threads / arch::kWarpThreads;
    const Config& config = params.config;
    const PartialLayout layout(config.tile.m, config.tile.n, spec.gated ? 2 : 1);
    const unsigned blocks = config.cluster.m * config.cluster.n;
    // The kernel ahead is of the same call, and has waited for all before it. So this one need not wait first.
    if (params.waits_first) arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();

    for (unsigned job = (arch::block_index() * kWarps) + (arch::thread_index() >> 5);
         job < static_cast<unsigned>(params.jobs()); job += arch::block_count() * kWarps) {
      const unsigned unit = job % layout.units;
      const auto rank = static_cast<int>(job / layout.units % blocks);
      const auto tile = static_cast<int>(job / layout.units / blocks);
      const Work work =
          params.tiles.work<spec.mask()>(params.stream_k.first_tile() + tile, config.tile, config.cluster, rank);
      if (static_cast<int>(16 * (unit / layout.across)) >= work.extent.row()) continue;
      const int first = params.stream_k.first_partial(tile);
      const int slices = params.stream_k.last_partial(tile) + 1 - first;
      const Quad* const quads = static_cast<const Quad*>(params.partials) +
                                layout.offset((int64_t{first} * blocks) + rank, 0, static_cast<int>(unit)) +
                                tile::lane_index();
      const int64_t stride = layout.offset(blocks, 0, 0);
      arch::griddepcontrol_wait();
      const Quad totals = reduce(quads, slices, stride);
      const Quad up = spec.gated ? reduce(quads + layout.offset(0, 1, 0), slices, stride) : Quad{};
      store_unit(totals, unit, layout.across, store, work, up);
    }
    arch::griddepcontrol_wait();  // An idle warp too: the next kernel takes this one's end for the end of all before.
    store.close();
  }

 private:
  /// Loads go in batches, as each takes as long as hundreds of additions.
  static KUKRI_DEVICE Quad reduce(const Quad* quads, int count, int64_t stride) {
    constexpr int kBatch = sizeof(Quad) <= 32 ? 8 : 2;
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
