// Fetches block scales with cp.async, which takes any strides and alignment.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/block_scales.hpp>

namespace kukri::tile::detail {

/// `threads` threads fetch the scales of one tile of an operand, one kScaleDepth of K after another. Those outside K
/// are zeros, and those outside M or N repeat the last. It works out its addresses once, because each instruction
/// here holds up a warp that promotes sums.
template <ScaleTile tile, int threads>
class ScaleLoader {
  static constexpr int kCount = tile.count();
  static constexpr int kEach = ceil_div(kCount, threads);

 public:
  /// The tile starts at `mn`, and the first scales are number `k` along K.
  KUKRI_DEVICE ScaleLoader(const ScaleSource& source, int thread, int mn, int k, int batch)
      : source_(source), thread_(thread), left_(k < 0 ? 0 : source.depth - k) {
    constexpr int kPerHalf = greater(kCount / tile.halves, 1);
    KUKRI_UNROLL
    for (int n = 0; n < kEach; ++n) {
      const auto i = static_cast<unsigned>(lesser(thread + (n * threads), kCount - 1));
      const unsigned line = lesser(mn + (i % kPerHalf * tile.granule), source.extent - 1U);
      from_[n] = source.data + (batch * source.batch_stride) + (greater(k, 0) * source.k_stride) +
                 (((line + (i / kPerHalf * source.extent)) >> source.shift) * source.stride);
    }
  }

  /// Starts to copy the next scales.
  KUKRI_DEVICE void load(arch::SharedAddress to) {
    KUKRI_UNROLL
    for (int n = 0; n < kEach; ++n) {
      const int i = thread_ + (n * threads);
      if (i < kCount) arch::cp_async<4>(to + (4 * i), from_[n], left_ > 0 ? 4 : 0);
      from_[n] += source_.k_stride;
    }
    --left_;
  }

 private:
  const ScaleSource& source_;
  const float* from_[greater(kEach, 1)];
  int thread_;
  int left_;
};

}  // namespace kukri::tile::detail
