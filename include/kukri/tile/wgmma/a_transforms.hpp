// The ways in which A reaches the wgmmas of a SynchronousMma: see ATransform.
//
// Each has `fetch(stage, row, k)`, which gives what a batch needs in registers, and `multiply`, which issues the batch.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/numeric/bf16_split.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/warpgroup.hpp>
#include <kukri/tile/warpgroup_mma.hpp>
#include <kukri/tile/wgmma/packed_fragments.hpp>

namespace kukri::tile::detail {

template <MainLoopConfig config>
class SharedA {
 public:
  /// The warp's rows of A start at `warp_row`.
  KUKRI_DEVICE explicit SharedA(int /*warp_row*/) {}

  /// A descriptor.
  using Fetched = uint64_t;
  [[nodiscard]] static KUKRI_DEVICE Fetched fetch(const OperandStage& stage, int row, int /*first_k*/) {
    return arch::advance_descriptor(stage.a_descriptor, copy_of<config.a>().plain_offset(row, 0));
  }

  /// `b_at(k)` is B's descriptor. Without `accumulate` the product replaces `part`.
  template <class Part, class BAt>
  static KUKRI_DEVICE void multiply(Part& part, Fetched a, int first_k, BAt b_at, bool accumulate) {
    constexpr OperandTile kA = config.a;
    KUKRI_UNROLL
    for (int k = first_k; k < first_k + kDepth; k += 32 / size_of(kA.type)) {
      arch::wgmma<WgmmaElement<config.a.type>, arch::Major::k, arch::Major::k, WgmmaElement<config.b.type>>(
          part, arch::advance_descriptor(a, kA.plain_offset(0, k)), b_at(k), accumulate || k > first_k);
    }
  }

 private:
  static constexpr int kDepth = config.depth();
};

/// For elements of 4 bytes.
template <MainLoopConfig config>
class RegisterA {
 public:
  static constexpr int kWgmmas = config.depth() / 8;
  using Fetched = Fragment<Fragment<uint32_t, 4>, kWgmmas>;

  KUKRI_DEVICE explicit RegisterA(int warp_row) : warp_row_(warp_row) {}

  [[nodiscard]] KUKRI_DEVICE Fetched fetch(const OperandStage& stage, int row, int first_k) const {
    Fetched a = load(stage.a, row, first_k);
    KUKRI_UNROLL
    for (int i = 0; i < kWgmmas; ++i) arch::pin(a[i]);
    return a;
  }

  template <class Part, class BAt>
  static KUKRI_DEVICE void multiply(Part& part, Fetched& a, int first_k, BAt b_at, bool accumulate) {
    KUKRI_UNROLL
    for (int i = 0; i < kWgmmas; ++i) {
      arch::wgmma<tfloat32_t, arch::Major::k, tfloat32_t>(part, a[i], b_at(first_k + (8 * i)), accumulate || i > 0);
    }
  }

  /// ldmatrix moves each element as two halves.
  [[nodiscard]] KUKRI_DEVICE Fetched load(arch::SharedAddress tile, int row, int first_k) const {
    constexpr OperandTile kA = config.a;
    const int lane = lane_index();
    Fetched a;
    KUKRI_UNROLL
    for (int i = 0; i < kWgmmas; ++i) {
      const int k = first_k + (8 * i);
      if constexpr (kA.major == arch::Major::k) {
        a[i] = arch::ldmatrix<4>(tile + kA.moved(kA.offset(warp_row_ + (lane & 15), 4 * (lane >> 4)), 0, k) +
                                 kA.plain_offset(row, 0));
      } else {
        KUKRI_UNROLL
        for (int j = 0; j < 4; ++j) {
          const int start = kA.offset(warp_row_ + (lane >> 2), lane & 3);
          a[i][j] = arch::ld_shared<uint32_t>(tile + kA.moved(start, 8 * (j % 2), k + (4 * (j / 2))) +
                                              kA.plain_offset(row, 0));
        }
      }
    }
    return a;
  }

 private:
  int warp_row_;
};

/// The three parts of A's fragments for so many wgmmas along K. B has been split ahead, in the workspace.
template <int wgmmas>
struct SplitFragments {
  Fragment<uint32_t, 4> part[kukri::detail::kSplitParts][wgmmas];

  /// `pair_at(i)` gives the SplitPair of word i.
  template <class PairAt>
  static KUKRI_DEVICE SplitFragments made(PairAt pair_at) {
    SplitFragments a;
    KUKRI_UNROLL
    for (int i = 0; i < 4 * wgmmas; ++i) {
      const kukri::detail::SplitPair pair = pair_at(i);
      KUKRI_UNROLL
      for (int which = 0; which < kukri::detail::kSplitParts; ++which) a.part[which][i / 4][i % 4] = pair.part[which];
    }
    KUKRI_UNROLL
    for (int i = 0; i < kukri::detail::kSplitParts * wgmmas; ++i) arch::pin(a.part[i / wgmmas][i % wgmmas]);
    return a;
  }

