// A warp's share of an f16 product on Volta's tensor cores, in steps of 32 x 32 x 4. See tile/warp_mma.hpp.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/coord.hpp>
#include <kukri/layout/volta.hpp>
#include <kukri/tile/operand_tile.hpp>
#include <kukri/tile/predicated_loader.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile {

/// An operand in the multiplicand layout that suits its Major: Crosswise along K, else Congruous or BCongruous.
template <OperandTile tile, bool is_b>
struct VoltaStorage {
  static constexpr OperandTile kTile = tile;
  static constexpr bool kCrosswise = tile.major == arch::Major::k;
  static constexpr int kBytes = 2 * tile.extent * tile.depth;
  static constexpr int kRun = 1;
  static constexpr int kStoreBytes = kCrosswise ? 8 : 16;
  static constexpr int kLoadBytes = 16;

  static KUKRI_HOST_DEVICE constexpr int store_offset(int along, int line) {
    using Congruous = kukri::detail::Conditional<is_b, layout::VoltaTensorOpMultiplicandBCongruous<16>,
                                                 layout::VoltaTensorOpMultiplicandCongruous<16>>;
    using Layout =
        kukri::detail::Conditional<kCrosswise, layout::VoltaTensorOpMultiplicandCrosswise<16, tile.depth>, Congruous>;
    return 2 * static_cast<int>(Layout(tile.extent)(PitchLinearCoord(along, line)));
  }

  static KUKRI_DEVICE void store(arch::SharedAddress start, int along, int line, const detail::Vector* vectors) {
    const detail::Vector& words = *vectors;
    if constexpr (kCrosswise) {
      using Piece = Fragment<uint32_t, 2, 8>;
      arch::st_shared(start + store_offset(along, line), Piece{{words[0], words[1]}});
      arch::st_shared(start + store_offset(along + 4, line), Piece{{words[2], words[3]}});
    } else {
      arch::st_shared(start + store_offset(along, line), words);
    }
  }

  /// The 16 bytes that a lane needs for the 32 x 4 elements at (mn, k).
  static KUKRI_HOST_DEVICE constexpr int load_offset(int lane, int mn = 0, int k = 0) {
    const int first = mn + (lane & 16) + (is_b ? lane & 8 : 2 * (lane & 4));
    return kCrosswise ? store_offset(k, first + (lane & 3)) & ~15 : store_offset(first, k + (lane & 3));
  }

  /// Words 0 and 1 feed one mma, and words 2 and 3 another, 4 further along M or N.
  static KUKRI_DEVICE detail::Vector load(arch::SharedAddress start, int mn, int k) {
    const auto words = arch::ld_shared<detail::Vector>(start + load_offset(lane_index(), mn, k));
    return kCrosswise && (k & 8) != 0 ? detail::Vector{{words[2], words[3], words[0], words[1]}} : words;
  }
};

/// `rows` and `cols` are multiples of 32.
template <OperandTile a, OperandTile b, int rows, int cols>
class VoltaMma {
 public:
  using StorageA = VoltaStorage<a, false>;
  using StorageB = VoltaStorage<b, true>;
  static constexpr int kRows = rows;
  static constexpr int kCols = cols;
  static constexpr int kDepth = 4;
  static constexpr int kRun = 2;
  static constexpr bool kInQuads = false;

  struct Operands {
    detail::Vector of_a[rows / 32];
    detail::Vector of_b[cols / 32];
  };
  using Sum = float;
  /// Eight sums for each instruction, and the instructions row by row.
  using Sums = Fragment<float, rows * cols / 32>;

  static KUKRI_HOST_DEVICE constexpr MatrixCoord coord(int lane, int i) {
    const int u = i / 8 / (cols / 16);
    const int w = i / 8 % (cols / 16);
    return {(32 * (u / 2)) + (4 * (u % 2)) + (i & 2) + (lane & 17) + (2 * (lane & 4)),
            (32 * (w / 2)) + (4 * (w % 2)) + (4 * (i & 4)) + (i & 1) + (lane & 10)};
  }
  static KUKRI_DEVICE Sum sum(const Sums& acc, int i) { return acc[i]; }

  KUKRI_DEVICE explicit VoltaMma(MatrixCoord corner) : corner_(corner) {}

  KUKRI_DEVICE void load(Operands& operands, arch::SharedAddress a_tile, arch::SharedAddress b_tile, int k) const {
    KUKRI_UNROLL
    for (int i = 0; i < rows / 32; ++i) operands.of_a[i] = StorageA::load(a_tile, corner_.row() + (32 * i), k);
    KUKRI_UNROLL
    for (int j = 0; j < cols / 32; ++j) operands.of_b[j] = StorageB::load(b_tile, corner_.column() + (32 * j), k);
  }

  static KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) {
    KUKRI_UNROLL
    for (int u = 0; u < rows / 16; ++u) {
      KUKRI_UNROLL
      for (int w = 0; w < cols / 16; ++w) {
        const uint32_t* const x = &operands.of_a[u / 2][2 * (u % 2)];
        const uint32_t* const y = &operands.of_b[w / 2][2 * (w % 2)];
        arch::mma_m8n8k4<a.major, b.major>(&acc[8 * ((u * cols / 16) + w)], x[0], x[1], y[0], y[1]);
      }
    }
  }

 private:
  MatrixCoord corner_;
};

}  // namespace kukri::tile
