// The ways in which A reaches the wgmmas of a SynchronousMma: see ATransform.
//
// Each has `fetch(tile, row, k)`, which gives what a batch needs in registers, and `multiply`, which issues the batch.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/numeric/bf16_split.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/warpgroup.hpp>
#include <kukri/tile/warpgroup_mma.hpp>

namespace kukri::tile::detail {

template <MainLoopConfig config>
class SharedA {
 public:
  /// The warpgroup's rows of A start at `first_row`, and the warp's at `warp_row`.
  KUKRI_DEVICE SharedA(int first_row, int /*warp_row*/) : first_row_(first_row) {}

  struct Fetched {
    arch::SharedAddress tile;
    int row;
  };
  [[nodiscard]] static KUKRI_DEVICE Fetched fetch(arch::SharedAddress tile, int row, int /*first_k*/) {
    return {tile, row};
  }

  /// `b_at(k)` is B's descriptor. Without `accumulate` the product replaces `part`.
  template <class Part, class BAt>
  KUKRI_DEVICE void multiply(Part& part, const Fetched& a, int first_k, BAt b_at, bool accumulate) const {
    constexpr OperandTile kA = config.a;
    const uint64_t start = kA.descriptor(a.tile + kA.plain_offset(first_row_, 0));
    KUKRI_UNROLL
    for (int k = first_k; k < first_k + kDepth; k += 32 / size_of(kA.type)) {
      arch::wgmma<WgmmaElement<config.a.type>, arch::Major::k, arch::Major::k, WgmmaElement<config.b.type>>(
          part, arch::advance_descriptor(start, kA.plain_offset(a.row, k)), b_at(k), accumulate || k > first_k);
    }
  }

 private:
  static constexpr int kDepth = config.depth();

  int first_row_;
};

/// For elements of 4 bytes.
template <MainLoopConfig config>
class RegisterA {
 public:
  static constexpr int kWgmmas = config.depth() / 8;
  using Fetched = Fragment<Fragment<uint32_t, 4>, kWgmmas>;

  KUKRI_DEVICE RegisterA(int /*first_row*/, int warp_row) : warp_row_(warp_row) {}

  [[nodiscard]] KUKRI_DEVICE Fetched fetch(arch::SharedAddress tile, int row, int first_k) const {
    Fetched a = load(tile, row, first_k);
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

/// B has been split ahead, in the workspace. Its floats are paired as they are here: each with the one 4 further on.
template <MainLoopConfig config>
class Bf16SplitA {
  using Whole = RegisterA<config>;
  static constexpr int kWgmmas = config.depth() / 16;  ///< For each term.

 public:
  struct Fetched {
    Fragment<uint32_t, 4> part[kukri::detail::kSplitParts][kWgmmas];
  };

  KUKRI_DEVICE Bf16SplitA(int first_row, int warp_row) : whole_(first_row, warp_row) {}

  [[nodiscard]] KUKRI_DEVICE Fetched fetch(arch::SharedAddress tile, int row, int first_k) const {
    const typename Whole::Fetched floats = whole_.load(tile, row, first_k);
    Fetched a;
    KUKRI_UNROLL
    for (int i = 0; i < 4 * kWgmmas; ++i) {
      const kukri::detail::SplitPair pair = kukri::detail::split_words(floats[i / 2][i % 2], floats[i / 2][(i % 2) + 2]);
      KUKRI_UNROLL
      for (int part = 0; part < kukri::detail::kSplitParts; ++part) a.part[part][i / 4][i % 4] = pair.part[part];
    }
    KUKRI_UNROLL
    for (int i = 0; i < kukri::detail::kSplitParts * kWgmmas; ++i) arch::pin(a.part[i / kWgmmas][i % kWgmmas]);
    return a;
  }

  /// The order of the terms is that of the caller's operands, so that a swap changes no bit.
  template <class Part, class BAt>
  static KUKRI_DEVICE void multiply(Part& part, Fetched& a, int first_k, BAt b_at, bool accumulate) {
    KUKRI_UNROLL
    for (int i = 0; i < kukri::detail::kSplitTerms * kWgmmas; ++i) {
      const int of_a = kukri::detail::part_in_term(i / kWgmmas, config.swap);
      const int of_b = kukri::detail::part_in_term(i / kWgmmas, !config.swap);
      const int k = (kukri::detail::kSplitParts * first_k) + (16 * ((of_b * kWgmmas) + (i % kWgmmas)));
      arch::wgmma<bfloat16_t, arch::Major::k>(part, a.part[of_a][i % kWgmmas], b_at(k), accumulate || i > 0);
    }
  }

 private:
  Whole whole_;
};

template <MainLoopConfig config>
using ATransformFor =
    kukri::detail::Conditional<config.splits(), Bf16SplitA<config>,
                               kukri::detail::Conditional<config.a_in_registers(), RegisterA<config>, SharedA<config>>>;

}  // namespace kukri::tile::detail
