// A warp's share of an f32 or c64 product on the f64 tensor cores. See tile/warp_mma.hpp.
//
// On an H100 those are as fast as the f32 CUDA cores, with a tenth of the instructions. The products are exact and the
// sums have 53 bits, whatever the inputs.
#pragma once

#include <kukri/tile/warp_operands.hpp>

namespace kukri::gemm::detail {

template <tile::OperandTile a, tile::OperandTile b, int rows, int cols>
class WideningMma : public tile::WarpOperands<a, b, rows, cols>,
                    public tile::AccumulatorStrips<ElementOf<a.type>, rows, cols> {
  using Base = tile::WarpOperands<a, b, rows, cols>;
  static constexpr int kParts = is_complex(a.type) ? 2 : 1;
  static constexpr int kCount = rows * cols / arch::kWarpThreads;

 public:
  using typename Base::Operands;
  /// Any imaginary parts follow all the real ones.
  using Sums = Fragment<double, kParts * kCount>;

  KUKRI_DEVICE WideningMma(MatrixCoord corner, bool conjugate_a, bool conjugate_b, int first_k)
      : Base(corner, first_k), a_sign_(conjugate_a ? kSign : 0), b_sign_(conjugate_b ? kSign : 0) {}

  static KUKRI_DEVICE ElementOf<a.type> sum(const Sums& acc, int i) {
    if constexpr (kParts == 2) {
      return {static_cast<float>(acc[i]), static_cast<float>(acc[kCount + i])};
    } else {
      return static_cast<float>(acc[i]);
    }
  }

  KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) const {
    KUKRI_UNROLL
    for (int pass = 0; pass < kParts * kParts; ++pass) {
      const int of_a = pass / 2;
      const int of_b = (pass ^ of_a) & 1;
      KUKRI_UNROLL
      for (int i = 0; i < rows / 16; ++i) {
        Fragment<double, 4> x;
        KUKRI_UNROLL
        for (int word = 0; word < 4; ++word) {
          x[word] = part(operands.of_a[i][word], of_a, a_sign_);
          if (of_a + of_b == 2) x[word] = -x[word];
        }
        KUKRI_UNROLL
        for (int turn = 0; turn < cols / 8; ++turn) {
          const int j = Base::column_at(i, turn);
          const auto* const y = &operands.of_b[j / 2][2 * (j % 2)];
          arch::mma_m16n8k8(&acc[((of_a ^ of_b) * kCount) + (i * cols / 2) + (4 * j)], x, part(y[0], of_b, b_sign_),
                            part(y[1], of_b, b_sign_));
        }
      }
    }
  }

 private:
  static constexpr uint32_t kSign = 0x80000000;

  /// Part 1 is the imaginary one. The compiler converts each once, however many products it is in.
  template <class Word>
  static KUKRI_DEVICE double part(Word element, int which, uint32_t sign) {
    return bit_cast<float>(bit_cast<Fragment<uint32_t, kParts, 4>>(element)[which] ^ (which == 1 ? sign : 0));
  }

  uint32_t a_sign_;
  uint32_t b_sign_;
};

}  // namespace kukri::gemm::detail
