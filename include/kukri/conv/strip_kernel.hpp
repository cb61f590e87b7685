// Depthwise convolutions and narrow groups on the CUDA cores. A thread holds a window of a line of the images in its
// registers, and slides a line of taps over it, so each element that it loads serves several products.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/conv/strip_params.hpp>
#include <kukri/epilogue/direct_store.hpp>

namespace kukri::conv::detail {

template <Spec spec, class Functor, Strip strip>
class StripKernel {
  static constexpr int kThreads = DirectParams::kLaunch.threads;
  static constexpr int kWindow = strip.window();
  static_assert(kWindow < 32);

  using Element = ElementOf<spec.a.type>;
  using Packed = Fragment<uint32_t, kStripRun * sizeof(Element) / 4, kStripRun * sizeof(Element)>;
  using Run = Array<float, kStripRun>;
  using Store = epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor>;

 public:
  static constexpr arch::Launch kLaunch = DirectParams::kLaunch;

  static KUKRI_DEVICE void run(const StripParams& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    Store store(functor, params.d, bindings.data());
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    store.select(0);
    KUKRI_NO_UNROLL
    for (int64_t job = (int64_t{arch::block_index()} * kThreads) + arch::thread_index(); job < params.threads;
         job += int64_t{arch::block_count()} * kThreads) {
      const Place place = split_job(job, params.per_outer);
      if constexpr (sums_pixels(spec)) {
        sum_pixels(params, place.row, place.col);
      } else {
        sum_taps(params, place.row, place.col, store);
      }
    }
    store.close();
  }

 private:
  static KUKRI_DEVICE int first_base(const StripParams& params, int number) {
    if constexpr (strip.pixels == 1) return number;
    const int within = take(number, params.spacing);
    return (number * strip.pixels * params.spacing.value()) + within;
  }

  /// The first of the images' channels that the run from column `col` on meets.
  static KUKRI_DEVICE int first_channel(const StripParams& params, int col) {
    return strip.mix == kStripRun ? params.group_cols.quotient(col) * params.im2col.channels : col;
  }

  /// Taken a word at a time, bf16 needs one instruction for each element.
  static KUKRI_DEVICE Run widen(const Packed& packed) {
    if constexpr (spec.a.type == DataType::bf16) {
      Run run;
      KUKRI_UNROLL
      for (int i = 0; i < kStripRun; ++i)
        run[i] = bit_cast<float>(i % 2 == 0 ? packed[i / 2] << 16 : packed[i / 2] & 0xffff0000U);
      return run;
    } else {
      return NumericArrayConverter<float, Element, kStripRun>::convert(bit_cast<Array<Element, kStripRun>>(packed));
    }
  }

  static KUKRI_DEVICE Packed read(const Element* first, bool wanted) {
    return wanted ? arch::ld_global<Packed>(first) : Packed{};
  }

  /// The images' pixels that a strip meets with some taps of one line of the filter.
  class Window {
   public:
    /// `base` has the strip's first base along each axis, and the image. `tap` is the one whose pixel comes first.
    KUKRI_DEVICE Window(const StripParams& params, const Digits& base, const Digits& tap, int channel)
        : params_(params) {
      const Im2colAxis(&axes)[3] = params.im2col.axes;
      int pixel[3];
      int64_t offset = (base.rest * params.images.image_stride) + channel;
      KUKRI_UNROLL
      for (int i = 0; i < 3; ++i) {
        pixel[i] = axes[i].lower + (base.of[i] * axes[i].step) + axes[i].offset(tap.of[i]);
        offset += pixel[i] * params.images.stride[i];
      }
      first_ = static_cast<const Element*>(params.images.data) + offset;
      line_ = pixel[1];
      // The pixels from `from` to before `to` are no padding.
      const int from = pixel[0] < 0 ? params.spacing.quotient(-pixel[0] - 1) + 1 : 0;
      const int to = pixel[0] < axes[0].extent ? params.spacing.quotient(axes[0].extent - 1 - pixel[0]) + 1 : 0;
      const bool in_layer = static_cast<unsigned>(pixel[2]) < static_cast<unsigned>(axes[2].extent);
      inside_ = in_layer ? (1U << lesser(to, kWindow)) - (1U << lesser(from, kWindow)) : 0;
    }

    KUKRI_DEVICE void move_down(int lines) {
      line_ += lines;
      first_ += lines * params_.images.stride[1];
    }

    /// The padding is zeros, and is multiplied like them.
    KUKRI_DEVICE void load(Run (&pixels)[kWindow], int channel = 0) const {
      const uint32_t inside = line_ < static_cast<unsigned>(params_.im2col.axes[1].extent) ? inside_ : 0;
      const int64_t pitch = params_.spacing.value() * params_.images.stride[0];
      KUKRI_UNROLL
      for (int i = 0; i < kWindow; ++i)
        pixels[i] = widen(read(first_ + channel + (i * pitch), ((inside >> i) & 1) != 0));
    }

