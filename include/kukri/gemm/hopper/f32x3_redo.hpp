// The Hopper kernel's way out where f32x3 meets an infinity, a NaN or a huge value: see numeric/tf32_split.hpp.
//
// Any of those leaves an accumulator that is not finite. Its thread then sums that element again from global memory,
// with ordinary fused multiply-adds. So the main loop tests nothing.
#pragma once

#include <kukri/gemm/params.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::gemm::detail {

template <tile::detail::MainLoopConfig shape>
class F32x3Redo {
  static constexpr int kCount = shape.b.extent / 2;  ///< A lane's accumulators in a strip.
  static constexpr int kStripsPerHalf = shape.strips / shape.a.halves;
  static constexpr int kHalfCols = shape.b.extent / shape.b.halves;

 public:
  /// The warp's rows start at `warp_row` of the tile.
  template <class Accumulators>
  static KUKRI_DEVICE void run(Accumulators& acc, const Params& params, const Work& work, int warp_row) {
    float poison = 0;
    KUKRI_UNROLL
    for (int i = 0; i < shape.strips * kCount; ++i) poison = fmaf(acc.strip[i / kCount][i % kCount], 0, poison);
    if (poison == 0) return;

    const epilogue::Patch mine =
        work.patch().from(layout::accumulator_coord(tile::lane_index(), 0) + MatrixCoord(warp_row, 0));
    KUKRI_UNROLL
    for (int first = 0; first < shape.strips * kCount; first += 32) {
      const int end = lesser(first + 32, shape.strips * kCount);
      uint32_t pending = 0;  // Past the edges of D the accumulators may hold anything.
      KUKRI_UNROLL
      for (int i = first; i < end; ++i) {
        if (acc.strip[i / kCount][i % kCount] * 0 != 0 && place_of(i) < mine.extent) pending |= 1U << (i - first);
      }
      KUKRI_NO_UNROLL
      while (pending != 0) {
        const int bit = kukri::detail::highest_bit(pending);
        pending ^= 1U << bit;
        const float sum = dot(params, work, first + bit, mine.origin + place_of(first + bit));
        KUKRI_UNROLL
        for (int i = first; i < end; ++i) {  // Registers can only be indexed by constants.
          if (i == first + bit) acc.strip[i / kCount][i % kCount] = sum;
        }
      }
    }
  }

 private:
  /// Of accumulator i beyond the lane's first, within its half of a gated product.
  static KUKRI_DEVICE MatrixCoord place_of(int i) {
    const MatrixCoord in_strip = layout::accumulator_coord(0, i % kCount);
    return {(64 * (i / kCount % kStripsPerHalf)) + in_strip.row(), in_strip.column() % kHalfCols};
  }

  static KUKRI_DEVICE float dot(const Params& params, const Work& work, int i, MatrixCoord at) {
    const AnyConstView& a = (i / kCount >= kStripsPerHalf ? params.strided_second_half : params.strided_a).lines;
    const AnyConstView& b = (i % kCount >= kHalfCols / 2 ? params.strided_second_half : params.strided_b).lines;
    const int first = work.first_step * shape.a.depth;
    const auto* x = static_cast<const float*>(a.matrix(work.batch)) + a.offset(at.row(), first);
    const auto* y = static_cast<const float*>(b.matrix(work.batch)) + b.offset(at.column(), first);
    float sum = 0;
    // A NaN is final, so a matrix full of them costs little.
    KUKRI_NO_UNROLL
    for (auto left = static_cast<int>(lesser(a.cols - first, int64_t{work.steps} * shape.a.depth));
         left > 0 && fabsf(sum) >= 0; left -= 4) {
      KUKRI_UNROLL
      for (int k = 0; k < 4; ++k, x += a.col_stride, y += b.col_stride) {
        sum = fmaf(k < left ? *x : 0, k < left ? *y : 0, sum);
      }
    }
    return sum;
  }
};

}  // namespace kukri::gemm::detail
