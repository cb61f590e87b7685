// The matrix that a convolution multiplies, which is never in memory: a row for each pixel of the result, and a column
// for each channel of each tap. Its element is that channel of the pixel `base + offset` of the images, where the row
// gives the base and the tap the offset.
//
// A data gradient with a stride has phases. Along an axis, every stride-th pixel of dx meets the same few taps, so each
// phase is a convolution of stride 1 with those alone. The phases' rows come one after another.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/integers.hpp>

namespace kukri::conv::detail {

struct Im2colAxis {
  int extent = 1;   ///< Of the images.
  Divisor bases{};  ///< They are `lower`, `lower + step` and so on.
  int lower = 0;
  int step = 1;
  Divisor taps{};
  int first = 0;  ///< See offset().
  int slope = 0;
  int offset_step = 0;  ///< From one tap of a phase to the next.
  Divisor phases{};
  Divisor tap_step{};  ///< Phase j has the taps j, j + tap_step and so on, or none if j is not below that.
  int size = 1;        ///< Of the result.
  int start = 0;       ///< Its first pixel in phase 0,
  int turn = 0;        ///< and how much further on that of the next phase is, both modulo the phases.

  /// It is never negative for a tap that exists.
  [[nodiscard]] KUKRI_HOST_DEVICE int offset(int tap) const {
    return phases.quotient(static_cast<int>(first + (static_cast<unsigned>(tap) * slope)));
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int taps_in(int phase) const {
    return phase < lesser(tap_step.value(), taps.value()) ? tap_step.quotient(taps.value() - 1 - phase) + 1 : 0;
  }
  /// The pixel of the result that a phase's base number `i` gives. It may lie past the end.
  [[nodiscard]] KUKRI_HOST_DEVICE unsigned result(int phase, int i) const {
    return (static_cast<unsigned>(i) * phases.value()) +
           phases.remainder(start + (tap_step.remainder(phase) * turn) + tap_step.quotient(phase));
  }
};

/// A phase's taps along an axis, in the order of the pixels that they meet. In a data gradient that is backwards.
struct OrderedTaps {
  int count;
  int step;
  int first;

  KUKRI_HOST_DEVICE OrderedTaps(const Im2colAxis& axis, int phase)
      : count(axis.taps_in(phase)),
        step(axis.offset_step < 0 ? -axis.tap_step.value() : axis.tap_step.value()),
        first(phase - (step < 0 ? (count - 1) * step : 0)) {}
};

/// Removes a number's lowest digit.
KUKRI_HOST_DEVICE int take(int& number, const Divisor& radix) {
  const int digit = radix.remainder(number);
  number = radix.quotient(number);
  return digit;
}

/// A number for each axis, and what is left over.
struct Digits {
  int of[3];
  int rest;
};

/// A column, or the first of several within one tap.
struct Column {
  int tap[3];
  int offset[3];  ///< The tap's.
  int channel;    ///< Within the group.
};

/// The axes are W, H and D. Those that the images lack have one pixel and one tap, and a function that is told the
/// `rank` of the images spends no time on them.
struct Im2col {
  Im2colAxis axes[3];
  int dimensions = 1;
  int images = 0;
  int pixels = 0;         ///< Bases in all images.
  Divisor phase_rows{};   ///< Those, and then rows that only fill up a tile.
  int channels = 0;       ///< In a group,
  Divisor tap_columns{};  ///< and with the columns of zeros that fill up a step.
  int group_pitch = 0;    ///< From one group's first channel to the next one's.

  template <Divisor Im2colAxis::* radix, int rank = 3>
  [[nodiscard]] KUKRI_HOST_DEVICE Digits digits(int number) const {
    Digits digits{};
    KUKRI_UNROLL
    for (int i = 0; i < rank; ++i) {
      digits.of[i] = (axes[i].*radix).remainder(number);
      number = (axes[i].*radix).quotient(number);
    }
    digits.rest = number;
    return digits;
  }

