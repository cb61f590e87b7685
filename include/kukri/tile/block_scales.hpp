// Factors for A and B that change along K. They travel through the ring with the steps that they belong to.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/integers.hpp>

namespace kukri::tile::detail {

/// The length of K that one scale covers, and the most that FP8 is summed in the tensor cores.
inline constexpr int kScaleDepth = 128;

/// One operand's scales in a stage: for each kScaleDepth of the step, a float for every `granule` rows of A or
/// columns of B.
struct ScaleTile {
  int extent = 0;  ///< As in OperandTile, or 0 if there are no scales.
  int granule = 1;
  int halves = 1;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int count() const { return extent / granule; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bytes() const { return round_up(4 * count(), 8); }
  /// Where the scale of element (mn, k) lies, if those for each kScaleDepth follow one another.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int offset(int mn, int k) const {
    return (k / kScaleDepth * bytes()) + (4 * (mn / granule));
  }
};

/// The scales in global memory. Strides count floats.
struct ScaleSource {
  const float* data = nullptr;
  int64_t stride = 0;  ///< Along M or N.
  int64_t k_stride = 0;
  int64_t batch_stride = 0;
  int shift = 0;   ///< Two to this power rows or columns share a scale.
  int extent = 0;  ///< Of one half of the operand, along M or N.
  int depth = 0;   ///< Scales along K.
};

}  // namespace kukri::tile::detail
