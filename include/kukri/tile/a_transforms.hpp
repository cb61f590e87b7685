// The ways in which A reaches the wgmmas of a SynchronousMma: see ATransform.
//
// Each has `fetch(tile, row, k)`, which gives what a batch needs in registers, and `multiply`, which issues the batch.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/numeric/tf32_split.hpp>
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

/// B has been split ahead, in the workspace.
template <MainLoopConfig config>
class Tf32SplitA {
  using Whole = RegisterA<config>;

 public:
  struct Fetched {
    typename Whole::Fetched high;
    typename Whole::Fetched low;
  };

  KUKRI_DEVICE Tf32SplitA(int first_row, int warp_row) : whole_(first_row, warp_row) {}

  [[nodiscard]] KUKRI_DEVICE Fetched fetch(arch::SharedAddress tile, int row, int first_k) const {
    Fetched a;
    a.high = whole_.load(tile, row, first_k);
    KUKRI_UNROLL
    for (int i = 0; i < Whole::kWgmmas; ++i) {
      KUKRI_UNROLL
      for (int j = 0; j < 4; ++j) {
        const Tf32Split parts = kukri::detail::split_scaled(bit_cast<float>(a.high[i][j]));
        a.high[i][j] = parts.high;
        a.low[i][j] = parts.low;
      }
      arch::pin(a.low[i]);
      arch::pin(a.high[i]);
    }
    return a;
  }

  /// The two small products come first, while the accumulators are small too. Their order is that of the caller's
  /// operands, so that a swap changes no bit.
  template <class Part, class BAt>
  static KUKRI_DEVICE void multiply(Part& part, Fetched& a, int first_k, BAt b_at, bool accumulate) {
    const int high = 2 * first_k;
    const int low = high + (8 * Whole::kWgmmas);
    Whole::multiply(part, config.swap ? a.high : a.low, config.swap ? low : high, b_at, accumulate);
    Whole::multiply(part, config.swap ? a.low : a.high, config.swap ? high : low, b_at, true);
    Whole::multiply(part, a.high, high, b_at, true);
  }

 private:
  Whole whole_;
};

template <MainLoopConfig config>
using ATransformFor =
    kukri::detail::Conditional<config.splits(), Tf32SplitA<config>,
                               kukri::detail::Conditional<config.a_in_registers(), RegisterA<config>, SharedA<config>>>;

}  // namespace kukri::tile::detail
