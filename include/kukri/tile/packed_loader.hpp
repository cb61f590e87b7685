// Fetches tiles of packed weights by TMA. Scales and zero points lie among the integers, and come with them.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/packing.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::tile::detail {

/// One thread uses it, as it would a TmaLoader. A tile lands panel after panel, each as it lies in global memory.
template <OperandTile tile, WeightFormat format>
class PackedLoader {
  static constexpr int kPanels = tile.extent / tile.halves / WeightFormat::kPanelCols;
  static constexpr int kBlockLines = format.block_bytes() / 128;
  static constexpr int kPanelBytes = static_cast<int>(format.panel_bytes(tile.depth));

 public:
  KUKRI_DEVICE explicit PackedLoader(const TmaSource& source, int /*index*/ = 0, int /*rank_step*/ = 1)
      : source_(source) {}

  [[nodiscard]] KUKRI_DEVICE PackedLoader reading(const TmaSource& source) const { return PackedLoader(source); }

  static KUKRI_DEVICE int bytes(int left) {
    return lesser(ceil_div(greater(left, 0), WeightFormat::kPanelCols), kPanels) * kPanelBytes;
  }

  KUKRI_DEVICE void load(arch::SharedAddress to, int col, int k, int batch, arch::SharedAddress barrier,
                         int left) const {
    KUKRI_UNROLL
    for (int panel = 0; panel < kPanels && panel * WeightFormat::kPanelCols < left; ++panel) {
      arch::tma_load(to + (panel * kPanelBytes), source_.map, position(panel, col, k, batch), barrier, source_.policy);
    }
  }

  KUKRI_DEVICE void prefetch(int col, int k, int batch, int left) const {
    KUKRI_UNROLL
    for (int panel = 0; panel < kPanels && panel * WeightFormat::kPanelCols < left; ++panel) {
      arch::tma_prefetch(source_.map, position(panel, col, k, batch), source_.policy);
    }
  }

 private:
  /// The map has a panel for each batch, in lines of 128 bytes. `k` is negative for a step that loads zeros.
  [[nodiscard]] KUKRI_DEVICE arch::TensorPosition position(int panel, int col, int k, int batch) const {
    static_assert(WeightFormat::kBlockDepth == 1 << 7 && WeightFormat::kPanelCols == 1 << 6);
    return {0, (k >> 7) * kBlockLines, (source_.shared ? 0 : batch * source_.panels) + (col >> 6) + panel};
  }

  const TmaSource& source_;
};

}  // namespace kukri::tile::detail
