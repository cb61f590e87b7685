// The forward pass and the data gradient from a tile with its halo. See halo_params.hpp.
//
// An mma has 16 columns along M and a chunk of the result along N. Along K it has two chunks of the input, which may
// belong to different taps. Groups narrower than a chunk lie on the diagonal of their filters' matrix.
#pragma once

#include <kukri/conv/halo_pipeline.hpp>
#include <kukri/conv/halo_step.hpp>
#include <kukri/epilogue/direct_store.hpp>

namespace kukri::conv::detail {

template <Spec spec, class Functor, Halo halo>
class HaloKernel {
  static_assert(halo.chunks == 2 || halo.by_wgmma);
  static constexpr int kCrew = halo.by_wgmma ? 4 : 1;  ///< The warps that share a task.
  static constexpr int kThreads = halo.launch().threads;

  using Pipeline = HaloPipeline<halo>;
  using Store = epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor>;
  template <int rows>
  using Sums = Fragment<float, 4 * halo.chunks>[rows];
  using Words = Fragment<uint32_t, 4>;

 public:
  static constexpr arch::Launch kLaunch = halo.launch();

  static KUKRI_DEVICE void run(const HaloParams& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    Store store(functor, params.d, bindings.data());
    store.select(0);
    const int tasks =
        params.teams.value() * params.crews.value() * params.across.phases.value() * params.down.phases.value();
    Pipeline pipeline;
    Pipeline::template for_each_slab<false>(params, [&](const ChannelPlace& slab, int part) {
      pipeline.template for_each_tile<false>(
          params, slab, part, [&] { load_filters(params, slab); },
          [&](const TilePlace& tile, arch::SharedAddress stage) {
            KUKRI_NO_UNROLL
            for (int task = tile::warp_index() / kCrew; task < tasks; task += halo.warps / kCrew)
              compute(params, slab, tile, stage, task, store);
          });
    });
    store.close();
  }

 private:
  struct Task {
    int team;
    int first_column;
    int first_row;
    int phase[2];
  };

  /// The filters have a matrix for each chunk of the input, each tap, and each chunk of the result, in that order.
  static KUKRI_DEVICE arch::SharedAddress filters() { return arch::shared_memory() + kFiltersOffset; }

  /// The first element of a line of those matrices, or null if the slab has nothing there.
  static KUKRI_DEVICE const uint16_t* filter_line(const HaloParams& params, const ChannelPlace& slab, int number) {
    const int line = number % kChunk;
    number /= kChunk;
    const int input = take(number, params.slab_inputs);
    int tap = take(number, params.taps);
    const ChannelPlace chunk = Pipeline::moved(Pipeline::team_of(params, number / halo.chunks), number % halo.chunks);
    if (number >= halo.chunks * params.teams.value() || Pipeline::column_of(params, slab, chunk) < 0) return nullptr;
    int64_t offset = take(tap, params.across.taps) * params.tap_stride[0];
    offset += tap * params.tap_stride[1];
    const int bundle = slab.bundle + chunk.bundle;
    if constexpr (halo.width > 0) {
      offset +=
          ((((kChunk * bundle) + line) / halo.width) * params.group_stride) + (line % halo.width * params.kept_stride);
    } else {
      offset += (bundle * params.group_stride) +
                (((kChunk * input) + (halo.transposed ? line : 0)) * params.summed_stride) +
                (((kChunk * (slab.output + chunk.output)) + (halo.transposed ? 0 : line)) * params.kept_stride);
    }
    return static_cast<const uint16_t*>(params.filters) + offset;
  }

