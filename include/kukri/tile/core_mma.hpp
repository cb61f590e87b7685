// A warp's share of a product on the CUDA cores: f32, c64, or f16 with f16 sums two at a time.
// See tile/warp_mma.hpp. The lanes form a 4 x 8 grid, and each holds blocks of 4 x 4 sums.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/coord.hpp>
#include <kukri/core/fragment_iterator.hpp>
#include <kukri/core/shape.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/numeric/hgemm_swizzle.hpp>
#include <kukri/tile/operand_tile.hpp>
#include <kukri/tile/predicated_loader.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile {

/// An operand with neighbours along M or N side by side, whichever way they lie in global memory. A tile that comes
/// along K is transposed a word at a time, and each vector's worth of K is shifted to banks of its own.
///
/// Real and imaginary parts have a line each. Side by side they would be loaded to registers of different banks, and
/// a sum, which meets both, would conflict with one of them.
template <OperandTile tile, bool is_b>
struct CoreStorage {
  static constexpr OperandTile kTile = tile;
  static constexpr int kSize = size_of(tile.type);
  static constexpr int kParts = is_complex(tile.type) ? 2 : 1;
  static constexpr int kPartBytes = kSize / kParts;
  static constexpr bool kTransposes = tile.major == arch::Major::k;
  static constexpr int kBytes = (kSize * tile.extent * tile.depth) + 128;
  static constexpr int kRun = kTransposes ? 4 / kPartBytes : 1;
  static constexpr int kStoreBytes = kTransposes ? 4 : 16 / kParts;
  static constexpr int kLoadBytes = 4 * kPartBytes;

  /// Four neighbours along M or N.
  using Quad = Fragment<uint32_t, kPartBytes, kLoadBytes>;

  static KUKRI_HOST_DEVICE constexpr int offset(int mn, int k, int part = 0) {
    constexpr int kVector = 16 / kSize;
    return (((((k * kParts) + part) * tile.extent) + mn) * kPartBytes) +
           (kTransposes ? k / kVector * (128 * kVector / tile.depth) : 0);
  }
  static KUKRI_HOST_DEVICE constexpr int store_offset(int along, int line) {
    return kTransposes ? offset(line, along) : offset(along, line);
  }

  /// A lane's first row, or column. Lanes that differ in one of their two low bits share an address, which halves
  /// the time of a 16-byte load.
  static KUKRI_HOST_DEVICE constexpr int first(int lane) {
    return 4 * (is_b ? (lane & 1) + ((lane >> 1) & 6) : ((lane >> 1) & 1) + ((lane >> 3) & 2));
  }
  static KUKRI_HOST_DEVICE constexpr int load_offset(int lane) { return offset(first(lane), 0); }

  static KUKRI_DEVICE void store(arch::SharedAddress start, int along, int line, const detail::Vector* vectors) {
    const arch::SharedAddress to = start + store_offset(along, line);
    if constexpr (!kTransposes && kParts == 2) {
      KUKRI_UNROLL
      for (int part = 0; part < 2; ++part) {
        arch::st_shared(to + offset(0, 0, part), Fragment<uint32_t, 2, 8>{{vectors[0][part], vectors[0][2 + part]}});
      }
    } else if constexpr (!kTransposes) {
      arch::st_shared(to, *vectors);
    } else if constexpr (kPartBytes == 4) {
      KUKRI_UNROLL
      for (int i = 0; i < 4; ++i) arch::st_shared(to + offset(0, i / kParts, i % kParts), vectors[0][i]);
    } else {
      store_halves(to, vectors);
    }
  }

 private:
  /// Two lines of eight halves, as gemm::HgemmSwizzle wants them: two by two.
  struct Square {
    using Fragment = kukri::Fragment<half_t, 4>;
    using FragmentShape = Shape<1, 2, 1, 2>;
  };

  static KUKRI_DEVICE void store_halves(arch::SharedAddress to, const detail::Vector* lines) {
    KUKRI_UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      typename Square::Fragment square;
      FragmentIterator<typename Square::Fragment, Shape<1, 2>, uint32_t> words(square);
      words[0] = lines[0][pair];
      words[1] = lines[1][pair];
      gemm::HgemmSwizzle<Square>{}.transform(square, square);
      arch::st_shared<uint32_t>(to + offset(0, 2 * pair), words[0]);
      arch::st_shared<uint32_t>(to + offset(0, (2 * pair) + 1), words[1]);
    }
  }
};

