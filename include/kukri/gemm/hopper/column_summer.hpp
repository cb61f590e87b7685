// The part of the Hopper kernel that serves Options::bias_gradient. The producer's spare warps read the caller's B from
// the stages, beside the consumers, and add its columns to their block's row of Params::column_sums.
#pragma once

#include <kukri/gemm/hopper/block.hpp>
#include <kukri/numeric/convert.hpp>

namespace kukri::gemm::detail {

/// A lane has eight neighbouring columns. The tiles of D that meet the same columns of B take its runs of lines in
/// turn, so that none is held up more than another.
template <Spec spec>
class ColumnSummer {
  using Block = HopperBlock<spec>;
  using Ring = Block::template RingOf<true>;
  using Element = ElementOf<spec.b.type>;

  static constexpr int kSide = spec.config.swap ? 0 : 1;  ///< The kernel's axis along the caller's N.
  static constexpr tile::OperandTile kTile = kSide == 0 ? Block::kTraits.main_loop.a : Block::kTraits.main_loop.b;
  static constexpr int kOffset = kSide * Block::kOffsetOfB;
  static constexpr int kChunk = 8;
  static constexpr int kLanesAcross = kTile.extent > kHelperWarps * 8 * kChunk ? 16 : 8;
  static constexpr int kLinesAtOnce = arch::kWarpThreads / kLanesAcross;
  static constexpr int kLoads = 4;  ///< That a lane has in flight. They make a run of lines,
  static constexpr int kRuns = kTile.depth / (kLoads * kLinesAtOnce);  ///< and this many runs a stage.
  static_assert(kTile.major == arch::Major::mn && kTile.extent <= kHelperWarps * kLanesAcross * kChunk);

 public:
  /// `warp` counts the helpers only.
  template <class Tiles>
  static KUKRI_DEVICE void run(const Params& params, Tiles& tiles, int warp) {
    Ring ring = Block::template ring<Ring>(params);
    arch::griddepcontrol_wait();
    clear(params.column_sums);
    const int col = kChunk * ((warp * kLanesAcross) + (tile::lane_index() % kLanesAcross));
    while (!tiles.done()) {
      const Work work = tiles.next();
      const int width = kSide == 0 ? spec.config.tile.m : Block::width(params);
      const int cols = work.extent[1 - kSide] > 0 ? lesser(work.extent[kSide], width) - col : 0;
      const int64_t first = (int64_t{work.batch} * params.tiles.extent()[kSide]) + work.origin[kSide];
      float* const totals =
          static_cast<float*>(params.column_sums.data) + params.column_sums.offset(arch::block_index(), first + col);
      // Each of the row's columns belongs to one thread, whatever the tile.
      const int owned = tile::lane_index() < kLanesAcross ? cols : 0;
      Sums sums;
      KUKRI_UNROLL
      for (int i = 0; i < kChunk; ++i) sums[i] = i < owned ? arch::ld_global<float>(totals + i) : 0;
      // Lanes beyond the tile repeat its first columns, unless the whole warp is.
      add_stages(sums, params, work, ring, cols > 0 ? col : 0, arch::any_sync(cols > 0));
      KUKRI_UNROLL
      for (int i = 0; i < kChunk; ++i) {
        KUKRI_UNROLL
        for (int mask = kLanesAcross; mask < arch::kWarpThreads; mask *= 2)
          sums[i] += arch::shfl_xor_sync(sums[i], mask);
        if (i < owned) arch::st_global(totals + i, sums[i]);
      }
    }
  }

 private:
  using Sums = Array<float, kChunk>;

  /// Also the rows that no block has.
  static KUKRI_DEVICE void clear(const AnyView& sums) {
    constexpr int kThreads = kHelperWarps * arch::kWarpThreads;
    KUKRI_NO_UNROLL
    for (int row = arch::block_index(); row < sums.rows; row += arch::block_count()) {
      KUKRI_NO_UNROLL
      for (int64_t col = arch::thread_index() - arch::kWarpThreads; col < sums.cols; col += kThreads)
        arch::st_global(static_cast<float*>(sums.data) + sums.offset(row, col), 0.F);
    }
    arch::bar_sync(kHelperBarrier, kThreads);
  }

  /// A run is a whole number of the swizzle's periods, so the lane's `start` is the same in each.
  static KUKRI_DEVICE void add_run(Sums& sums, arch::SharedAddress run, int start) {
    Fragment<uint32_t, 4> words[kLoads];
    KUKRI_UNROLL
    for (int i = 0; i < kLoads; ++i)
      words[i] = arch::ld_shared<Fragment<uint32_t, 4>>(run + copy_of<kTile>().moved(start, 0, i * kLinesAtOnce));
    KUKRI_UNROLL
    for (const auto& chunk : words) {
      const Sums values =
          NumericArrayConverter<float, Element, kChunk>::convert(bit_cast<Array<Element, kChunk>>(chunk));
      KUKRI_UNROLL
      for (int i = 0; i < kChunk; ++i) sums[i] += values[i];
    }
  }

  static KUKRI_DEVICE void add_stages(Sums& sums, const Params& params, const Work& work, Ring& ring, int col,
                                      bool reads) {
    const int height = kSide == 0 ? Block::width(params) : spec.config.tile.m;
    const auto place = static_cast<unsigned>(work.origin[1 - kSide] / height);
    const unsigned turns = ceil_div(params.tiles.extent()[1 - kSide], height);
    unsigned run = (place + turns - (static_cast<unsigned>(work.first_step) * kRuns % turns)) % turns;
    const int start = copy_of<kTile>().offset(col, tile::lane_index() / kLanesAcross);
    KUKRI_NO_UNROLL
    for (int step = 0; step < Block::stages_of(work); ++step, run -= kRuns) {
      const arch::SharedAddress stage = ring.wait() + kOffset;
      KUKRI_NO_UNROLL
      for (; run < kRuns; run += turns) {
        if (reads && step < work.steps)
          add_run(sums, stage + copy_of<kTile>().plain_offset(0, run * kLoads * kLinesAtOnce), start);
      }
      ring.release();
    }
  }
};

}  // namespace kukri::gemm::detail