  static KUKRI_DEVICE void load_filters(const HaloParams& params, const ChannelPlace& slab) {
    // A thread's loads are under way together.
    constexpr int kBatch = halo.width > 0 ? 4 : 1;
    const int lines = params.filter_bytes / kChunkBytes;
    KUKRI_NO_UNROLL
    for (int first = arch::thread_index(); first < lines; first += kBatch * kThreads) {
      if constexpr (halo.width == 0) {
        const uint16_t* const from = filter_line(params, slab, first);
        arch::cp_async<kChunkBytes>(filters() + (kChunkBytes * first), from != nullptr ? from : params.filters,
                                    from != nullptr ? kChunkBytes : 0);
      } else {
        uint32_t weights[kBatch][halo.width];
        KUKRI_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          const uint16_t* const from = filter_line(params, slab, first + (i * kThreads));
          KUKRI_UNROLL
          for (int j = 0; j < halo.width; ++j)
            weights[i][j] = from != nullptr ? arch::ld_global<uint16_t>(from + (j * params.summed_stride)) : 0;
        }
        KUKRI_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          Words words{};
          KUKRI_UNROLL
          for (int j = 0; j < kChunk; ++j) {
            const uint32_t mask = j / halo.width == arch::thread_index() % kChunk / halo.width ? ~0U : 0;
            words[j / 2] |= (weights[i][j % halo.width] & mask) << (16 * (j % 2));
          }
          if (first + (i * kThreads) < lines)
            arch::st_shared(filters() + (kChunkBytes * (first + (i * kThreads))), words);
        }
      }
    }
  }

  static KUKRI_DEVICE void compute(const HaloParams& params, const ChannelPlace& slab, const TilePlace& tile,
                                   arch::SharedAddress stage, int number, Store& store) {
    Task task{take(number, params.teams), 0, 0, {}};
    int place = (kCrew * take(number, params.crews)) + (tile::warp_index() % kCrew);
    task.first_column = 16 * take(place, params.column_groups);
    task.first_row = halo.rows * lesser(place, params.bands.value() - 1);
    task.phase[0] = take(number, params.across.phases);
    task.phase[1] = number;
    const bool is_idle = place >= params.bands.value() || task.first_row >= params.down.bases.value() - tile.y;
    if (is_idle && kCrew == 1) return;
    Sums<halo.rows> sums = {};
    multiply<false>(sums, params, stage, task, 0);
    if constexpr (halo.width > 0) {
      float all = 0;
      KUKRI_UNROLL
      for (int i = 0; i < 4 * halo.rows; ++i) all += sums[i / 4][2 * (i % 4)];
      if (arch::any_sync(!(all * 0 == 0))) return redo(params, slab, tile, stage, task, store);
    }
    if (!is_idle) store_sums(sums, params, slab, tile, task, store);
  }

  /// Off the diagonal, an infinity or a NaN has met zeros, and has reached the other groups. So they go one at a time,
  /// which gives the same bits where all is finite.
  static KUKRI_DEVICE void redo(const HaloParams& params, const ChannelPlace& slab, const TilePlace& tile,
                                arch::SharedAddress stage, Task task, Store& store) {
    KUKRI_NO_UNROLL
    for (int row = 0; row < halo.rows; ++row, ++task.first_row) {
      Sums<1> sums = {};
      KUKRI_NO_UNROLL
      for (int group = 0; group < kChunk / halo.width; ++group) multiply<true>(sums, params, stage, task, group);
      store_sums(sums, params, slab, tile, task, store);
    }
  }

  /// With `alone` it takes only that group of each chunk, and leaves the other sums as they are.
  template <bool alone, int rows>
  static KUKRI_DEVICE void multiply(Sums<rows>& sums, const HaloParams& params, arch::SharedAddress stage,
                                    const Task& task, int group) {
    const Im2colAxis& across = params.across;
    const Im2colAxis& down = params.down;
    using Step = HaloStep<copy_of<halo>().with_rows(rows)>;
    const Patch& patch = params.input;
    const int lane = tile::lane_index();
    const int inputs = params.slab_inputs.value();
    const TileColumn column(
        params, lesser(task.first_column + (lane & 15), (patch.images.value() * params.tile_width.value()) - 1));
    const arch::SharedAddress images = stage + column.offset_in(patch, across.step) +
                                       (task.first_row * down.step * patch.line_bytes) +
                                       (across.offset(task.phase[0]) * patch.pixel_bytes) +
                                       (Pipeline::team_of(params, task.team).bundle * inputs * kChunkBytes);
    const int chunk_bytes = params.taps.value() * inputs * kMatrixBytes;
    const arch::SharedAddress weights = filters() + (halo.chunks * task.team * chunk_bytes) +
                                        (task.phase[0] * inputs * kMatrixBytes) +
                                        (halo.by_wgmma ? 0 : (lane & 7) * kChunkBytes);
    const int halves = across.taps_in(task.phase[0]) * inputs;
    const OrderedTaps taps(down, task.phase[1]);
    const int tap_bytes = across.taps.value() * inputs * kMatrixBytes;
    // The halves run through the input's chunks, and then jump to the next tap along W.
    const int a_jump = (across.offset_step * patch.pixel_bytes) - (inputs * kChunkBytes);
    const int b_jump = (across.tap_step.value() - 1) * inputs * kMatrixBytes;

    KUKRI_NO_UNROLL
    for (int done = 0; done < taps.count; done += halo.taps) {
      const int tap = taps.first + (done * taps.step);
      const arch::SharedAddress a = images + (down.offset(tap) * patch.line_bytes);
      KUKRI_NO_UNROLL
      for (int half = 0; half < halves; half += 2) {
        const int of_a = half + (lane >> 4);
        const int of_b = half + (halo.by_wgmma ? 0 : (lane >> 3) & 1);
        HaloOperands at{
            a + (of_a * kChunkBytes) + (params.slab_inputs.quotient(of_a) * a_jump),
            weights + (tap * tap_bytes) + (of_b * kMatrixBytes) + (params.slab_inputs.quotient(of_b) * b_jump),
            patch.line_bytes * (halo.taps > 1 ? 1 : down.step),
            inputs * kChunkBytes,
            taps.step * tap_bytes,
            chunk_bytes};
        if constexpr (halo.by_wgmma) {
          Step::by_warpgroup(sums, patch, at);
        } else {
          // A last half that has nothing to multiply is zeros on both sides.
          if (of_a == halves) at = {Pipeline::zeros(), at.b, 0, 0, at.b_tap, at.b_chunk};
          if (of_b == halves) at = {at.a, Pipeline::zeros(), at.a_line, at.a_chunk, 0, 0};
          Step::template by_warp<alone>(sums, patch, at, taps.count - done, group);
        }
      }
    }
  }

  /// Neighbouring lanes trade, so that each has four channels of one chunk, and a quad a whole sector.
  template <int rows>
  static KUKRI_DEVICE void store_sums(const Sums<rows>& sums, const HaloParams& params, const ChannelPlace& slab,
                                      const TilePlace& tile, const Task& task, Store& store) {
    const Im2colAxis& across = params.across;
    const Im2colAxis& down = params.down;
    const int lane = tile::lane_index();
    const bool second = (lane & 1) != 0;
    const ChannelPlace chunk = Pipeline::moved(Pipeline::team_of(params, task.team), lane & 1);
    const int col = Pipeline::column_of(params, slab, chunk) + (2 * (lane & 2));
    const int chunks =
        Pipeline::column_of(params, slab, chunk) < 0 ? 0 : params.bundle_outputs - slab.output - chunk.output;
    const int64_t pitch = int64_t{down.phases.value()} * across.size * params.d.view.row_stride;
    const unsigned y = down.result(task.phase[1], tile.y + task.first_row);
    KUKRI_UNROLL
    for (int half = 0; half < 2; ++half) {
      const TileColumn column(params, task.first_column + (lane >> 2) + (8 * half));
      const unsigned x = across.result(task.phase[0], tile.x + column.x);
      const unsigned end = column.is_real(params, tile) && x < static_cast<unsigned>(across.size) ? down.size : 0;
      const unsigned first = ((((tile.image + column.image) * down.size) + y) * across.size) + x;
      int64_t offset = (first * params.d.view.row_stride) + col;
      KUKRI_UNROLL
      for (int row = 0; row < rows; ++row, offset += pitch) {
        const unsigned further = row * down.phases.value();
        KUKRI_UNROLL
        for (int n = 0; n < halo.chunks; n += 2) {
          float run[4];
          KUKRI_UNROLL
          for (int i = 0; i < 2; ++i) {
            const float left = sums[row][(4 * n) + (2 * half) + i];
            const float right = sums[row][(4 * n) + 4 + (2 * half) + i];
            const float theirs = arch::shfl_xor_sync(second ? left : right, 1);
            run[i] = second ? theirs : left;
            run[2 + i] = second ? right : theirs;
          }
          if (y + further < end && n < chunks)
            store.store_run({static_cast<int>(first + (further * across.size)), col + (kChunk * n)}, run,
                            offset + (kChunk * n));
        }
      }
    }
  }
};

}  // namespace kukri::conv::detail
