// Convolution on the CUDA cores, for narrow groups that StripKernel does not take.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/conv/params.hpp>
#include <kukri/epilogue/direct_store.hpp>

namespace kukri::conv::detail {

/// Each thread has one element of D.
template <Spec spec, class Functor>
class DirectKernel {
  static constexpr int kThreads = DirectParams::kLaunch.threads;

  using Element = ElementOf<spec.a.type>;
  using Store = epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor>;

 public:
  static constexpr arch::Launch kLaunch = DirectParams::kLaunch;

  static KUKRI_DEVICE void run(const DirectParams& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    Store store(functor, params.d, bindings.data());
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    store.select(0);
    for (int64_t job = (int64_t{arch::block_index()} * kThreads) + arch::thread_index(); job < params.jobs();
         job += int64_t{arch::block_count()} * kThreads) {
      if constexpr (sums_pixels(spec)) {
        sum_pixels(params, split_job(job, params.runs));
      } else {
        sum_taps(params, split_job(job, params.runs), store);
      }
    }
    store.close();
  }

 private:
  static KUKRI_DEVICE float read(const void* data, int64_t offset) {
    return NumericConverter<float, Element>::convert(
        arch::ld_global<Element>(static_cast<const Element*>(data) + offset));
  }

  /// The padding is zeros, and is multiplied like them.
  static KUKRI_DEVICE void add_product(float& sum, const DirectParams& params, bool inside, int64_t in_images,
                                       int64_t in_b) {
    sum = fmaf(inside ? read(params.images.data, in_images) : 0, read(params.b.data, in_b), sum);
  }

  static KUKRI_DEVICE void sum_taps(const DirectParams& params, Place place, Store& store) {
    const Im2col& im2col = params.im2col;
    const bool has_phases = im2col.has_phases();
    const int row = has_phases ? im2col.result_row(place.row) : place.row;
    if (row < 0) return;
    const Digits phase = has_phases ? im2col.phase_of(place.row) : Digits{};
    const Digits base = im2col.base_of(im2col.phase_rows.remainder(place.row));
    const int channels = im2col.channels;
    const auto& [across, down, deep] = im2col.axes;
    const int group = params.group_cols.quotient(place.col);

    float sum = 0;
    Column column = im2col.column_at(0, phase);
    const int width = across.taps_in(phase.of[0]);
    // Along W only the addresses move. Each turn of this loop is a line of taps.
    for (int lines = down.taps_in(phase.of[1]) * deep.taps_in(phase.of[2]); width > 0 && lines > 0; --lines) {
      arch::Im2colPosition at = im2col.position(base, column, group);
      unsigned pixel = static_cast<unsigned>(at.pixel[0]) + at.offset[0];
      at.pixel[0] = at.offset[0] = 0;
      int64_t line = 0;
      const unsigned end = params.images.find(im2col, at, line) ? across.extent : 0;
      int64_t in_b = params.b.offset(int64_t{im2col.tap_of(column)} * channels, 0) + place.col;
      for (int tap = 0; tap < width; ++tap, pixel += across.offset_step) {
        for (int channel = 0; channel < channels; ++channel) {
          add_product(sum, params, pixel < end, line + ((pixel < end ? pixel : 0) * params.images.stride[0]) + channel,
                      in_b + (channel * params.b.row_stride));
        }
        in_b += int64_t{across.tap_step.value()} * channels * params.b.row_stride;
      }
      column.tap[0] += (width - 1) * across.tap_step.value();
      im2col.advance(column, im2col.channels);
    }
    store.store({row, place.col}, sum);
  }

  /// Here a Place's row counts through those of one slice after another.
  static KUKRI_DEVICE void sum_pixels(const DirectParams& params, Place place) {
    const Im2col& im2col = params.im2col;
    const int slice = place.row / params.rows;
    const int row = place.row % params.rows;
    const Column column = im2col.column_at(row);
    const int group = params.group_cols.quotient(place.col);
    const int first = slice * params.slice_pixels;
    const int count = lesser(im2col.pixels - first, params.slice_pixels);

    float sum = 0;
    float sum_of_dy = 0;
    for (int i = 0; i < count; ++i) {
      int64_t offset = 0;
      const bool inside = params.images.find(im2col, im2col.position(im2col.base_of(first + i), column, group), offset);
      const int64_t in_dy = params.b.offset(first + i, 0) + place.col;
      add_product(sum, params, inside, offset, in_dy);
      if (spec.sums_b && row == 0) sum_of_dy += read(params.b.data, in_dy);
    }
    *params.slices.at(slice, row, place.col) = sum;
    if (spec.sums_b && row == 0) *params.slices.sum_of_dy(slice, place.col) = sum_of_dy;
  }
};

}  // namespace kukri::conv::detail
