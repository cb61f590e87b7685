// Fetches operand tiles of 16-bit elements for wgmma, from a matrix that TMA cannot reach.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/operand_tile.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile::detail {

/// A lane moves a word at a time, and a warp a piece: some lines of one panel. The warps take the pieces in turn.
///
/// Where every word is aligned they go by cp.async, and otherwise through registers, so the caller arrives
/// at its barrier for both. What lies past the end of K becomes zeros, and what lies past M or N is of no account.
template <OperandTile tile, int warps>
class UnalignedLoader {
  static constexpr bool kAlongK = tile.major == arch::Major::k;
  static constexpr unsigned kLanes = tile.storage().width / 4;  ///< That share a line.
  static constexpr int kLines = arch::kWarpThreads / kLanes;
  static constexpr unsigned kPanels = tile.storage().panels();
  static constexpr int kAccesses = lesser(16, tile.storage().outer / kLines);
  static constexpr unsigned kPieces = kPanels * ceil_div(tile.storage().outer, (kAccesses * kLines));

 public:
  /// For the tiles from (mn, k) on, which have `left` of the matrix along M or N. The source is one that
  /// words_reach(), or else empty, and then nothing is loaded.
  KUKRI_DEVICE UnalignedLoader(const StridedSource& source, int mn, int k, int left, int batch)
      : stride_(2 * static_cast<uint32_t>(source.lines.row_stride)),
        across_(source.lines.rows > 0 ? lesser(left, tile.extent) : 0),
        depth_(static_cast<int>(kAlongK ? source.lines.cols : source.lines.rows) - k),
        first_(static_cast<const char*>(source.lines.matrix(batch)) + offset(kAlongK ? mn : k, kAlongK ? k : mn)) {}

  /// Asks L2 for the next `depth` of K. `thread` counts those of all the warps.
  KUKRI_DEVICE void prefetch(int depth, int thread) const {
    if (across_ == 0) return;
    const int length = kAlongK ? lesser(depth, depth_) : across_;
    KUKRI_NO_UNROLL
    for (int line = thread >> 1; line < (kAlongK ? across_ : lesser(depth, depth_)); line += warps * 16) {
      KUKRI_NO_UNROLL
      for (int along = 16 * (thread & 1); along < length + 15; along += 32) {
        arch::prefetch_global_l2(first_ + offset(line, lesser(along, length - 1)));
      }
    }
  }

  /// The next tile. `piece` is this warp's first, and becomes its first of whatever tile the warps load next.
  KUKRI_DEVICE void load(arch::SharedAddress to, unsigned& piece) {
    if (across_ == 0) return;
    const bool aligned = (reinterpret_cast<uint64_t>(first_) | stride_ | (kAlongK ? 0 : 2 * across_)) % 4 == 0;
    const auto lane = static_cast<unsigned>(lane_index());
    KUKRI_NO_UNROLL
    for (; piece < kPieces; piece += warps) {
      const auto along = static_cast<int>(2 * ((piece % kPanels * kLanes) + (lane % kLanes)));
      const auto line = static_cast<int>((piece / kPanels * kAccesses * kLines) + (lane / kLanes));
      if ((kAlongK ? line : along) >= across_) continue;
      constexpr layout::SwizzledTile storage = tile.storage();
      const int start = static_cast<int>(to) + storage.offset(along, line);
      if (aligned && depth_ >= tile.depth) {
        copy<false>(start, line, along);
      } else if (aligned) {
        copy<true>(start, line, along);
      } else {
        relay(start, line, along);
      }
    }
    piece -= kPieces;
    first_ += kAlongK ? offset(0, tile.depth) : offset(tile.depth, 0);
    depth_ -= tile.depth;
  }

 private:
  [[nodiscard]] KUKRI_DEVICE uint64_t offset(uint32_t line, uint32_t along) const {
    return (uint64_t{line} * stride_) + (2 * uint64_t{along});
  }

  /// K ends inside a `ragged` tile.
  template <bool ragged>
  KUKRI_DEVICE void copy(int start, int line, int along) const {
    constexpr layout::SwizzledTile storage = tile.storage();
    // In 32 bits, or the compiler merges it with each line's product and spends six instructions where one does.
    const char* const from = first_ + ((line * stride_) + (2 * along));
    const int lines = across_ - line;
    KUKRI_UNROLL
    for (int down = 0; down < kAccesses * kLines; down += kLines) {
      const int inside = kAlongK ? greater(lesser(depth_ - along, 2), 0) : (line + down < depth_ ? 2 : 0);
      if (!kAlongK || down < lines)
        arch::cp_async<4>(storage.moved(start, 0, down), from + offset(down, 0), ragged ? 2 * inside : 4);
    }
  }

  /// In place of an element outside the matrix it loads the nearest one inside, which spares each load a test.
  KUKRI_DEVICE void relay(int start, int line, int along) const {
    constexpr layout::SwizzledTile storage = tile.storage();
    const int length = kAlongK ? depth_ : across_;
    const int lines = kAlongK ? across_ : depth_;
    const char* const low = first_ + offset(0, lesser(along, length - 1));
    const char* const high = first_ + offset(0, lesser(along + 1, length - 1));
    uint32_t halves[kAccesses][2];
    KUKRI_UNROLL
    for (int i = 0; i < kAccesses; ++i) {
      const uint64_t down = offset(lesser(line + (i * kLines), lines - 1), 0);
      halves[i][0] = arch::ld_global<uint16_t>(low + down);
      halves[i][1] = arch::ld_global<uint16_t>(high + down);
    }
    const uint32_t selector = along + 1 < length ? 0x5410 : (along < length ? 0x3210 : 0x3232);
    KUKRI_UNROLL
    for (int i = 0; i < kAccesses; ++i) {
      const int down = line + (i * kLines);
      if (storage.outer % (kAccesses * kLines) != 0 && down >= storage.outer) break;
      const uint32_t word = kAlongK || down < lines ? arch::prmt(halves[i][0], halves[i][1], selector) : 0;
      arch::st_shared(storage.moved(start, 0, i * kLines), word);
    }
  }

  uint32_t stride_;  ///< In bytes.
  int across_;       ///< What the matrix has of the tile along M or N,
  int depth_;        ///< and of K from the tile on.
  const char* first_;
};

}  // namespace kukri::tile::detail
