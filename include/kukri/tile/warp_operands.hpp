// The way from shared memory to the fragments that mma.sync multiplies, for every element type and Major.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/coord.hpp>
#include <kukri/core/fragment.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/tile/operand_tile.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile {

/// An operand in the swizzled arrangement that TMA would give it, except that its lines may be in another order.
/// A warp loads 16 along M or N by kDepth at a time: one A fragment, or two B fragments.
template <OperandTile tile, bool is_b>
class SwizzledStorage {
  static constexpr int kSize = size_of(tile.type);
  static constexpr bool kAlongK = tile.major == arch::Major::k;
  /// ldmatrix moves pairs of bytes, so it can neither transpose wider elements nor keep more than a word together.
  static constexpr bool kByElement = kSize > (kAlongK ? 4 : 2);

 public:
  static constexpr OperandTile kTile = tile;
  static constexpr int kBytes = tile.storage().bytes();
  static constexpr int kStoreBytes = 16;
  static constexpr int kLoadBytes = kByElement ? kSize : 16;
  static constexpr int kDepth = (kSize <= 4 ? 32 : 64) / kSize;
  /// Bytes are transposed in pairs, so the fragments hold the even ones of the 16 first, and then the odd ones.
  static constexpr bool kInterleaved = kSize == 1 && !kAlongK;

  /// Of c128, the real and imaginary parts of one element, and then those of the one 8 further along M or N. Of c64,
  /// each double holds the bits of an element.
  using Block = Fragment<kukri::detail::Conditional<kSize <= 4, uint32_t, double>, 4>;

  static KUKRI_HOST_DEVICE constexpr int store_offset(int along, int line) {
    return copy_of<tile>().storage().offset(along, slot_of(line));
  }
  /// As in layout::SwizzledTile.
  static KUKRI_HOST_DEVICE constexpr int moved(int start, int along, int line) {
    return copy_of<tile>().storage().moved(start, along, slot_of(line));
  }
  static KUKRI_HOST_DEVICE constexpr int moved_by(int start, int mn, int k) {
    return kAlongK ? moved(start, k, mn) : moved(start, mn, k);
  }

  /// Where a lane points to load the block at (0, 0).
  static KUKRI_HOST_DEVICE constexpr int load_offset(int lane) {
    if (kByElement) return moved_by(0, lane >> 2, lane & 3);
    if (kInterleaved) return copy_of<tile>().storage().offset(0, lane);
    const MatrixCoord mine = layout::matrix_move_coord(lane, is_b == kAlongK);  // The rows of a B are its K.
    const int pairs_along_k = is_b ? mine.row() : mine.column();
    return copy_of<tile>().offset(is_b ? mine.column() : mine.row(), pairs_along_k * 2 / kSize);
  }

  /// The block that lies `mn`, a multiple of 16, and `k`, a multiple of kDepth, beyond a lane's `offset`.
  static KUKRI_DEVICE Block load(arch::SharedAddress start, int offset, int mn, int k) {
    // A tile starts above the swizzle's bits, so many narrow loads can share a few addresses made from this one.
    [[maybe_unused]] const auto first = static_cast<int>(start + offset);
    Block block;
    if constexpr (kSize == 16) {
      KUKRI_UNROLL
      for (int half = 0; half < 2; ++half) {
        const auto element = arch::ld_shared<Complex<double>>(moved_by(first, mn + (8 * half), k));
        block[2 * half] = element.re;
        block[(2 * half) + 1] = element.im;
      }
    } else if constexpr (kByElement) {
      KUKRI_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int further = moved_by(first, mn + (8 * (i % 2)), k + (4 * (i / 2)));
        block[word_of(i % 2, i / 2)] = arch::ld_shared<typename Block::Element>(further);
      }
    } else if constexpr (kInterleaved) {
      const Block pairs = arch::ldmatrix<4, true>(start + moved_by(offset, mn, k));
      KUKRI_UNROLL
      for (int half = 0; half < 2; ++half) {
        block[word_of(0, half)] = arch::prmt(pairs[2 * half], pairs[(2 * half) + 1], 0x6420);
        block[word_of(1, half)] = arch::prmt(pairs[2 * half], pairs[(2 * half) + 1], 0x7531);
      }
    } else {
      block = arch::ldmatrix<4, !kAlongK>(start + moved_by(offset, mn, k));
    }
    return block;
  }

 private:
  /// The word that holds a quarter of a block.
  static KUKRI_HOST_DEVICE constexpr int word_of(int mn_half, int k_half) {
    return is_b ? (2 * mn_half) + k_half : mn_half + (2 * k_half);
  }

  /// Where a line is kept. It only moves bits, so sums that carry none stay that way.
  static KUKRI_HOST_DEVICE constexpr int slot_of(int line) {
    // One pass of a load takes 64 bytes from each of 2 lines, or 32 from 4. With the low three bits reversed, the
    // swizzle gives each line banks of its own. Lines of 64 bytes have only the upper two exchanged.
    if (kByElement && copy_of<tile>().storage().width == 64) return (line & ~6) | ((line & 2) << 1) | ((line >> 1) & 2);
    if (kByElement) return (line & ~5) | ((line & 1) << 2) | ((line >> 2) & 1);
    // A lane needs four lines in a row, and gets two from each of two matrices.
    if (kInterleaved) return (line & ~14) | ((line & 2) << 2) | ((line >> 1) & 6);
    return line;
  }
};