/// `rows` is a multiple of 16, and `cols` of 32.
template <OperandTile a, OperandTile b, int rows, int cols>
class CoreMma {
  static constexpr bool kHalves = a.type == DataType::f16;
  static constexpr int kParts = CoreStorage<a, false>::kParts;
  static constexpr int kLaneRows = rows / 4;
  static constexpr int kLaneCols = cols / 8;
  static constexpr int kRowWords = kHalves ? kLaneCols / 2 : kLaneCols;

 public:
  using StorageA = CoreStorage<a, false>;
  using StorageB = CoreStorage<b, true>;
  static constexpr int kRows = rows;
  static constexpr int kCols = cols;
  static constexpr int kDepth = 1;
  static constexpr int kRun = 4;
  static constexpr bool kInQuads = false;

  struct Operands {
    typename StorageA::Quad of_a[kParts][kLaneRows / 4];
    typename StorageB::Quad of_b[kParts][kLaneCols / 4];
  };
  using Sum = ElementOf<sum_type(a.type)>;
  /// Row by row. A word of f16 sums holds two neighbours.
  using Sums = Fragment<kukri::detail::Conditional<kHalves, uint32_t, Sum>, kLaneRows * kRowWords>;

  static KUKRI_HOST_DEVICE constexpr MatrixCoord coord(int lane, int i) {
    const int row = i / kLaneCols;
    const int col = i % kLaneCols;
    return {StorageA::first(lane) + (16 * (row / 4)) + (row % 4), StorageB::first(lane) + (32 * (col / 4)) + (col % 4)};
  }
  static KUKRI_DEVICE Sum sum(const Sums& acc, int i) {
    if constexpr (kHalves) {
      return NumericConverter<float, half_t>::convert(from_bits<half_t>(acc[i / 2] >> (16 * (i % 2))));
    } else {
      return acc[i];
    }
  }

  KUKRI_DEVICE explicit CoreMma(MatrixCoord corner)
      : a_offset_(StorageA::load_offset(lane_index()) + StorageA::offset(corner.row(), 0)),
        b_offset_(StorageB::load_offset(lane_index()) + StorageB::offset(corner.column(), 0)) {}

  KUKRI_DEVICE void load(Operands& operands, arch::SharedAddress a_tile, arch::SharedAddress b_tile, int k) const {
    KUKRI_UNROLL
    for (int part = 0; part < kParts; ++part) {
      KUKRI_UNROLL
      for (int i = 0; i < kLaneRows / 4; ++i) {
        operands.of_a[part][i] =
            arch::ld_shared<typename StorageA::Quad>(a_tile + a_offset_ + StorageA::offset(16 * i, k, part));
      }
      KUKRI_UNROLL
      for (int j = 0; j < kLaneCols / 4; ++j) {
        operands.of_b[part][j] =
            arch::ld_shared<typename StorageB::Quad>(b_tile + b_offset_ + StorageB::offset(32 * j, k, part));
      }
    }
  }

  static KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) {
    add_products<0>(acc, operands);
    if constexpr (kParts == 2) add_products<1>(acc, operands);
  }

 private:
  /// Of one part of A and all of B. Part 1 is the imaginary one.
  template <int a_part>
  static KUKRI_DEVICE void add_products(Sums& acc, const Operands& operands) {
    constexpr int kWords = StorageA::Quad::kElements;
    constexpr int kTurns = kRowWords * kParts;
    KUKRI_UNROLL
    for (int i = 0; i < kLaneRows; ++i) {
      const uint32_t x = operands.of_a[a_part][i / 4][i % 4 * kWords / 4];
      KUKRI_UNROLL
      for (int turn = 0; turn < kTurns; ++turn) {
        const int word = i % 2 == 0 ? turn : kTurns - 1 - turn;  // To and fro, so that one operand always repeats.
        const int j = word / kParts;
        const int b_part = word % kParts;
        const uint32_t y = operands.of_b[b_part][j / kWords][j % kWords];
        auto& total = acc[(i * kRowWords) + j];
        if constexpr (kHalves) {
          total = arch::fma_f16x2(((x >> (16 * (i % 2))) & 0xffffU) * 0x10001U, y, total);
        } else if constexpr (kParts == 1) {
          total = fmaf(bit_cast<float>(x), bit_cast<float>(y), total);
        } else {
          float& part = a_part == b_part ? total.re : total.im;
          part = fmaf(a_part + b_part == 2 ? -bit_cast<float>(x) : bit_cast<float>(x), bit_cast<float>(y), part);
        }
      }
    }
  }

  int a_offset_;
  int b_offset_;
};

}  // namespace kukri::tile
