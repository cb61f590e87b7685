// Fetches block scales with cp.async, which takes any strides and alignment.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/block_scales.hpp>

namespace kukri::tile::detail {

/// `threads` threads fetch the scales of one tile of an operand, one kScaleDepth of K after another. Those outside K
/// are zeros, and those outside M or N repeat the last. It works out its addresses once, because each instruction
/// here delays a warp that promotes accumulators.
template <ScaleTile tile, int threads, bool gathers = false>
class ScaleLoader {
  static constexpr int kCount = tile.count();
  static constexpr int kEach = ceil_div(kCount, threads);

 public:
  /// The tile starts at `mn`, and the first scales are number `k` along K. If it `gathers`, row i has the scales of row
  /// `rows[i]`, or zeros unless that is below `row_count`. A tile of one half may be that of the operand's second
  /// `half`.
  KUKRI_DEVICE ScaleLoader(const ScaleSource& source, int thread, int mn, int k, int batch,
                           [[maybe_unused]] const int32_t* rows, [[maybe_unused]] unsigned row_count, int half = 0)
      : source_(source), thread_(thread), left_(k < 0 ? 0 : source.depth - k) {
    constexpr int kPerHalf = greater(kCount / tile.halves, 1);
    KUKRI_UNROLL
    for (int n = 0; n < kEach; ++n) {
      const auto i = static_cast<unsigned>(lesser(thread + (n * threads), kCount - 1));
      unsigned line = lesser(mn + (i % kPerHalf * tile.granule), source.extent - 1U);
      if constexpr (gathers) {
        line = static_cast<unsigned>(rows[line]);
        if (line >= row_count) {
          absent_ |= 1U << n;
          line = 0;
        }
      }
      from_[n] = source.data + (batch * source.batch_stride) + (greater(k, 0) * source.k_stride) +
                 (((line + (((i / kPerHalf) + half) * source.extent)) >> source.shift) * source.stride);
    }
  }

  /// Starts to copy the next scales, and moves `advance` on along K.
  KUKRI_DEVICE void load(arch::SharedAddress to, int advance = 1) {
    KUKRI_UNROLL
    for (int n = 0; n < kEach; ++n) {
      const int i = thread_ + (n * threads);
      if (i < kCount) arch::cp_async<4>(to + (4 * i), from_[n], left_ > 0 && (absent_ >> n & 1) == 0 ? 4 : 0);
      from_[n] += advance * source_.k_stride;
    }
    left_ -= advance;
  }

 private:
  const ScaleSource& source_;
  const float* from_[greater(kEach, 1)];
  int thread_;
  int left_;
  unsigned absent_ = 0;  ///< A bit for each of `from_`.
};

}  // namespace kukri::tile::detail
