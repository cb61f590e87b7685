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

template <OperandTile a, OperandTile b, int rows, int cols, bool by_doubles>
class PlanarMma : public WarpOperands<a, b, rows, cols, 2>, public AccumulatorStrips<Complex<double>, rows, cols> {
  using Base = WarpOperands<a, b, rows, cols, 2>;

 public:
  using Sums = Fragment<double, rows * cols / 16>;
  struct Operands {
    Fragment<double, 4> of_a[rows / 16][2];
    Fragment<double, 4> of_b[cols / 16][2];
  };
  static KUKRI_DEVICE Complex<double> sum(const Sums& acc, int i) { return {acc[i], acc[(rows * cols / 32) + i]}; }

  KUKRI_DEVICE PlanarMma(MatrixCoord corner, bool conjugate_a, bool conjugate_b, int first_k = 0)
      : Base(corner, first_k), a_sign_(conjugate_a ? 0x80000000 : 0), b_sign_(arch::shfl_sync(lane_index(), 0)) {}

  KUKRI_DEVICE void load(Operands& operands, arch::SharedAddress a_tile, arch::SharedAddress b_tile, int k) const {
    KUKRI_UNROLL
    for (int i = 0; i < rows / 4; ++i) {
      const int address = Base::StorageA::moved_by(a_tile + this->a_offset_, 8 * ((i / 4 * 2) + (i % 2)), k + (4 * (i / 2 % 2)));
      fetch(operands.of_a[i / 4][0][i % 4], operands.of_a[i / 4][1][i % 4], address);
    }
    KUKRI_UNROLL
    for (int i = 0; i < cols / 4; ++i) {
      const int address = Base::StorageB::moved_by(b_tile + this->b_offset_, 8 * (i / 2), k + (4 * (i % 2)));
      fetch(operands.of_b[i / 4][0][i % 4], operands.of_b[i / 4][1][i % 4], address);
    }
  }
  static KUKRI_DEVICE void fetch(double& re, double& im, int address) {
    if constexpr (true) {
#ifdef __CUDACC__
      asm volatile("ld.volatile.shared.f64 %0, [%1];" : "=d"(re) : "r"(address) : "memory");
      asm volatile("ld.volatile.shared.f64 %0, [%1+8];" : "=d"(im) : "r"(address) : "memory");
#endif
    } else {
      const auto element = arch::ld_shared<Complex<double>>(address);
      re = element.re;
      im = element.im;
    }
  }

  KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) const {
    KUKRI_UNROLL
    for (int pass = 0; pass < 4; ++pass) {
      const int of_a = pass / 2;
      const int of_b = (pass ^ (pass >> 1)) & 1;
      KUKRI_UNROLL
      for (int i = 0; i < rows / 16; ++i) {
        Fragment<double, 4> x = operands.of_a[i][of_a];
        KUKRI_UNROLL
        for (int w = 0; w < 4; ++w) {
          if (of_a == 1 && by_doubles) x[w] = flipped(x[w], a_sign_);
          if (of_a == 1 && of_b == 1) x[w] = -x[w];
        }
        KUKRI_UNROLL
        for (int turn = 0; turn < cols / 8; ++turn) {
          const int j = Base::column_at(i, turn);
          const double* const y = &operands.of_b[j / 2][of_b][2 * (j % 2)];
          arch::mma_m16n8k8(&acc[((of_a ^ of_b) * rows * cols / 32) + (i * cols / 2) + (4 * j)], x,
                            y[0], y[1]);
        }
      }
    }
  }

 private:
  KUKRI_DEVICE double flipped(double value, uint32_t sign) const {
    return bit_cast<double>(bit_cast<uint64_t>(value) ^ ((uint64_t{sign} << 32) | b_sign_));
  }
  uint32_t a_sign_;
  uint32_t b_sign_;
};

}  // namespace kukri::tile
