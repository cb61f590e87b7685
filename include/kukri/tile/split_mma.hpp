// A warp's share of an f32 or c64 product on the bf16 tensor cores. See tile/warp_mma.hpp and numeric/bf16_split.hpp.
//
// An instruction may take K in any order that A and B agree on. So a lane pairs up the floats that a tf32 fragment
// would give it, or the two parts of a complex number.
#pragma once

#include <kukri/numeric/bf16_split.hpp>
#include <kukri/tile/warp_operands.hpp>

namespace kukri::tile {

/// `swap` says that `a` is the caller's B, so that a real product has the same bits either way.
///
/// An accumulator is NaN or infinite if an input was, or an input passed 2^111, or a sum over kDepth passed 2^95. The
/// caller has to work those out again, as FmaMma can.
template <OperandTile a, OperandTile b, int rows, int cols, bool swap = false>
class SplitMma : public WarpOperands<a, b, rows, cols, 8 / size_of(a.type)>,
                 public AccumulatorStrips<ElementOf<a.type>, rows, cols> {
  static constexpr bool kComplex = is_complex(a.type);
  using Base = WarpOperands<a, b, rows, cols, 8 / size_of(a.type)>;
  using Block = typename Base::StorageA::Block;
  using SplitPair = kukri::detail::SplitPair;

 public:
  using typename Base::Operands;
  using Sums = typename AccumulatorStrips<ElementOf<a.type>, rows, cols>::Sums;

  KUKRI_DEVICE explicit SplitMma(MatrixCoord corner, bool conjugate_a = false, bool conjugate_b = false,
                                 int first_k = 0)
      : Base(corner, first_k),
        a_scale_(conjugate_a ? -kukri::detail::kSplitScale : kukri::detail::kSplitScale),
        b_scale_(conjugate_b ? -kukri::detail::kSplitScale : kukri::detail::kSplitScale) {}

  KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) const {
    SplitPair y[cols / 4];
    KUKRI_UNROLL
    for (int j = 0; j < cols / 4; ++j) y[j] = split(operands.of_b, j / 4, j / 2 % 2, j % 2, true);
    KUKRI_UNROLL
    for (int i = 0; i < rows / 16; ++i) {
      SplitPair x[4];
      KUKRI_UNROLL
      for (int word = 0; word < 4; ++word) x[word] = split(operands.of_a, i, word % 2, word / 2, false);
      KUKRI_UNROLL
      for (int first = 0; first < cols / 8; first += kAtOnce) {
        add_products(&acc[(i * cols / 2) + (4 * first)], x, &y[2 * first]);
      }
    }
  }

 private:
  /// Units of 16 x 8 whose chains of instructions are interleaved, to hide their latency.
  static constexpr int kAtOnce = kComplex || cols % 32 != 0 ? 2 : 4;
  static constexpr int kChains = kComplex ? 2 * kAtOnce : kAtOnce;

  /// One word of a bf16 fragment, from the operands for the `index`th 16 along M or N.
  KUKRI_DEVICE SplitPair split(const Block* blocks, int index, int mn_half, int k_half, bool is_b) const {
    const auto word = [&](int half) { return is_b ? (2 * mn_half) + half : mn_half + (2 * half); };
    if constexpr (kComplex) {
      const auto element = bit_cast<Complex<float>>(blocks[index][word(k_half)]);
      return kukri::detail::split_pair(element.re * kukri::detail::kSplitScale,
                                       element.im * (is_b ? b_scale_ : a_scale_));
    } else {
      const Block& block = blocks[(2 * index) + k_half];
      return kukri::detail::split_words(block[word(0)], block[word(1)]);
    }
  }

  /// A real part is (x.re, x.im) times (y.re, -y.im), and an imaginary one the same times (y.im, y.re).
  static KUKRI_DEVICE uint32_t word_for(int chain, uint32_t y) {
    if (!kComplex) return y;
    return chain % 2 == 0 ? y ^ 0x80000000U : arch::prmt(y, y, 0x1032);
  }

  /// The tensor cores round toward zero, so they sum only this much of K, and an FMA takes it from there.
  static KUKRI_DEVICE void add_products(ElementOf<a.type>* acc, const SplitPair (&x)[4], const SplitPair* y) {
    float parts[kChains][4] = {};
    KUKRI_UNROLL
    for (int term = 0; term < kukri::detail::kSplitTerms; ++term) {
      const int i = kukri::detail::part_in_term(term, swap);
      const int j = kukri::detail::part_in_term(term, !swap);
      KUKRI_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        const SplitPair* const column = y + (2 * (chain * kAtOnce / kChains));
        arch::mma_m16n8k16<bfloat16_t>(parts[chain], {{x[0].part[i], x[1].part[i], x[2].part[i], x[3].part[i]}},
                                       word_for(chain, column[0].part[j]), word_for(chain, column[1].part[j]));
      }
    }
    const auto promote = [&](float& total, int chain, int i) {
      total = fmaf(kukri::detail::kSplitProductScale, parts[chain][i], total);
    };
    KUKRI_UNROLL
    for (int i = 0; i < 4 * kAtOnce; ++i) {
      if constexpr (kComplex) {
        promote(acc[i].re, 2 * (i / 4), i % 4);
        promote(acc[i].im, (2 * (i / 4)) + 1, i % 4);
      } else {
        promote(acc[i], i / 4, i % 4);
      }
    }
  }

  float a_scale_;  ///< For imaginary parts.
  float b_scale_;
};

}  // namespace kukri::tile
