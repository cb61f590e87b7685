// What StripKernel and PlaneKernel are compiled for, and what a launch tells them.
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

/// `rows` is not used, and `slice_pixels` counts strips.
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

/// A thread of PlaneKernel has a column of `rows` pixels of the result. The other fields are as in Halo.
struct Plane {
  static constexpr int kThreads = 128;

  int rows = 1;
  int taps = 3;
  int step = 1;
  int width = 3;     ///< The taps along W that are taken at a time,
  int tap_step = 1;  ///< how far apart they are in the filter,
  int spacing = 1;   ///< and in the images.
  bool ragged = false;

  bool operator==(const Plane&) const = default;

  /// Its loads are small, so it takes many threads to keep memory busy.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    return {
        .threads = kThreads, .blocks_per_sm = taps * width > 25 ? 3 : (taps * width > 9 ? 4 : 6), .starts_early = true};
  }
};
KUKRI_FIELDS(Plane, rows, taps, step, width, tap_step, spacing, ragged);

/// A tensor, with its axes W and H.
struct Planes {
  const void* data = nullptr;
  int extent[2] = {};
  int stride[2] = {};
  int64_t channel_stride = 0;
  int64_t count_stride = 0;

  template <class T>
  [[nodiscard]] KUKRI_HOST_DEVICE T* at(int image, int channel) const {
    return static_cast<T*>(data) + (image * count_stride) + (channel * channel_stride);
  }
};

struct PlaneParams {
  epilogue::Output d;
  Im2colAxis across;
  Im2colAxis down;
  Planes images;
  Planes other;  ///< The filters, or dy.
  Planes result;
  Divisor channels;
  Divisor bands;
  int columns = 0;        ///< Of one channel and one phase,
  int slice_columns = 0;  ///< and of those in a slice.
  Slices slices;
  unsigned threads = 0;
  bool enable_pdl = true;
};

}  // namespace kukri::conv::detail
