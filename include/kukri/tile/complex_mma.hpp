// A warp's share of a c128 product on the f64 tensor cores. See tile/warp_mma.hpp.
//
// One real instruction of 16 x 8 x 8 makes all four products for 8 x 8 x 4 complex elements:
//
//   | re |    | x.re  -x.im |   | y.re |
//   | im | += | x.im   x.re | * | y.im |
//
// So B's elements go in as they lie, and a lane has both parts of each of its accumulators.
#pragma once

#include <kukri/core/bits.hpp>
#include <kukri/tile/warp_operands.hpp>

namespace kukri::tile {

template <OperandTile a, OperandTile b, int rows, int cols>
class ComplexMma : public WarpOperands<a, b, rows, cols> {
  using Base = WarpOperands<a, b, rows, cols>;

 public:
  using typename Base::Operands;
  using Sum = Complex<double>;
  /// For each instruction, row by row, the real parts of two neighbours and then their imaginary parts.
  using Sums = Fragment<double, rows * cols / 16>;
  static constexpr int kRun = 2;
  static constexpr bool kInQuads = false;

  static KUKRI_HOST_DEVICE constexpr MatrixCoord coord(int lane, int i) {
    return layout::accumulator_coord(lane, i % 2) + MatrixCoord(8 * (i / (cols / 4)), 8 * (i % (cols / 4) / 2));
  }
  static KUKRI_DEVICE Sum sum(const Sums& acc, int i) { return {acc[(2 * i) - (i % 2)], acc[(2 * i) - (i % 2) + 2]}; }

  /// cp.async cannot conjugate what it copies, so that is done here.
  KUKRI_DEVICE ComplexMma(MatrixCoord corner, bool conjugate_a, bool conjugate_b, int first_k = 0)
      : Base(corner, first_k),
        a_sign_(conjugate_a ? kSign : 0),
        b_sign_(conjugate_b ? kSign : 0),
        zero_(arch::shfl_sync(lane_index(), 0)) {}

  KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) const {
    KUKRI_UNROLL
    for (int i = 0; i < rows / 8; ++i) {
      const double re = operands.of_a[i / 2][2 * (i % 2)];
      const double im = operands.of_a[i / 2][(2 * (i % 2)) + 1];
      const Fragment<double, 4> x{
          {flipped(re, zero_), flipped(im, a_sign_), flipped(im, kSign ^ a_sign_ ^ b_sign_), flipped(re, b_sign_)}};
      KUKRI_UNROLL
      for (int turn = 0; turn < cols / 8; ++turn) {
        const int j = Base::column_at(i, turn);
        const double* const y = &operands.of_b[j / 2][2 * (j % 2)];
        arch::mma_m16n8k8(&acc[(i * cols / 2) + (4 * j)], x, y[0], y[1]);
      }
    }
  }

 private:
  static constexpr uint32_t kSign = 0x80000000;

  [[nodiscard]] KUKRI_DEVICE double flipped(double value, uint32_t sign) const {
    return bit_cast<double>(bit_cast<uint64_t>(value) ^ ((uint64_t{sign} << 32) | zero_));
  }

  uint32_t a_sign_;
  uint32_t b_sign_;
  /// A zero that the compiler cannot see. Words that were plain copies it would copy again for every instruction.
  uint32_t zero_;
};

}  // namespace kukri::tile
