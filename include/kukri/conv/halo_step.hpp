// One step of HaloKernel: two chunks of the input along K, for all of a warp's rows and several taps down the filter.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/conv/halo_params.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::conv::detail {

/// The lane's addresses for ldmatrix, and the distances to further ones. Under wgmma, `b` is the warp's.
struct HaloOperands {
  arch::SharedAddress a;
  arch::SharedAddress b;
  int a_line = 0;
  int a_chunk = 0;
  int b_tap = 0;
  int b_chunk = 0;
};

template <Halo halo>
class HaloStep {
  using Element = ElementOf<halo.type>;
  using Words = Fragment<uint32_t, 4>;
  static constexpr int kLines = halo.lines();

 public:
  /// Each row has four for each chunk.
  using Sums = Fragment<float, 4 * halo.chunks>[halo.rows];

  /// `taps` are left. With `alone` it takes only that group of each chunk, and leaves the other sums as they are.
  template <bool alone>
  static KUKRI_DEVICE void by_warp(Sums& sums, const Patch& patch, const HaloOperands& at, int taps, int group) {
    constexpr int kTogether = halo.apart ? 1 : 2;  // The chunks that share their input.
    const auto is_real = [&](int tap) { return !halo.ragged || tap == 0 || tap < taps; };
    KUKRI_UNROLL
    for (int first = 0; first < 2; first += kTogether) {
      const arch::SharedAddress weights = at.b + ((halo.apart ? first : tile::lane_index() >> 4) * at.b_chunk);
      Fragment<uint32_t, 2 * kTogether> b[halo.taps];
      KUKRI_UNROLL
      for (int tap = 0; tap < halo.taps; ++tap)
        b[tap] = arch::ldmatrix<2 * kTogether, halo.transposed>(weights + (is_real(tap) ? tap * at.b_tap : 0));
      KUKRI_UNROLL
      for (int line = 0; line < kLines; ++line) {
        if (!is_real(greater(line - ((halo.rows - 1) * halo.step), 0))) break;
        const Words a = arch::ldmatrix<4>(patch.swizzled(at.a + (first * at.a_chunk) + (line * at.a_line)));
        KUKRI_UNROLL
        for (int n = 0; n < halo.taps * kTogether; ++n) {
          const int tap = n / kTogether;
          const int chunk = n % kTogether;
          const int row = row_of_line(line, tap, halo.step, halo.rows);
          if (row < 0 || !is_real(tap)) continue;
          add<alone>(&sums[row][4 * (first + chunk)], a, b[tap][2 * chunk], b[tap][(2 * chunk) + 1], group);
        }
      }
    }
  }

  /// The warps have columns or bands of their own, and share the filters. Other warpgroups fill the time that it waits.
  static KUKRI_DEVICE void by_warpgroup(Sums& sums, const Patch& patch, const HaloOperands& at) {
    Words a[kLines];
    KUKRI_UNROLL
    for (int line = 0; line < kLines; ++line) a[line] = arch::ldmatrix<4>(patch.swizzled(at.a + (line * at.a_line)));
    pin(a);
    pin(sums);
    arch::wgmma_fence();
    KUKRI_UNROLL
    for (int tap = 0; tap < halo.taps; ++tap) {
      const uint64_t b = arch::matrix_descriptor(at.b + (tap * at.b_tap), kMatrixBytes, at.b_chunk, 16);
      KUKRI_UNROLL
      for (int row = 0; row < halo.rows; ++row) {
        arch::wgmma<Element, halo.transposed ? arch::Major::mn : arch::Major::k>(sums[row], a[(row * halo.step) + tap],
                                                                                 b, true);
      }
    }
    arch::wgmma_commit_group();
    arch::wgmma_wait_group<0>();
    pin(sums);
  }

 private:
  template <class T, int count>
  static KUKRI_DEVICE void pin(T (&fragments)[count]) {
    KUKRI_UNROLL
    for (T& each : fragments) arch::pin(each);
  }

  template <bool alone>
  static KUKRI_DEVICE void add(float* sums, Words a, uint32_t b0, uint32_t b1, int group) {
    if constexpr (alone) {
      // A lane has the same two channels of a chunk, in the input and in the result.
      const int channel = 2 * (tile::lane_index() & 3);
      const bool mine[] = {channel / halo.width == group, (channel + 1) / halo.width == group};
      float next[4];
      KUKRI_UNROLL
      for (int i = 0; i < 4; ++i) {
        a[i] &= (mine[0] ? 0xffffU : 0) | (mine[1] ? 0xffff0000U : 0);
        next[i] = sums[i];
      }
      arch::mma_m16n8k16<Element>(next, a, b0, b1);
      KUKRI_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] = mine[i % 2] ? next[i] : sums[i];
    } else {
      arch::mma_m16n8k16<Element>(sums, a, b0, b1);
    }
  }
};

}  // namespace kukri::conv::detail
