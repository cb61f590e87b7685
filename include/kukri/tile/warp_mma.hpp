// A warp's share of a real product on the tensor cores of sm_80 and later, by mma.sync.
//
// The other tile/*_mma.hpp that a single warp runs offer the same members for other types and
// instructions, so that one kernel serves them all. A warp load()s Operands for kDepth of K at a time, and multiply()s
// them into its Sums.
#pragma once

#include <kukri/numeric/tf32_split.hpp>
#include <kukri/tile/warp_operands.hpp>

namespace kukri::tile {

/// For f16, bf16, f64, any mix of s8 and u8, any of FP8 (sm_89), and f32, which is rounded to tf32.
template <OperandTile a, OperandTile b, int rows, int cols, int blocks = 1>
class WarpMma : public WarpOperands<a, b, rows, cols, blocks> {
  using Base = WarpOperands<a, b, rows, cols, blocks>;
  using Block = typename Base::StorageA::Block;
  static constexpr bool kRowsInterleaved = Base::StorageA::kInterleaved;
  static constexpr bool kColsInterleaved = Base::StorageB::kInterleaved;

 public:
  using Base::Base;
  using typename Base::Operands;
  using Sum = ElementOf<sum_type(a.type)>;
  using Sums = Fragment<Sum, rows * cols / 32>;
  /// This many consecutive sums are neighbours in a row.
  static constexpr int kRun = kColsInterleaved ? 4 : 2;
  /// Along a row, sums lie as layout::accumulator_coord() says, in multiples of 32 columns.
  static constexpr bool kInQuads = !kColsInterleaved && cols % 32 == 0;

  /// The place of sum `i` of a lane. It is coord(lane, 0) + coord(0, i).
  static KUKRI_HOST_DEVICE constexpr MatrixCoord coord(int lane, int i) { return register_coord(lane, register_of(i)); }
  static KUKRI_DEVICE Sum sum(const Sums& acc, int i) { return acc[register_of(i)]; }

  static KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) {
    KUKRI_UNROLL
    for (int i = 0; i < rows / 16; ++i) {
      KUKRI_UNROLL
      for (int turn = 0; turn < cols / 8; ++turn) {
        const int j = Base::column_at(i, turn);
        Sum* const four = &acc[(i * cols / 2) + (4 * j)];
        const auto* const y = &operands.of_b[j / 2 * blocks][2 * (j % 2)];
        if constexpr (blocks == 2) {
          const auto* const next = &operands.of_b[(j / 2 * blocks) + 1][2 * (j % 2)];
          arch::mma_m16n8k16(four, operands.of_a[2 * i], operands.of_a[(2 * i) + 1], {{y[0], y[1], next[0], next[1]}});
        } else {
          add_product(four, operands.of_a[i], y);
        }
      }
    }
  }

 protected:
  /// The place of element `i` of a lane's Sums.
  static KUKRI_HOST_DEVICE constexpr MatrixCoord register_coord(int lane, int i) {
    const MatrixCoord in_strip = layout::accumulator_coord(lane, i % (cols / 2));
    const auto actual = [](int mn) { return (mn & ~15) | ((mn & 7) << 1) | ((mn >> 3) & 1); };
    return {(16 * (i / (cols / 2))) + (kRowsInterleaved ? actual(in_strip.row()) : in_strip.row()),
            kColsInterleaved ? actual(in_strip.column()) : in_strip.column()};
  }

 private:
  /// Interleaved neighbours come from two instructions.
  static KUKRI_HOST_DEVICE constexpr int register_of(int i) {
    return kColsInterleaved ? (i & ~7) | ((i & 1) << 2) | ((i >> 1) & 3) : i;
  }

  /// 16 x 8 sums. The compiler rounds each word once, however many of these calls it is in.
  static KUKRI_DEVICE void add_product(Sum* acc, const Block& x, const typename Block::Element* y) {
    if constexpr (size_of(a.type) == 1) {
      arch::mma_m16n8k32<ElementOf<a.type>, ElementOf<b.type>>(acc, x, y[0], y[1]);
    } else if constexpr (a.type == DataType::f64) {
      arch::mma_m16n8k8(acc, x, y[0], y[1]);
    } else if constexpr (a.type != DataType::f32) {
      arch::mma_m16n8k16<ElementOf<a.type>>(acc, x, y[0], y[1]);
    } else {
      const auto near = [](uint32_t word) { return nearest_tf32(bit_cast<float>(word)); };
      arch::mma_m16n8k8(acc, Block{{near(x[0]), near(x[1]), near(x[2]), near(x[3])}}, near(y[0]), near(y[1]));
    }
  }
};

}  // namespace kukri::tile