  [[nodiscard]] KUKRI_HOST_DEVICE bool has_phases() const {
    return axes[0].phases.value() > 1 || axes[1].phases.value() > 1 || axes[2].phases.value() > 1;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE Digits phase_of(int row) const {
    return digits<&Im2colAxis::phases>(phase_rows.quotient(row));
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int taps_in(const Digits& phase) const {
    return axes[0].taps_in(phase.of[0]) * axes[1].taps_in(phase.of[1]) * axes[2].taps_in(phase.of[2]);
  }

  /// Its rest is the image. Past the last pixel, that is one that does not exist.
  template <int rank = 3>
  [[nodiscard]] KUKRI_HOST_DEVICE Digits base_of(unsigned pixel) const {
    Digits base = digits<&Im2colAxis::bases, rank>(static_cast<int>(lesser<unsigned>(pixel, pixels)));
    KUKRI_UNROLL
    for (int i = 0; i < rank; ++i) base.of[i] = axes[i].lower + (base.of[i] * axes[i].step);
    return base;
  }

  /// The row of the result that one of the phases' rows is, or -1.
  [[nodiscard]] KUKRI_HOST_DEVICE int result_row(int row) const {
    const Digits phase = phase_of(row);
    const Digits base = digits<&Im2colAxis::bases>(phase_rows.remainder(row));
    if (base.rest >= images) return -1;
    int found = base.rest;
    KUKRI_UNROLL
    for (int i = 2; i >= 0; --i) {
      const unsigned pixel = axes[i].result(phase.of[i], base.of[i]);
      if (pixel >= static_cast<unsigned>(axes[i].size)) return -1;
      found = (found * axes[i].size) + static_cast<int>(pixel);
    }
    return found;
  }

  /// With phases, `index` is 0. Past the last tap, it is one that has() denies.
  template <int rank = 3>
  [[nodiscard]] KUKRI_HOST_DEVICE Column column_at(int index, const Digits& phase = {}) const {
    const Digits tap = digits<&Im2colAxis::taps, rank>(tap_columns.quotient(index));
    Column column{.tap = {}, .offset = {}, .channel = tap_columns.remainder(index)};
    KUKRI_UNROLL
    for (int i = 0; i < rank; ++i) {
      column.tap[i] = tap.of[i] + phase.of[i];
      column.offset[i] = axes[i].offset(column.tap[i]);
    }
    if (rank == 3 && tap.rest > 0) column.tap[2] = axes[2].taps.value();
    return column;
  }
  /// Moves on by a number of columns that divides `tap_columns`, through the taps of one phase.
  template <int rank = 3>
  KUKRI_HOST_DEVICE void advance(Column& column, int count) const {
    column.channel += count;
    if (column.channel < tap_columns.value()) return;
    column.channel = 0;
    KUKRI_UNROLL
    for (int i = 0; i < rank; ++i) {
      column.tap[i] += axes[i].tap_step.value();
      column.offset[i] = static_cast<int>(static_cast<unsigned>(column.offset[i]) + axes[i].offset_step);
      if (i == rank - 1 || column.tap[i] < axes[i].taps.value()) return;
      column.tap[i] = axes[i].tap_step.remainder(column.tap[i]);
      column.offset[i] = axes[i].offset(column.tap[i]);
    }
  }
  /// Whether it lies before the end of the last tap. Only a rank of 3 keeps track of that.
  [[nodiscard]] KUKRI_HOST_DEVICE bool has(const Column& column) const { return column.tap[2] < axes[2].taps.value(); }
  /// Which of the filter's taps it is.
  [[nodiscard]] KUKRI_HOST_DEVICE int tap_of(const Column& column) const {
    return (((column.tap[2] * axes[1].taps.value()) + column.tap[1]) * axes[0].taps.value()) + column.tap[0];
  }

  [[nodiscard]] KUKRI_HOST_DEVICE arch::Im2colPosition position(const Digits& base, const Column& column,
                                                                int group) const {
    return {(group * group_pitch) + column.channel,
            {base.of[0], base.of[1], base.of[2]},
            base.rest,
            {column.offset[0], column.offset[1], column.offset[2]}};
  }
};

/// The images, for kernels that work out their own addresses. Channels are adjacent, and strides are in elements.
struct Images {
  const void* data = nullptr;
  int64_t stride[3] = {};
  int64_t image_stride = 0;

  /// Sets `offset` to that of the element, and tells whether there is one.
  KUKRI_HOST_DEVICE bool find(const Im2col& im2col, const arch::Im2colPosition& at, int64_t& offset) const {
    bool inside = at.image < im2col.images;
    offset = (at.image * image_stride) + at.channel;
    KUKRI_UNROLL
    for (int i = 0; i < 3; ++i) {
      const unsigned pixel = static_cast<unsigned>(at.pixel[i]) + at.offset[i];
      inside = inside && pixel < static_cast<unsigned>(im2col.axes[i].extent);
      offset += (inside ? pixel : 0) * stride[i];
    }
    return inside;
  }
};

}  // namespace kukri::conv::detail
