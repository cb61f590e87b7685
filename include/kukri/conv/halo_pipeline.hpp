// The frame of the halo kernels: which channels and tiles a block has, and their way into shared memory.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/conv/halo_params.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::conv::detail {

/// Where a slab starts, or a team within its slab.
struct ChannelPlace {
  int bundle;
  int output;  ///< Chunks within the bundle.
  int input;
};

/// Its first base along W and H, and its first image.
struct TilePlace {
  int x;
  int y;
  int image;
};

/// A lane's column of a tile.
struct TileColumn {
  int x;
  int image;

  KUKRI_DEVICE TileColumn(const HaloParams& params, int number)
      : x(params.tile_width.remainder(number)), image(params.tile_width.quotient(number)) {}

  [[nodiscard]] KUKRI_DEVICE bool is_real(const HaloParams& params, const TilePlace& tile) const {
    return image < lesser(params.input.images.value(), params.images - tile.image) &&
           x < params.across.bases.value() - tile.x;
  }
  [[nodiscard]] KUKRI_DEVICE int offset_in(const Patch& patch, int step = 1) const {
    return patch.offset + (image * patch.image_bytes) + (x * step * patch.pixel_bytes);
  }
};

/// Each thread has one.
template <Halo halo>
class HaloPipeline {
  static constexpr int kThreads = halo.launch().threads;

 public:
  /// The lane's line of a matrix of zeros.
  static KUKRI_DEVICE arch::SharedAddress zeros() {
    return arch::shared_memory() + (tile::lane_index() % kChunk * kChunkBytes);
  }

  /// Calls `visit(slab, part)` for the block's jobs. Neighbouring blocks have the slabs of one tile.
  template <bool with_gradient, class Visit>
  static KUKRI_DEVICE void for_each_slab(const HaloParams& params, Visit visit) {
    if (arch::thread_index() < kChunk) arch::st_shared(zeros(), Fragment<uint32_t, 4>{});
    if constexpr (halo.by_tma) {
      if (arch::thread_index() == 0) {
        arch::mbarrier_init(barrier(0), 1);
        arch::mbarrier_init(barrier(1), 1);
        arch::fence_mbarrier_init();
        // The kernel ahead may still be writing, but L2 will see that.
        for_each_patch<with_gradient>(params, slab_of(params, arch::block_index()),
                                      place_of(params, params.slabs.quotient(arch::block_index())),
                                      [](const Patch& patch, const TilePlace& first, int chunk) {
                                        for (int image = 0; image < patch.images.value(); ++image)
                                          arch::tma_prefetch<4>(patch.map, position(first, chunk, image));
                                      });
      }
      arch::sync_block();
    }
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    KUKRI_NO_UNROLL
    for (int job = arch::block_index(); job < params.jobs(); job += arch::block_count()) {
      visit(slab_of(params, job), params.slabs.quotient(job));
    }
  }

  static KUKRI_DEVICE ChannelPlace team_of(const HaloParams& params, int team) {
    if constexpr (halo.apart) return {2 * team, 0, 0};
    return {params.bundle_teams.quotient(team), params.bundle_teams.remainder(team) * halo.chunks, 0};
  }
  /// Of one of a team's chunks.
  static KUKRI_DEVICE ChannelPlace moved(const ChannelPlace& team, int chunk) {
    return {team.bundle + (halo.apart ? chunk : 0), team.output + (halo.apart ? 0 : chunk), 0};
  }
  /// The first column of D, or -1 for a chunk that only fills up its team.
  static KUKRI_DEVICE int column_of(const HaloParams& params, const ChannelPlace& slab, const ChannelPlace& chunk) {
    const int bundle = slab.bundle + chunk.bundle;
    const int output = slab.output + chunk.output;
    return bundle < params.bundles && output < params.bundle_outputs
               ? kChunk * ((bundle * params.bundle_outputs) + output)
               : -1;
  }

  /// Calls `visit(tile, stage)` for a part's tiles, while the next is on its way. `start()` runs beside the first copy.
  template <bool with_gradient, class Start, class Visit>
  KUKRI_DEVICE void for_each_tile(const HaloParams& params, const ChannelPlace& slab, int part, Start start,
                                  Visit visit) {
    const auto stage = [&](int slot) {
      return arch::shared_memory() + params.first_stage + (slot * params.stage_bytes);
    };
    TilePlace tile{};
    KUKRI_NO_UNROLL
    for (int next = part, slot = 0; next - params.parts < params.tiles; next += params.parts, slot ^= 1) {
      const TilePlace coming = place_of(params, next);
      if (next < params.tiles) load_tile<with_gradient>(params, slab, coming, stage(slot), slot);
      if (next == part) {
        start();
      } else {
        if constexpr (halo.by_tma) {
          arch::mbarrier_wait(barrier(slot ^ 1), (parities_ >> (slot ^ 1)) & 1);
          parities_ ^= 1 << (slot ^ 1);
        }
        visit(tile, stage(slot ^ 1));
      }
      tile = coming;
      arch::cp_async_commit_group();
      arch::cp_async_wait_group<0>();
      if constexpr (halo.by_wgmma) arch::fence_proxy_async();
      arch::sync_block();
    }
  }

