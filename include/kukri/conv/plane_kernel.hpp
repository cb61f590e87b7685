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

  /// `count` lines of a column from `y` on, `step` apart. What lies outside is zeros, and is multiplied like them.
  template <int count>
  static KUKRI_DEVICE void load(float (&pixels)[count], const Element* first, const Planes& tensor, int x, int y,
                                int step) {
    const unsigned lines = static_cast<unsigned>(x) < static_cast<unsigned>(tensor.extent[0]) ? tensor.extent[1] : 0;
    const auto* address =
        reinterpret_cast<const char*>(first + (int64_t{x} * tensor.stride[0]) + (int64_t{y} * tensor.stride[1]));
    const int64_t pitch = int64_t{step} * tensor.stride[1] * sizeof(Element);
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i, address += pitch)
      pixels[i] = read(address, static_cast<unsigned>(y + (i * step)) < lines);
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

    // Taps are taken in the order of their lines, which in a data gradient is backwards.
    const int count = down.taps_in(phase_y);
    const int tap_step = down.offset_step < 0 ? -down.tap_step.value() : down.tap_step.value();
    const int first_tap = phase_y - (tap_step < 0 ? (count - 1) * tap_step : 0);
    float sums[plane.rows][1] = {};
    KUKRI_NO_UNROLL
    for (int done = 0; done < count; done += plane.taps) {
      const int tap_y = first_tap + (done * tap_step);
      int pixel = across.lower + (x * across.step) + across.offset(phase_x);
      KUKRI_NO_UNROLL
      for (int left = across.taps_in(phase_x), tap_x = phase_x; left > 0;
           --left, tap_x += across.tap_step.value(), pixel += across.offset_step) {
        const Element* const weights = filter + (tap_x * params.other.stride[0]) + (tap_y * params.other.stride[1]);
        float pixels[kLines];
        load(pixels, images, params.images, pixel, down.lower + (y * down.step) + down.offset(tap_y),
             plane.taps > 1 ? 1 : down.step);
        KUKRI_UNROLL
        for (int tap = 0; tap < plane.taps; ++tap) {
          if (plane.ragged && tap >= count - done) break;
          const float weight = read(weights + (tap * tap_step * params.other.stride[1]));
          KUKRI_UNROLL
          for (int row = 0; row < plane.rows; ++row)
            sums[row][0] = fmaf(pixels[(row * plane.step) + tap], weight, sums[row][0]);
        }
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
    KUKRI_NO_UNROLL
    for (int column = tile::lane_index(); column < lesser(params.slice_columns, params.columns - first);
         column += arch::kWarpThreads) {
      int image = first + column;
      const int x = take(image, across.bases);
      const int y = plane.rows * take(image, params.bands);
      float gradients[plane.rows];
      load(gradients, params.other.at<const Element>(image, channel), params.other, x, y, 1);
      KUKRI_UNROLL
      for (int tap_x = 0; tap_x < plane.width; ++tap_x) {
        float pixels[kLines];
        load(pixels, params.images.at<const Element>(image, channel), params.images,
             across.lower + (x * across.step) + (tap_x * across.offset_step), down.lower + (y * down.step),
             plane.taps > 1 ? 1 : down.step);
        KUKRI_UNROLL
        for (int n = 0; n < plane.rows * plane.taps; ++n) {
          const int row = n / plane.taps;
          float& sum = sums[n % plane.taps][tap_x];
          // A gradient of 0 would not hide a NaN in the lines beyond.
          if (!plane.ragged || y + row < down.size)
            sum = fmaf(pixels[(row * plane.step) + (n % plane.taps)], gradients[row], sum);
        }
      }
    }
    KUKRI_UNROLL
    for (int tap = 0; tap < plane.taps * plane.width; ++tap) {
      const float sum = tile::detail::sum_lanes(sums[tap / plane.width][tap % plane.width]);
      if (tile::lane_index() == 0) arch::st_global(params.slices.at(slice, tap, channel), sum);
    }
  }
};

}  // namespace kukri::conv::detail