   private:
    const StripParams& params_;
    const Element* first_;
    unsigned line_;
    uint32_t inside_;  ///< A bit for each pixel.
  };

  /// The element of a run of the images that is channel `m` of the group of column `i`.
  static KUKRI_DEVICE float in_group(const Run& pixel, int i, int m) { return pixel[(i / strip.mix * strip.mix) + m]; }

  /// `weights` has the first tap's. The next tap's are `pitch` further on, and there are `count` taps.
  static KUKRI_DEVICE void slide(float (&sums)[strip.pixels][kStripRun], const Run (&pixels)[kWindow],
                                 const Element* weights, int64_t pitch, int64_t channel_pitch, int count) {
    const auto is_real = [&](int tap) { return !strip.ragged || tap < count; };
    KUKRI_UNROLL
    for (int n = 0; n < strip.taps * strip.mix; ++n) {
      const int tap = n / strip.mix;
      const int m = n % strip.mix;
      const Run factors = widen(read(weights + (m * channel_pitch) + (tap * pitch), is_real(tap)));
      KUKRI_UNROLL
      for (int j = 0; j < strip.pixels; ++j) {
        KUKRI_UNROLL
        for (int i = 0; i < kStripRun; ++i) {
          if (is_real(tap)) sums[j][i] = fmaf(in_group(pixels[(j * strip.step) + tap], i, m), factors[i], sums[j][i]);
        }
      }
    }
  }

  static KUKRI_DEVICE void sum_taps(const StripParams& params, int image, int job, Store& store) {
    const Im2col& im2col = params.im2col;
    const auto& [across, down, deep] = im2col.axes;
    const int lane = take(job, params.lanes);
    Digits base{{0, take(job, down.bases), 0}, image};
    const Digits phase = strip.phased ? im2col.digits<&Im2colAxis::phases>(job) : Digits{{}, job};
    job = phase.rest;
    base.of[0] = first_base(params, take(job, params.strips));
    const int col = kStripRun * ((take(job, params.lane_groups) * params.lanes.value()) + lane);
    base.of[2] = job;
    unsigned place[3];  // Of the strip's first pixel in the result.
    int counts[3];      // Of the phase's taps.
    KUKRI_UNROLL
    for (int i = 0; i < 3; ++i) {
      const Im2colAxis& axis = im2col.axes[i];
      place[i] = strip.phased ? axis.result(phase.of[i], base.of[i]) : base.of[i];
      counts[i] = strip.phased ? axis.taps_in(phase.of[i]) : axis.taps.value();
      if (place[i] >= static_cast<unsigned>(axis.size)) return;
    }

    // Taps are taken in the order of their pixels, which in a data gradient is backwards.
    const int tap_step = across.offset_step < 0 ? -across.tap_step.value() : across.tap_step.value();
    const int first_tap = phase.of[0] - (tap_step < 0 ? (counts[0] - 1) * tap_step : 0);
    const int tap_pitch = im2col.channels * static_cast<int>(params.b.row_stride);
    float sums[strip.pixels][kStripRun] = {};
    KUKRI_NO_UNROLL
    for (int layer = 0; layer < counts[2]; ++layer) {
      KUKRI_NO_UNROLL
      for (int done = 0; done < counts[0] && counts[1] > 0; done += strip.taps) {
        const Digits tap{{first_tap + (done * tap_step), phase.of[1], phase.of[2] + (layer * deep.tap_step.value())},
                         0};
        Window window(params, base, tap, first_channel(params, col));
        const Element* weights =
            static_cast<const Element*>(params.b.data) + (int64_t{number_of(im2col, tap)} * tap_pitch) + col;
        KUKRI_NO_UNROLL
        for (int lines = counts[1]; lines > 0; --lines) {
          KUKRI_NO_UNROLL
          for (int channel = 0; channel < (strip.mix == kStripRun ? im2col.channels : 1); channel += kStripRun) {
            Run pixels[kWindow];
            window.load(pixels, channel);
            slide(sums, pixels, weights + (channel * params.b.row_stride), int64_t{tap_step} * tap_pitch,
                  params.b.row_stride, counts[0] - done);
          }
          window.move_down(down.offset_step);
          weights += int64_t{down.tap_step.value()} * across.taps.value() * tap_pitch;
        }
      }
    }

    const unsigned first_row = ((((image * deep.size) + place[2]) * down.size) + place[1]) * across.size;
    KUKRI_UNROLL
    for (int j = 0; j < strip.pixels; ++j) {
      const unsigned w = place[0] + (j * params.spacing.value() * across.phases.value());
      if (w >= static_cast<unsigned>(across.size)) break;
      store_run(store, {static_cast<int>(first_row + w), col}, sums[j]);
    }
  }