 private:
  static KUKRI_DEVICE arch::SharedAddress barrier(int slot) {
    return arch::shared_memory() + kMatrixBytes + (8 * slot);
  }

  static KUKRI_DEVICE ChannelPlace slab_of(const HaloParams& params, int job) {
    int number = params.slabs.remainder(job);
    const int input = take(number, params.input_slabs) * params.slab_inputs.value();
    const int output = take(number, params.output_slabs) * params.bundle_teams.value() * halo.chunks;
    return {number * params.slab_bundles, output, input};
  }

  /// Calls `visit(patch, first pixel, first chunk)`.
  template <bool with_gradient, class Visit>
  static KUKRI_DEVICE void for_each_patch(const HaloParams& params, const ChannelPlace& slab, const TilePlace& tile,
                                          Visit visit) {
    const TilePlace first{params.across.lower + (tile.x * params.across.step),
                          params.down.lower + (tile.y * params.down.step), tile.image};
    visit(params.input, first, (slab.bundle * params.bundle_inputs) + slab.input);
    if constexpr (with_gradient) visit(params.gradient, tile, (slab.bundle * params.bundle_outputs) + slab.output);
  }

  static KUKRI_DEVICE arch::TensorPosition position(const TilePlace& first, int chunk, int image) {
    return {kChunk * chunk, first.x, first.y, {first.image + image}};
  }

  template <bool with_gradient>
  static KUKRI_DEVICE void load_tile(const HaloParams& params, const ChannelPlace& slab, const TilePlace& tile,
                                     arch::SharedAddress stage, int slot) {
    if constexpr (halo.by_tma) {
      if (tile::warp_index() == halo.warps - 1 && arch::elect_sync()) {
        arch::mbarrier_arrive_expect_tx(barrier(slot), params.input.bytes() + params.gradient.bytes());
        for_each_patch<with_gradient>(params, slab, tile, [&](const Patch& patch, const TilePlace& first, int chunk) {
          KUKRI_NO_UNROLL
          for (int image = 0; image < patch.images.value(); ++image) {
            arch::tma_load<4>(stage + patch.offset + (image * patch.image_bytes), patch.map,
                              position(first, chunk, image), barrier(slot));
          }
        });
      }
      arch::sync_warp();
    } else {
      for_each_patch<with_gradient>(params, slab, tile, [&](const Patch& patch, const TilePlace& first, int chunk) {
        load(patch, stage, first, params.images, chunk);
      });
    }
  }

  static KUKRI_DEVICE TilePlace place_of(const HaloParams& params, int tile) {
    const int x = take(tile, params.tiles_across) * params.tile_width.value();
    const int y = take(tile, params.tiles_down) * params.bands.value() * halo.rows;
    return {x, y, tile * params.input.images.value()};
  }

  /// What lies outside the tensor is zeros.
  static KUKRI_DEVICE void load(const Patch& patch, arch::SharedAddress stage, const TilePlace& first, int images,
                                int first_chunk) {
    const Images& tensor = patch.tensor;
    KUKRI_NO_UNROLL
    for (int item = arch::thread_index();; item += kThreads) {
      int line = item;
      const int chunk = take(line, patch.chunks);
      const int x = take(line, patch.width);
      const int image = take(line, patch.images);
      if (line >= patch.line_shares) return;
      const int channel = kChunk * (first_chunk + chunk);
      const bool inside = static_cast<unsigned>(first.x + x) < static_cast<unsigned>(patch.extent[0]) &&
                          image < images - first.image && channel < patch.channels;
      const unsigned lines = inside ? patch.extent[1] : 0;
      const uint16_t* from = static_cast<const uint16_t*>(tensor.data) + ((first.image + image) * tensor.image_stride) +
                             ((first.y + line) * tensor.stride[1]) + ((first.x + x) * tensor.stride[0]) + channel;
      arch::SharedAddress to = stage + patch.offset + (image * patch.image_bytes) + (line * patch.line_bytes) +
                               (x * patch.pixel_bytes) + (chunk * kChunkBytes);
      KUKRI_UNROLL_4
      for (; line < patch.height; line += patch.line_shares) {
        arch::cp_async<kChunkBytes>(patch.swizzled(to), from,
                                    static_cast<unsigned>(first.y + line) < lines ? kChunkBytes : 0);
        from += patch.line_shares * tensor.stride[1];
        to += patch.line_shares * patch.line_bytes;
      }
    }
  }

  int parities_ = 0;  ///< A bit for each stage's barrier.
};

}  // namespace kukri::conv::detail
