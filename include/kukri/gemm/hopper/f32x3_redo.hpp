// The Hopper kernel's way out where f32x3 meets an infinity, a NaN or a huge value: see numeric/bf16_split.hpp.
//
// Any of those leaves an accumulator that is not finite. Its warp then sums that piece of the tile again from global
// memory, with ordinary fused multiply-adds. So the main loop tests nothing.
#pragma once

#include <kukri/gemm/params.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/numeric/field.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::gemm::detail {

template <tile::detail::MainLoopConfig shape>
class F32x3Redo {
  static constexpr int kCount = shape.b.extent / 2;  ///< A lane's accumulators in a strip.
  using T = ElementOf<shape.a.type>;
  static constexpr int kStrips = is_complex(shape.a.type) ? 1 : shape.strips;
  static constexpr int kAll = kStrips * kCount;
  static constexpr int kStripsPerHalf = kStrips / shape.a.halves;
  static constexpr int kHalfCols = shape.b.extent / shape.b.halves;
  static constexpr int kEach =
      lesser<int>(kHalfCols & -kHalfCols, 128 / sizeof(T)) / 2;  ///< A lane's accumulators in a piece.
  static constexpr int kDepth = 8;                               ///< Whose loads are on their way together.
  using Piece = Fragment<T, kEach>;

 public:
  /// The whole warp calls it. Its rows start at `warp_row` of the tile.
  template <class Accumulators>
  static KUKRI_DEVICE void run(Accumulators& acc, const Params& params, const Work& work, int warp_row) {
    float poison = 0;
    KUKRI_UNROLL
    for (int i = 0; i < kAll; ++i) poison = fmaf(kukri::detail::magnitude(get(acc, i)), 0, poison);
    if (!any(poison != 0)) return;

    KUKRI_NO_UNROLL
    for (int first = 0; first < kAll; first += kEach) {
      const epilogue::Patch patch =
          work.patch().from({warp_row + (64 * (first / kCount % kStripsPerHalf)), 2 * (first % kCount) % kHalfCols});
      uint32_t pending = 0;
      KUKRI_UNROLL
      for (int i = 0; i < kAll; ++i) {  // Registers can only be indexed by constants.
        if (i - (i % kEach) == first && kukri::detail::magnitude(get(acc, i)) * 0 != 0) pending |= 1U << (i % kEach);
      }
      KUKRI_UNROLL
      for (int i = 0; i < kEach; ++i) {  // Past the edges of D the accumulators may hold anything.
        if (!(layout::accumulator_coord(tile::lane_index(), i) < patch.extent)) pending &= ~(1U << i);
      }
      const int first_k = work.first_step * shape.a.depth;
      Reader a(params.strided_a.lines, patch, 0, first_k);
      Reader b(params.strided_b.lines, patch, 1, first_k);
      // The halves of a gated operand differ only in where they start.
      if (shape.a.halves == 2 && first >= kAll / 2) a.move_to(params.strided_second_half.lines, patch.batch);
      if (shape.b.halves == 2 && first % kCount >= kCount / 2) b.move_to(params.strided_second_half.lines, patch.batch);
      const int64_t depth = lesser(params.strided_a.lines.cols - first_k, int64_t{work.steps} * shape.a.depth);
      const Piece sums = product(a, b, static_cast<int>(depth), pending);
      KUKRI_UNROLL
      for (int i = 0; i < kAll; ++i) {
        if (i - (i % kEach) == first && ((pending >> (i % kEach)) & 1) != 0) set(acc, i, sums[i % kEach]);
      }
    }
  }

 private:
  static KUKRI_DEVICE bool any(bool mine) { return arch::redux_max_sync(mine ? 1 : 0) != 0; }

  template <class Accumulators>
  static KUKRI_DEVICE T get(const Accumulators& acc, int i) {
    if constexpr (is_complex(shape.a.type)) {
      return {acc.strip[0][i], acc.strip[1][i]};
    } else {
      return acc.strip[i / kCount][i % kCount];
    }
  }
  template <class Accumulators>
  static KUKRI_DEVICE void set(Accumulators& acc, int i, T sum) {
    acc.strip[i / kCount][i % kCount] = kukri::detail::real_part(sum);
    if constexpr (is_complex(shape.a.type)) acc.strip[1][i] = sum.im;
  }

