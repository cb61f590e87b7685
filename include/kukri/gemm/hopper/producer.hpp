// The producer warpgroup of the Hopper kernel. One thread keeps the ring of stages filled by TMA, and three more warps
// run the helpers, ColumnSummer or EdgeMasker.
#pragma once

#include <kukri/epilogue/staged_operands.hpp>
#include <kukri/gemm/hopper/column_summer.hpp>
#include <kukri/gemm/hopper/edge_masker.hpp>
#include <kukri/gemm/hopper/helpers.hpp>

namespace kukri::gemm::detail {

template <Spec spec, class Loader>
class HopperProducer {
  using Block = HopperBlock<spec>;
  using Ring = typename Block::Ring;
  using Params = typename Loader::Params;
  using Tiles = typename Loader::Tiles;

 public:
  static KUKRI_DEVICE void run(const Params& params, const epilogue::Output* operands, Ring& ring, Tiles& tiles,
                               int warp) {
    if (warp == 0) {
      if (arch::elect_sync()) load_tiles(params, operands, ring, tiles);
    } else if constexpr (spec.sums_b) {
      ColumnSummer<spec>::run(params, tiles, warp - 1);
    } else if constexpr (Block::kMasksEdges) {
      EdgeMasker<spec>::run(ring, tiles);
    } else if constexpr (Block::kTraits.needs.arrivals > 0) {
      HelperWarpFor<spec>::run(params, ring, tiles, warp - 1);
    }
  }

 private:
  static KUKRI_DEVICE void load_tiles(const Params& params, const epilogue::Output* operands, Ring& ring,
                                      Tiles& tiles) {
    const Loader loader(params, tiles.rank());
    auto reduction = Block::reduction();

    if constexpr (spec.grouping != Grouping::none) {
      arch::griddepcontrol_wait();
      if (tiles.done()) return;
    }
    Work work = tiles.next();
    if constexpr (spec.grouping == Grouping::none) {
      loader.prefetch(work);
      arch::griddepcontrol_wait();
    }

    for (;; work = tiles.next()) {
      loader.load(work, ring, tiles);
      reduction.wait_until_emptied();
      if constexpr (Block::kOperandStages > 0) {
        if (!work.is_partial()) {
          epilogue::detail::load_matrices<Block::kTraits.finisher.staging>(ring, operands, work.patch());
        }
      }
      if (tiles.done()) break;
    }
    ring.drain();
  }
};

}  // namespace kukri::gemm::detail