/// The accumulators of a warp's `rows` by `cols`, as mma.sync lays them out: strips of 16 rows, one after another.
template <class T, int rows, int cols>
struct AccumulatorStrips {
  using Sum = T;
  using Sums = Fragment<Sum, rows * cols / 32>;
  static constexpr int kRun = 2;
  static constexpr bool kInQuads = cols % 32 == 0;

  static KUKRI_HOST_DEVICE constexpr MatrixCoord coord(int lane, int i) {
    return layout::accumulator_coord(lane, i % (cols / 2)) + MatrixCoord(16 * (i / (cols / 2)), 0);
  }
  static KUKRI_DEVICE Sum sum(const Sums& acc, int i) { return acc[i]; }
};

/// What the products by mma.sync share: a warp's `rows` of A and `cols` of B, both multiples of 16. Its Operands have
/// `blocks` along K.
template <OperandTile a, OperandTile b, int rows, int cols, int blocks = 1>
class WarpOperands {
 public:
  using StorageA = SwizzledStorage<a, false>;
  using StorageB = SwizzledStorage<b, true>;
  static constexpr int kRows = rows;
  static constexpr int kCols = cols;
  static constexpr int kDepth = blocks * StorageA::kDepth;

  /// Neighbours along K come first.
  struct Operands {
    typename StorageA::Block of_a[blocks * rows / 16];
    typename StorageB::Block of_b[blocks * cols / 16];
  };

  /// `corner` is the warp's place in the block's tile, and its part of K starts at `first_k` of each stage.
  KUKRI_DEVICE explicit WarpOperands(MatrixCoord corner, int first_k = 0)
      : a_offset_(StorageA::moved_by(StorageA::load_offset(lane_index()), corner.row(), first_k)),
        b_offset_(StorageB::moved_by(StorageB::load_offset(lane_index()), corner.column(), first_k)) {}

  KUKRI_DEVICE void load(Operands& operands, arch::SharedAddress a_tile, arch::SharedAddress b_tile, int k) const {
    KUKRI_UNROLL
    for (int i = 0; i < blocks * rows / 16; ++i) {
      operands.of_a[i] = StorageA::load(a_tile, a_offset_, 16 * (i / blocks), k + (i % blocks * StorageA::kDepth));
    }
    KUKRI_UNROLL
    for (int j = 0; j < blocks * cols / 16; ++j) {
      operands.of_b[j] = StorageB::load(b_tile, b_offset_, 16 * (j / blocks), k + (j % blocks * StorageA::kDepth));
    }
  }

 protected:
  /// Which 8 columns a row of instructions takes at its `turn`: to and fro, so that one operand always repeats.
  static KUKRI_HOST_DEVICE constexpr int column_at(int row, int turn) {
    return row % 2 == 0 ? turn : (cols / 8) - 1 - turn;
  }

 private:
  int a_offset_;
  int b_offset_;
};

}  // namespace kukri::tile