  /// Among the filter's taps.
  static KUKRI_DEVICE int number_of(const Im2col& im2col, const Digits& tap) {
    return im2col.tap_of({{tap.of[0], tap.of[1], tap.of[2]}, {}, 0});
  }

  static KUKRI_DEVICE void store_run(Store& store, MatrixCoord first, const float (&sums)[kStripRun]) {
    if constexpr (strip.aligned) {
      store.store_run(first, sums);
    } else {
      KUKRI_UNROLL
      for (int i = 0; i < kStripRun; ++i) store.store(first + MatrixCoord(0, i), sums[i]);
    }
  }

  /// It goes down the images, so a line that one thread has read is in L1 for the thread that has the taps above.
  static KUKRI_DEVICE void sum_pixels(const StripParams& params, int slice, int job) {
    const Im2col& im2col = params.im2col;
    const auto& [across, down, deep] = im2col.axes;
    const int lane = take(job, params.lanes);
    const int channel = kStripRun * take(job, params.quads);
    const Digits tap{{strip.taps * take(job, params.tap_chunks), take(job, down.taps), take(job, deep.taps)}, 0};
    const int col = kStripRun * ((job * params.lanes.value()) + lane);

    Fragment<float, kStripRun> sums[strip.taps][strip.mix] = {};
    Fragment<float, kStripRun> sums_of_dy{};
    int next = slice * params.slice_pixels;
    KUKRI_NO_UNROLL
    for (const int end = next + lesser(params.all_strips - next, params.slice_pixels); next < end;) {
      Digits base{{}, next};
      base.of[1] = take(base.rest, down.bases);
      base.of[0] = first_base(params, take(base.rest, params.strips));
      base.of[2] = take(base.rest, deep.bases);
      const int lines = lesser(down.size - base.of[1], end - next);
      next += lines;
      if (base.of[0] >= across.size) continue;
      const int count = params.spacing.quotient(across.size - 1 - base.of[0]) + 1;
      const int row = (((((base.rest * deep.size) + base.of[2]) * down.size) + base.of[1]) * across.size) + base.of[0];
      const Element* gradients = static_cast<const Element*>(params.b.data) + (row * params.b.row_stride) + col;
      Window window(params, base, tap, first_channel(params, col) + channel);
      KUKRI_NO_UNROLL
      for (int left = lines; left > 0; --left, gradients += across.size * params.b.row_stride) {
        correlate(sums, sums_of_dy, window, gradients, params.spacing.value() * params.b.row_stride, count);
        window.move_down(down.step);
      }
    }

    if (spec.sums_b && channel == 0 && number_of(im2col, tap) == 0)
      arch::st_global_vector(params.slices.sum_of_dy(slice, col), sums_of_dy);
    KUKRI_UNROLL
    for (int n = 0; n < strip.taps * strip.mix; ++n) {
      if (n / strip.mix >= across.taps.value() - tap.of[0]) break;
      const int row = ((number_of(im2col, tap) + (n / strip.mix)) * im2col.channels) + channel + (n % strip.mix);
      arch::st_global_vector(params.slices.at(slice, row, col), sums[n / strip.mix][n % strip.mix]);
    }
  }

  /// For a strip of which `count` pixels exist, whose gradients are `pitch` apart.
  static KUKRI_DEVICE void correlate(Fragment<float, kStripRun> (&sums)[strip.taps][strip.mix],
                                     Fragment<float, kStripRun>& sums_of_dy, const Window& window,
                                     const Element* gradients, int64_t pitch, int count) {
    const auto is_real = [&](int j) { return !strip.ragged || j < count; };
    Packed packed[strip.pixels];
    KUKRI_UNROLL
    for (int j = 0; j < strip.pixels; ++j) packed[j] = read(gradients + (j * pitch), is_real(j));
    Run pixels[kWindow];
    window.load(pixels);
    KUKRI_UNROLL
    for (int j = 0; j < strip.pixels; ++j) {
      const Run gradient = widen(packed[j]);
      KUKRI_UNROLL
      for (int i = 0; i < kStripRun && spec.sums_b; ++i) sums_of_dy[i] += gradient[i];
      KUKRI_UNROLL
      for (int n = 0; n < strip.taps * strip.mix * kStripRun; ++n) {
        const int i = n % kStripRun;
        const int m = n / kStripRun % strip.mix;
        float& sum = sums[n / kStripRun / strip.mix][m][i];
        // A factor of 0 would not hide a NaN in the pixels beyond.
        if (is_real(j))
          sum = fmaf(in_group(pixels[(j * strip.step) + (n / kStripRun / strip.mix)], i, m), gradient[i], sum);
      }
    }
  }
};

}  // namespace kukri::conv::detail
