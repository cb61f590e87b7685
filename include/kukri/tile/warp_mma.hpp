// A warp's share of a real product on the tensor cores of sm_80 and later, by mma.sync.
//
// tile/complex_mma.hpp, tile/volta_mma.hpp and tile/core_mma.hpp offer the same members for other types and
// instructions, so that one kernel serves them all. A warp load()s Operands for kDepth of K at a time, and multiply()s
// them into its Sums.
#pragma once

#include <kukri/core/formula.hpp>
#include <kukri/numeric/tf32_split.hpp>
#include <kukri/tile/warp_operands.hpp>

namespace kukri::tile {

/// For f16, bf16, f64, any mix of s8 and u8, and f32, which is rounded to tf32 unless `precision` is f32x3. `swap`
/// says that `a` is the caller's B, so that f32x3 gives the same bits either way.
template <OperandTile a, OperandTile b, int rows, int cols, Precision precision = Precision::full, bool swap = false>
class WarpMma : public WarpOperands<a, b, rows, cols> {
  using Base = WarpOperands<a, b, rows, cols>;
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
  static KUKRI_HOST_DEVICE constexpr MatrixCoord coord(int lane, int i) {
    const MatrixCoord in_strip = layout::accumulator_coord(lane, register_of(i) % (cols / 2));
    const auto actual = [](int mn) { return (mn & ~15) | ((mn & 7) << 1) | ((mn >> 3) & 1); };
    return {(16 * (i / (cols / 2))) + (kRowsInterleaved ? actual(in_strip.row()) : in_strip.row()),
            kColsInterleaved ? actual(in_strip.column()) : in_strip.column()};
  }
  static KUKRI_DEVICE Sum sum(const Sums& acc, int i) { return acc[register_of(i)]; }

  static KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) {
    if constexpr (precision == Precision::f32x3) {
      if (may_overflow(operands)) return add_products<true>(acc, operands);
    }
    add_products<false>(acc, operands);
  }

 private:
  template <bool careful>
  static KUKRI_DEVICE void add_products(Sums& acc, const Operands& operands) {
    KUKRI_UNROLL
    for (int i = 0; i < rows / 16; ++i) {
      KUKRI_UNROLL
      for (int turn = 0; turn < cols / 8; ++turn) {
        const int j = Base::column_at(i, turn);
        add_product<careful>(&acc[(i * cols / 2) + (4 * j)], operands.of_a[i], &operands.of_b[j / 2][2 * (j % 2)]);
      }
    }
  }

  /// Interleaved neighbours come from two instructions.
  static KUKRI_HOST_DEVICE constexpr int register_of(int i) {
    return kColsInterleaved ? (i & ~7) | ((i & 1) << 2) | ((i >> 1) & 3) : i;
  }

  /// 16 x 8 sums. The compiler rounds or splits each word once, however many of these calls it is in.
  template <bool careful>
  static KUKRI_DEVICE void add_product(Sum* acc, const Block& x, const typename Block::Element* y) {
    if constexpr (is_int8(a.type)) {
      arch::mma_m16n8k32<ElementOf<a.type>, ElementOf<b.type>>(acc, x, y[0], y[1]);
    } else if constexpr (a.type == DataType::f64) {
      arch::mma_m16n8k8(acc, x, y[0], y[1]);
    } else if constexpr (a.type != DataType::f32) {
      arch::mma_m16n8k16<ElementOf<a.type>>(acc, x, y[0], y[1]);
    } else if constexpr (precision == Precision::f32x3) {
      add_split_product<careful>(acc, x, y);
    } else {
      const auto near = [](uint32_t word) { return nearest_tf32(bit_cast<float>(word)); };
      arch::mma_m16n8k8(acc, Block{{near(x[0]), near(x[1]), near(x[2]), near(x[3])}}, near(y[0]), near(y[1]));
    }
  }

  /// The tensor core rounds toward zero, so it sums only these 8 of K, small terms first, and an ordinary addition
  /// takes it from there. If `careful`, the CUDA cores stand in where the result is not finite.
  template <bool careful>
  static KUKRI_DEVICE void add_split_product(float* acc, const Block& x, const uint32_t* y) {
    Block high;
    Block low;
    KUKRI_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Tf32Split parts = kukri::detail::split_scaled(bit_cast<float>(x[i]));
      high[i] = parts.high;
      low[i] = parts.low;
    }
    const Tf32Split y0 = kukri::detail::split_scaled(bit_cast<float>(y[0]));
    const Tf32Split y1 = kukri::detail::split_scaled(bit_cast<float>(y[1]));
    float part[4] = {};
    if constexpr (!swap) arch::mma_m16n8k8(part, low, y0.high, y1.high);
    arch::mma_m16n8k8(part, high, y0.low, y1.low);
    if constexpr (swap) arch::mma_m16n8k8(part, low, y0.high, y1.high);
    arch::mma_m16n8k8(part, high, y0.high, y1.high);
    float plain[4] = {acc[0], acc[1], acc[2], acc[3]};
    if constexpr (careful) add_by_fma(plain, x, y);
    KUKRI_UNROLL
    for (int i = 0; i < 4; ++i) {
      acc[i] = careful && part[i] * 0 != 0 ? plain[i] : fmaf(kukri::detail::kSplitProductScale, part[i], acc[i]);
    }
  }

  /// Whether any lane has a float so large that a partial sum of split parts may overflow.
  static KUKRI_DEVICE bool may_overflow(const Operands& operands) {
    float largest = 0;
    KUKRI_UNROLL
    for (int i = 0; i < (rows + cols) / 4; ++i) {
      const Block& block = i < rows / 4 ? operands.of_a[i / 4] : operands.of_b[(i / 4) - (rows / 16)];
      largest = fmaxf(largest, fabsf(bit_cast<float>(block[i % 4])));
    }
    return bit_cast<float>(arch::redux_max_sync(bit_cast<uint32_t>(largest))) >= 0x1p48F;
  }

  /// What one instruction adds, from the lanes that hold its fragments.
  static KUKRI_DEVICE void add_by_fma(float (&acc)[4], const Block& x, const uint32_t* y) {
    const int lane = lane_index();
    KUKRI_NO_UNROLL
    for (int k = 0; k < 4; ++k) {
      KUKRI_UNROLL
      for (int j = 0; j < 4; ++j) {
        const auto left = bit_cast<float>(arch::shfl_sync(x[j], (lane & ~3) + k));
        KUKRI_UNROLL
        for (int col = 0; col < 2; ++col) {
          const auto right = bit_cast<float>(arch::shfl_sync(y[j / 2], (8 * (lane & 3)) + (4 * col) + k));
          acc[(2 * (j % 2)) + col] = fmaf(left, right, acc[(2 * (j % 2)) + col]);
        }
      }
    }
  }
};

}  // namespace kukri::tile
