// The weight gradient from a tile with its halo. See halo_params.hpp.
//
// An mma has 16 columns along K and a chunk of dy along N. Along M it has two chunks of x, which may belong to
// different taps: a step. A warp keeps the sums of one step and one team, for several taps down the filter, through all
// its tiles.
#pragma once

#include <kukri/conv/halo_pipeline.hpp>
#include <kukri/numeric/convert.hpp>

namespace kukri::conv::detail {

template <Halo halo>
class HaloGradientKernel {
  using Pipeline = HaloPipeline<halo>;
  using Sums = float[halo.taps][halo.chunks][4];
  using SumsOfDy = float[halo.chunks];  ///< A lane has one channel of each chunk, and a quarter of the pixels.

 public:
  static constexpr arch::Launch kLaunch = halo.launch();

  static KUKRI_DEVICE void run(const HaloParams& params) {
    int number = tile::warp_index();
    const ChannelPlace team = Pipeline::team_of(params, take(number, params.teams));
    const int step = take(number, params.steps);
    const int share = number;
    const int tasks = params.column_groups.value() * params.bands.value();
    Pipeline pipeline;
    Pipeline::template for_each_slab<true>(params, [&](const ChannelPlace& slab, int part) {
      const Half half(params, step, (tile::lane_index() >> 3) & 1);
      Sums sums = {};
      SumsOfDy sums_of_dy = {};
      const bool sums_dy = halo.sums_dy && step == 0 && slab.input == 0;
      pipeline.template for_each_tile<true>(
          params, slab, part, [] {},
          [&](const TilePlace& tile, arch::SharedAddress stage) {
            KUKRI_NO_UNROLL
            for (int task = share; task < tasks && share < params.shares; task += params.shares)
              multiply(sums, sums_of_dy, sums_dy, params, team, half, tile, stage, task);
          });
      if (share >= params.shares) return;
      const int slice = (part * params.shares) + share;
      store_sums(sums, params, slab, team, step, slice);
      if (sums_dy) store_sums_of_dy(sums_of_dy, params, slab, team, slice);
    });
  }

 private:
  /// One of a step's two chunks. If it does not exist, it stands for the other.
  struct Half {
    int input;
    int tap[2];  ///< Along W, and the first along H.
    bool exists;

    KUKRI_DEVICE Half(const HaloParams& params, int step, int which) {
      const int halves = params.across.taps.value() * params.slab_inputs.value();
      const int pairs = ceil_div(halves, 2);
      tap[1] = step / pairs * halo.taps;
      tap[0] = (2 * (step % pairs)) + which;
      exists = tap[0] < halves;
      tap[0] = lesser(tap[0], halves - 1);
      input = take(tap[0], params.slab_inputs);
    }
  };

  /// Columns and rows beyond the result are left out on both sides, since a gradient of 0 would not hide a NaN in x.
  static KUKRI_DEVICE void multiply(Sums& sums, SumsOfDy& sums_of_dy, bool sums_dy, const HaloParams& params,
                                    const ChannelPlace& team, const Half& half, const TilePlace& tile,
                                    arch::SharedAddress stage, int task) {
    const Im2colAxis& down = params.down;
    const Patch& x = params.input;
    const Patch& dy = params.gradient;
    const int lane = tile::lane_index();
    const int first_column = 16 * take(task, params.column_groups);
    const int first_row = halo.rows * task;
    const int rows = down.size - tile.y - first_row;
    if (rows <= 0) return;

    arch::SharedAddress a = Pipeline::zeros();
    int a_line = 0;
    int a_chunk = 0;
    if (const TileColumn column(params, first_column + (lane & 7) + (8 * (lane >> 4))); column.is_real(params, tile)) {
      a_line = x.line_bytes * (halo.taps > 1 ? 1 : down.step);
      a_chunk = params.slab_inputs.value() * kChunkBytes;
      a = stage + column.offset_in(x, params.across.step) +
          (((first_row * down.step) + down.offset(half.tap[1])) * x.line_bytes) +
          (params.across.offset(half.tap[0]) * x.pixel_bytes) + (team.bundle * a_chunk) + (half.input * kChunkBytes);
    }
    arch::SharedAddress b[halo.chunks / 2];
    const TileColumn column(params, first_column + (lane & 15));
    const int b_line = column.is_real(params, tile) ? dy.line_bytes : 0;
    KUKRI_UNROLL
    for (int pair = 0; pair < halo.chunks / 2; ++pair) {
      const ChannelPlace place = Pipeline::moved(team, (2 * pair) + (lane >> 4));
      const int chunk = lesser((place.bundle * params.bundle_outputs) + place.output, dy.chunks.value() - 1);
      b[pair] =
          b_line > 0 ? stage + column.offset_in(dy) + (first_row * b_line) + (chunk * kChunkBytes) : Pipeline::zeros();
    }

    KUKRI_NO_UNROLL
    for (int row = 0; sums_dy && row < lesser(rows, halo.rows); ++row) {
      KUKRI_UNROLL
      for (int pair = 0; pair < halo.chunks / 2; ++pair)
        add_up(sums_of_dy + (2 * pair), arch::ldmatrix<4, true>(dy.swizzled(b[pair] + (row * b_line))));
    }

    Fragment<uint32_t, 4> gradients[halo.rows][halo.chunks / 2];
    KUKRI_UNROLL
    for (int line = 0; line < copy_of<halo>().lines(); ++line) {
      KUKRI_UNROLL
      for (int pair = 0; pair < halo.chunks / 2 && line % halo.step == 0 && line / halo.step < halo.rows; ++pair) {
        gradients[line / halo.step][pair] = arch::ldmatrix<4, true>(dy.swizzled(b[pair] + (line / halo.step * b_line)));
      }
      Fragment<uint32_t, 4> images[halo.apart ? 2 : 1];
      KUKRI_UNROLL
      for (int i = 0; i < (halo.apart ? 2 : 1); ++i)
        images[i] = arch::ldmatrix<4, true>(x.swizzled(a + (line * a_line) + (i * a_chunk)));
      KUKRI_UNROLL
      for (int tap = 0; tap < halo.taps; ++tap) {
        const int row = row_of_line(line, tap, halo.step, halo.rows);
        if (row < 0 || (halo.ragged && row >= rows)) continue;
        KUKRI_UNROLL
        for (int chunk = 0; chunk < halo.chunks; ++chunk) {
          const Fragment<uint32_t, 4>& words = gradients[row][chunk / 2];
          arch::mma_m16n8k16<ElementOf<halo.type>>(sums[tap][chunk], images[halo.apart ? chunk : 0],
                                                   words[2 * (chunk % 2)], words[(2 * (chunk % 2)) + 1]);
        }
      }
    }
  }

