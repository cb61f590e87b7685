// Depthwise convolutions with channels first, where they lie. Neighbouring lanes have neighbouring pixels of a line,
// and a thread goes down several lines, so each element that it loads serves all the taps down the filter.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/conv/strip_params.hpp>
#include <kukri/epilogue/direct_store.hpp>

namespace kukri::conv::detail {

template <Spec spec, class Functor, Plane plane>
class PlaneKernel {
  static constexpr int kThreads = Plane::kThreads;
  static constexpr int kLines = ((plane.rows - 1) * plane.step) + plane.taps;

  using Element = ElementOf<spec.a.type>;
  using Store = epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor>;

 public:
  static constexpr arch::Launch kLaunch = plane.launch();

  static KUKRI_DEVICE void run(const PlaneParams& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    Store store(functor, params.d, bindings.data());
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    store.select(0);
    KUKRI_NO_UNROLL
    for (unsigned job = (arch::block_index() * kThreads) +
                        (sums_pixels(spec) ? arch::kWarpThreads * tile::warp_index() : arch::thread_index());
         job < params.threads; job += arch::block_count() * kThreads) {
      if constexpr (sums_pixels(spec)) {
        sum_pixels(params, static_cast<int>(job / arch::kWarpThreads));
      } else {
        sum_taps(params, static_cast<int>(job), store);
      }
    }
    store.close();
  }

 private:
  static KUKRI_DEVICE float read(const void* address, bool wanted = true) {
    using Bits = kukri::detail::Conditional<sizeof(Element) == 2, uint16_t, uint32_t>;
    const uint32_t bits = wanted ? arch::ld_global<Bits>(address) : 0;
    if constexpr (spec.a.type == DataType::bf16) return bit_cast<float>(bits << 16);
    return NumericConverter<float, Element>::convert(bit_cast<Element>(static_cast<Bits>(bits)));
  }

  /// Calls `visit(row, tap, pixels)` for the lines from `y` on, with the pixels that `count` taps along W meet from `x`
  /// on. What lies outside is zeros, and is multiplied like them.
  template <class Visit>
  static KUKRI_DEVICE void for_each_line(const PlaneParams& params, const Element* first, int x, int y, int count,
                                         Visit visit) {
    const Planes& images = params.images;
    const int step = plane.taps > 1 ? 1 : params.down.step;
    unsigned lines[plane.width];
    KUKRI_UNROLL
    for (int tap = 0; tap < plane.width; ++tap) {
      const bool inside =
          tap < count && static_cast<unsigned>(x + (tap * plane.spacing)) < static_cast<unsigned>(images.extent[0]);
      lines[tap] = inside ? images.extent[1] : 0;
    }
    first += x + (int64_t{y} * images.stride[1]);
    KUKRI_UNROLL
    for (int line = 0; line < kLines; ++line, y += step, first += step * images.stride[1]) {
      float pixels[plane.width];
      KUKRI_UNROLL
      for (int tap = 0; tap < plane.width; ++tap)
        pixels[tap] = read(first + (tap * plane.spacing), static_cast<unsigned>(y) < lines[tap]);
      KUKRI_UNROLL
      for (int tap = 0; tap < plane.taps; ++tap) {
        if (const int row = row_of_line(line, tap, plane.step, plane.rows); row >= 0) visit(row, tap, pixels);
      }
    }
  }