  static KUKRI_DEVICE bool is_final(float sum) { return !(fabsf(sum) >= 0); }
  static KUKRI_DEVICE bool is_final(Complex<float> sum) { return is_final(sum.re) && is_final(sum.im); }

  static KUKRI_DEVICE T from_lane(T mine, int lane) {
    return bit_cast<T>(arch::shfl_sync(bit_cast<kukri::detail::BitsOf<T>>(mine), lane));
  }

  /// What one lane loads of an operand. Each four lanes take neighbours along K, from every eighth line.
  class Reader {
   public:
    KUKRI_DEVICE Reader(const AnyConstView& lines, const epilogue::Patch& patch, int axis, int first_k)
        : lines_(lines), lines_left_(patch.extent[axis] - (tile::lane_index() >> 2)) {
      next_ = static_cast<const T*>(lines.matrix(patch.batch)) +
              lines.offset(int64_t{patch.origin[axis]} + (tile::lane_index() >> 2), first_k + (tile::lane_index() & 3));
    }

    KUKRI_DEVICE void move_to(const AnyConstView& half, int batch) {
      next_ += static_cast<const T*>(half.matrix(batch)) - static_cast<const T*>(lines_.matrix(batch));
    }

    /// The next 4 of K, which are zeros unless the lane's is `inside`.
    template <int count>
    KUKRI_DEVICE void read(T (&values)[count], bool inside) {
      const T* from = next_;
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i, from += 8 * lines_.row_stride) {
        const T value = inside && 8 * i < lines_left_ ? *from : T{0};
        values[i] = lines_.conjugate ? conjugate(value) : value;
      }
      next_ += 4 * lines_.col_stride;
    }

   private:
    const AnyConstView& lines_;
    int lines_left_;
    const T* next_;
  };

  static KUKRI_DEVICE Piece product(Reader& of_a, Reader& of_b, int depth, uint32_t pending) {
    Piece sums{};
    KUKRI_NO_UNROLL
    for (int left = depth; left > 0 && any(pending != 0); left -= kDepth) {
      T x[kDepth / 4][2];
      T y[kDepth / 4][kEach / 4];
      KUKRI_UNROLL
      for (int i = 0; i < kDepth / 4; ++i) {
        of_a.read(x[i], (4 * i) + (tile::lane_index() & 3) < left);
        of_b.read(y[i], (4 * i) + (tile::lane_index() & 3) < left);
      }
      KUKRI_UNROLL
      for (int i = 0; i < kDepth / 4; ++i) add_products(sums, x[i], y[i]);
      KUKRI_UNROLL
      for (int i = 0; i < kEach; ++i) {  // A NaN is final, so a matrix full of them costs little.
        if (is_final(sums[i])) pending &= ~(1U << i);
      }
    }
    return sums;
  }

  /// For 4 of K.
  static KUKRI_DEVICE void add_products(Piece& sums, const T (&x)[2], const T (&y)[kEach / 4]) {
    const int lane = tile::lane_index();
    KUKRI_NO_UNROLL
    for (int k = 0; k < 4; ++k) {
      const T left[] = {from_lane(x[0], (lane & ~3) + k), from_lane(x[1], (lane & ~3) + k)};
      KUKRI_UNROLL
      for (int col = 0; col < kEach / 2; ++col) {
        const T right = from_lane(y[col / 2], (8 * (lane & 3)) + (4 * (col % 2)) + k);
        KUKRI_UNROLL
        for (int row = 0; row < 2; ++row) {
          T& sum = sums[(4 * (col / 2)) + (2 * row) + (col % 2)];
          sum = kukri::detail::fused_add(left[row], right, sum);
        }
      }
    }
  }
};

}  // namespace kukri::gemm::detail