  /// `words` has two for each of a pair of chunks.
  static KUKRI_DEVICE void add_up(float* sums, const Fragment<uint32_t, 4>& words) {
    using Element = ElementOf<halo.type>;
    const auto values = NumericArrayConverter<float, Element, 8>::convert(bit_cast<Array<Element, 8>>(words));
    KUKRI_UNROLL
    for (int i = 0; i < 8; i += 4) sums[i / 4] += (values[i] + values[i + 1]) + (values[i + 2] + values[i + 3]);
  }

  static KUKRI_DEVICE void store_sums_of_dy(const SumsOfDy& sums, const HaloParams& params, const ChannelPlace& slab,
                                            const ChannelPlace& team, int slice) {
    KUKRI_UNROLL
    for (int chunk = 0; chunk < halo.chunks; ++chunk) {
      const float sum = tile::detail::sum_lanes<4>(sums[chunk]);
      const int first_col = Pipeline::column_of(params, slab, Pipeline::moved(team, chunk));
      if (first_col >= 0 && (tile::lane_index() & 3) == 0)
        arch::st_global(params.slices.sum_of_dy(slice, first_col + (tile::lane_index() >> 2)), sum);
    }
  }

  /// Of narrow groups only the diagonal counts.
  static KUKRI_DEVICE void store_sums(const Sums& sums, const HaloParams& params, const ChannelPlace& slab,
                                      const ChannelPlace& team, int step, int slice) {
    constexpr int kWidth = halo.width > 0 ? halo.width : kChunk;
    const int lane = tile::lane_index();
    const int channels = kWidth * params.bundle_inputs;
    KUKRI_UNROLL
    for (int which = 0; which < 2; ++which) {
      const Half half(params, step, which);
      if (!half.exists || slab.input + half.input >= params.bundle_inputs) continue;
      const int channel = (kChunk * (slab.input + half.input)) + ((lane >> 2) % kWidth);
      KUKRI_UNROLL
      for (int n = 0; n < 2 * halo.chunks; ++n) {
        const int first_col = Pipeline::column_of(params, slab, Pipeline::moved(team, n / 2));
        const int col = (2 * (lane & 3)) + (n % 2);
        if (first_col < 0 || col / kWidth != (lane >> 2) / kWidth) continue;
        KUKRI_UNROLL
        for (int tap = 0; tap < halo.taps; ++tap) {
          if (half.tap[1] + tap >= params.down.taps.value()) break;
          const int row = ((((half.tap[1] + tap) * params.across.taps.value()) + half.tap[0]) * channels) + channel;
          arch::st_global(params.slices.at(slice, row, first_col + col), sums[tap][n / 2][(2 * which) + (n % 2)]);
        }
      }
    }
  }
};

}  // namespace kukri::conv::detail