  /// They start `first` floats into the stage. The order of the terms is that of the caller's operands, so that a swap
  /// changes no bit of a real product.
  template <bool swap, class Part, class BAt>
  KUKRI_DEVICE void multiply(Part& sums, int first, BAt b_at, bool accumulate) {
    KUKRI_UNROLL
    for (int i = 0; i < kukri::detail::kSplitTerms * wgmmas; ++i) {
      const int of_a = kukri::detail::part_in_term(i / wgmmas, swap);
      const int of_b = kukri::detail::part_in_term(i / wgmmas, !swap);
      const int k = (kukri::detail::kSplitParts * first) + (16 * ((of_b * wgmmas) + (i % wgmmas)));
      arch::wgmma<bfloat16_t, arch::Major::k>(sums, part[of_a][i % wgmmas], b_at(k), accumulate || i > 0);
    }
  }
};

/// For f32. A lane pairs each float of a tf32 fragment with the one 4 further along K, and B's copy does the same.
template <MainLoopConfig config>
class Bf16SplitA {
 public:
  using Fetched = SplitFragments<config.depth() / 16>;

  KUKRI_DEVICE explicit Bf16SplitA(int warp_row) : whole_(warp_row) {}

  [[nodiscard]] KUKRI_DEVICE Fetched fetch(const OperandStage& stage, int row, int first_k) const {
    const auto floats = whole_.load(stage.a, row, first_k);
    return Fetched::made(
        [&](int i) { return kukri::detail::split_words(floats[i / 2][i % 2], floats[i / 2][(i % 2) + 2]); });
  }

  template <class Part, class BAt>
  static KUKRI_DEVICE void multiply(Part& part, Fetched& a, int first_k, BAt b_at, bool accumulate) {
    a.template multiply<config.swap>(part, first_k, b_at, accumulate);
  }

 private:
  RegisterA<config> whole_;
};

/// For c64. To the wgmma, a complex number is two neighbours along K, and B is split like any floats. A real part is
/// then (x.re, -x.im) times (y.re, y.im), and an imaginary one (x.im, x.re) times the same.
template <MainLoopConfig config>
class ComplexSplitA {
  static constexpr int kWgmmas = config.depth() / 8;

 public:
  using Fetched = SplitFragments<kWgmmas>;

  KUKRI_DEVICE explicit ComplexSplitA(int warp_row)
      : offset_(copy_of<config.a>().offset(warp_row + (lane_index() >> 2), lane_index() & 3)) {}

  /// For the real parts.
  [[nodiscard]] KUKRI_DEVICE Fetched fetch(const OperandStage& stage, int /*row*/, int first_k) const {
    return Fetched::made([&](int i) {
      const auto x = arch::ld_shared<Complex<float>>(
          stage.a + copy_of<config.a>().moved(offset_, 8 * (i % 2), first_k + (4 * (i / 2))));
      return kukri::detail::split_pair(x.re * kukri::detail::kSplitScale, x.im * -kukri::detail::kSplitScale);
    });
  }
  /// From those, for the imaginary parts.
  static KUKRI_DEVICE Fetched turned(const Fetched& a) {
    return Fetched::made([&](int i) {
      kukri::detail::SplitPair pair;
      KUKRI_UNROLL
      for (int part = 0; part < kukri::detail::kSplitParts; ++part) {
        const uint32_t word = a.part[part][i / 4][i % 4];
        pair.part[part] = arch::prmt(word, word, 0x1032) ^ 0x8000U;
      }
      return pair;
    });
  }

  template <class Part, class BAt>
  static KUKRI_DEVICE void multiply(Part& part, Fetched& a, int first_k, BAt b_at, bool accumulate) {
    a.template multiply<config.swap>(part, 2 * first_k, b_at, accumulate);
  }

 private:
  int offset_;
};

/// For packed weights that become e4m3. A batch is one of their blocks.
template <MainLoopConfig config>
class DequantizedA {
  static constexpr int kDepth = WeightFormat::kBlockDepth;
  static constexpr int kWgmmas = kDepth / 32;

 public:
  using Fetched = Fragment<Fragment<uint32_t, 4>, kWgmmas>;

  KUKRI_DEVICE explicit DequantizedA(int warp_row) : warp_row_(warp_row) {}

  [[nodiscard]] KUKRI_DEVICE Fetched fetch(const OperandStage& stage, int row, int first_k) const {
    PackedBytes<config, kDepth> packed;
    packed.read(packed_block<config>(stage.a, warp_row_ + row, first_k), 0);
    Fetched a;
    packed.expand(a.storage);
    KUKRI_UNROLL
    for (int i = 0; i < kWgmmas; ++i) arch::pin(a[i]);
    return a;
  }

  template <class Part, class BAt>
  static KUKRI_DEVICE void multiply(Part& part, Fetched& a, int first_k, BAt b_at, bool accumulate) {
    KUKRI_UNROLL
    for (int i = 0; i < kWgmmas; ++i)
      arch::wgmma<float_e4m3_t, arch::Major::k>(part, a[i], b_at(first_k + (32 * i)), accumulate || i > 0);
  }

 private:
  int warp_row_;
};

template <MainLoopConfig config>
using ATransformFor = kukri::detail::Conditional<
    config.splits(), kukri::detail::Conditional<is_complex(config.a.type), ComplexSplitA<config>, Bf16SplitA<config>>,
    kukri::detail::Conditional<
        config.dequantizes(), DequantizedA<config>,
        kukri::detail::Conditional<config.a_in_registers(), RegisterA<config>, SharedA<config>>>>;

}  // namespace kukri::tile::detail