  static KUKRI_DEVICE void sum_taps(const PlaneParams& params, int job, Store& store) {
    const Im2colAxis& across = params.across;
    const Im2colAxis& down = params.down;
    const int x = take(job, across.bases);
    const int phase_x = take(job, across.phases);
    const int y = plane.rows * take(job, params.bands);
    const int phase_y = take(job, down.phases);
    const int channel = take(job, params.channels);
    const unsigned first_x = across.result(phase_x, x);
    const unsigned first_y = down.result(phase_y, y);
    if (first_x >= static_cast<unsigned>(across.size)) return;
    const auto* const images = params.images.at<const Element>(job, channel);
    const auto* const filter = params.other.at<const Element>(channel, 0);

    const OrderedTaps taps(down, phase_y);
    float sums[plane.rows][1] = {};
    KUKRI_NO_UNROLL
    for (int done = 0; done < taps.count; done += plane.taps) {
      const int tap_y = taps.first + (done * taps.step);
      KUKRI_NO_UNROLL
      for (int left = across.taps_in(phase_x), tap_x = phase_x; left > 0;
           left -= plane.width, tap_x += plane.width * across.tap_step.value()) {
        float weights[plane.taps][plane.width];
        const Planes& w = params.other;
        const Element* const first = filter + (tap_y * w.stride[1]) + tap_x;
        KUKRI_UNROLL
        for (int i = 0; i < plane.taps; ++i) {
          const Element* weight = first + (i * taps.step * w.stride[1]);
          KUKRI_UNROLL
          for (int j = 0; j < plane.width; ++j, weight += plane.tap_step)
            weights[i][j] = read(weight, j < left && (!plane.ragged || i < taps.count - done));
        }
        for_each_line(params, images, across.lower + (x * across.step) + across.offset(tap_x),
                      down.lower + (y * down.step) + down.offset(tap_y), left,
                      [&](int row, int tap, const float* pixels) {
                        if (plane.ragged && tap >= taps.count - done) return;
                        KUKRI_UNROLL
                        for (int j = 0; j < plane.width; ++j)
                          sums[row][0] = fmaf(pixels[j], weights[tap][j], sums[row][0]);
                      });
      }
    }

    const Planes& result = params.result;
    int64_t offset = (job * result.count_stride) + (channel * result.channel_stride) +
                     (int64_t{first_x} * result.stride[0]) + (int64_t{first_y} * result.stride[1]);
    KUKRI_UNROLL
    for (int row = 0; row < plane.rows; ++row, offset += down.phases.value() * result.stride[1]) {
      const unsigned line = first_y + (row * down.phases.value());
      if (line >= static_cast<unsigned>(down.size)) break;
      store.store_run({static_cast<int>((((job * down.size) + line) * across.size) + first_x), channel}, sums[row],
                      offset);
    }
  }

  /// A warp has all the taps of one channel, for a slice of its columns.
  static KUKRI_DEVICE void sum_pixels(const PlaneParams& params, int slice) {
    const Im2colAxis& across = params.across;
    const Im2colAxis& down = params.down;
    const int channel = take(slice, params.channels);
    const int first = slice * params.slice_columns;
    float sums[plane.taps][plane.width] = {};
    float sum_of_dy = 0;
    KUKRI_NO_UNROLL
    for (int column = tile::lane_index(); column < lesser(params.slice_columns, params.columns - first);
         column += arch::kWarpThreads) {
      int image = first + column;
      const int x = take(image, across.bases);
      const int y = plane.rows * take(image, params.bands);
      float gradients[plane.rows];
      const Planes& dy = params.other;
      const Element* const first_gradient =
          dy.at<const Element>(image, channel) + (int64_t{x} * dy.stride[0]) + (int64_t{y} * dy.stride[1]);
      // A gradient of 0 would not hide a NaN in the lines beyond.
      const auto is_real = [&](int row) { return !plane.ragged || y + row < down.size; };
      KUKRI_UNROLL
      for (int row = 0; row < plane.rows; ++row)
        gradients[row] = read(first_gradient + (row * dy.stride[1]), is_real(row));
      for_each_line(params, params.images.at<const Element>(image, channel), across.lower + (x * across.step),
                    down.lower + (y * down.step), plane.width, [&](int row, int tap, const float* pixels) {
                      if (!is_real(row)) return;
                      KUKRI_UNROLL
                      for (int j = 0; j < plane.width; ++j)
                        sums[tap][j] = fmaf(pixels[j], gradients[row], sums[tap][j]);
                    });
      KUKRI_UNROLL
      for (int row = 0; row < plane.rows && spec.sums_b; ++row) sum_of_dy += gradients[row];
    }
    if constexpr (spec.sums_b) {
      sum_of_dy = tile::detail::sum_lanes(sum_of_dy);
      if (tile::lane_index() == 0) arch::st_global(params.slices.sum_of_dy(slice, channel), sum_of_dy);
    }
    KUKRI_UNROLL
    for (int tap = 0; tap < plane.taps * plane.width; ++tap) {
      const float sum = tile::detail::sum_lanes(sums[tap / plane.width][tap % plane.width]);
      if (tile::lane_index() == 0) arch::st_global(params.slices.at(slice, tap, channel), sum);
    }
  }
};

}  // namespace kukri::conv::detail
