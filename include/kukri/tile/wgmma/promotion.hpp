// The ways in which a SynchronousMma adds a batch's product to the totals, under Accumulation::promoted.
//
// Each has `read`, which loads the batch's factors while the tensor cores work, and `add`.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/numeric/bf16_split.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile::detail {

template <MainLoopConfig config>
struct PlainPromotion {
  struct Scales {};

  KUKRI_DEVICE explicit PlainPromotion(int /*warp_row*/) {}

  static KUKRI_DEVICE Scales read(arch::SharedAddress /*scales*/, int /*row*/, int /*col*/) { return {}; }

  template <class Part>
  static KUKRI_DEVICE void add(float* totals, const Part& part, Scales /*scales*/, int /*col*/) {
    constexpr bool kSplits = config.splits();
    KUKRI_UNROLL
    for (int i = 0; i < Part::kElements; ++i) {
      totals[i] = kSplits ? fmaf(kukri::detail::kSplitProductScale, part[i], totals[i]) : totals[i] + part[i];
    }
  }
};

/// With block scales.
template <MainLoopConfig config>
class ScaledPromotion {
  static constexpr int kGranule = config.scale_b.granule;
  static constexpr int kCount = config.part_cols() / 2;

 public:
  struct Scales {
    float of_row[2];
    float of_column[config.column_scales() + 1];
  };

  KUKRI_DEVICE explicit ScaledPromotion(int warp_row) {
    if constexpr (config.scale_a.extent > 0) {
      // The shuffle keeps the compiler from working this out again between two wgmmas, which delays the second.
      const int lane = lane_index();
      first_offset_ = arch::shfl_sync(4 * (warp_row + layout::accumulator_coord(lane, 0).row()), lane);
    }
  }

  /// From one batch's `scales`, for the part at `row` of the warpgroup's rows and `col`.
  [[nodiscard]] KUKRI_DEVICE Scales read(arch::SharedAddress scales, int row, int col) const {
    const MatrixCoord mine = layout::accumulator_coord(lane_index(), 0);
    Scales read{{1, 1}, {1}};
    KUKRI_UNROLL
    for (int i = 0; i < (config.scale_a.extent > 0 ? 2 : 0); ++i) {
      read.of_row[i] = arch::ld_shared<float>(scales + first_offset_ + (4 * (row + (8 * i))));
    }
    constexpr int kOffsetOfB = config.scale_a.bytes();
    KUKRI_UNROLL
    for (int i = 0; i < (config.scale_b.extent > 0 ? scale_of(col, kCount - 1) + 1 : 0); ++i) {
      const int index = kGranule == 1 ? col + mine.column() + (8 * (i / 2)) + (i % 2) : (col / kGranule) + i;
      read.of_column[i] = arch::ld_shared<float>(scales + kOffsetOfB + (4 * index));
    }
    return read;
  }

  template <class Part>
  static KUKRI_DEVICE void add(float* totals, const Part& part, const Scales& scales, int col) {
    KUKRI_UNROLL
    for (int i = 0; i < kCount; ++i) {
      totals[i] = fmaf(scales.of_row[i / 2 % 2] * scales.of_column[scale_of(col, i)], part[i], totals[i]);
    }
  }

 private:
  /// Which of Scales::of_column goes with accumulator i of the part that starts at `col`.
  static KUKRI_DEVICE constexpr int scale_of(int col, int i) {
    if (config.scale_b.extent == 0) return 0;
    return kGranule == 1 ? (2 * (i / 4)) + (i % 2) : ((col + (8 * (i / 4))) / kGranule) - (col / kGranule);
  }

  int first_offset_ = 0;  ///< Of the scale of the lane's first row.
};

template <MainLoopConfig config>
using PromotionFor =
    kukri::detail::Conditional<(config.scale_bytes() > 0), ScaledPromotion<config>, PlainPromotion<config>>;

}  // namespace kukri::tile::detail
