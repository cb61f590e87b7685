// What the kernel for depthwise convolutions and narrow groups is compiled for, and what a launch tells it.
#pragma once

#include <kukri/conv/params.hpp>

namespace kukri::conv::detail {

/// A thread has a run of this many neighbouring channels.
inline constexpr int kStripRun = 4;

/// A strip is some pixels of the result along W. They lie as far apart as the taps do, so that they share most of the
/// images' pixels.
struct Strip {
  int pixels = 8;
  int taps = 3;         ///< Along W, that are taken at a time.
  int step = 1;         ///< Im2colAxis::step, if there are several pixels.
  int mix = 1;          ///< How many of a run's channels reach each result: 1, 2, or all 4.
  bool aligned = true;  ///< Runs of the result are.
  bool phased = false;  ///< It is a data gradient with a stride.
  bool ragged = false;  ///< At times it has fewer taps, or in a weight gradient fewer pixels.

  bool operator==(const Strip&) const = default;

  /// The images' pixels that it meets.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int window() const { return ((pixels - 1) * step) + taps; }
};
KUKRI_FIELDS(Strip, pixels, taps, step, mix, aligned, phased, ragged);

/// `rows` is not used but for a weight gradient, whose `slice_pixels` counts strips.
struct StripParams : DirectParams {
  /// Neighbouring threads have neighbouring runs, this many, and then neighbouring lines, which meet in L1.
  Divisor lanes;
  Divisor lane_groups;
  Divisor spacing;     ///< Of a strip's bases, and of its window's pixels.
  Divisor strips;      ///< In a line.
  Divisor per_outer;   ///< Jobs for each image, or for each slice.
  Divisor tap_chunks;  ///< A weight gradient's thread has Strip::taps taps of one line,
  Divisor quads;       ///< and one run of its group's channels.
  int all_strips = 0;
  int64_t threads = 0;
};

}  // namespace kukri::conv::detail
