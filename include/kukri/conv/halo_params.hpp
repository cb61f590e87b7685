// What the halo kernels are compiled for, and what a launch tells them.
//
// A block copies a tile of the images into shared memory once, with the halo that the taps reach, and ldmatrix reads
// each tap from there. A warp takes 16 columns of the tile and several rows, so a line that it has read serves all the
// taps down the filter. It suits layers that are too narrow for a GEMM's tile.
//
// Channels come in chunks of 8. A bundle is a group, or as many narrow groups as make up a chunk. A team is the chunks
// of the result that one warp has at a time, and a slab is the teams of one block.
#pragma once

#include <kukri/conv/params.hpp>

namespace kukri::conv::detail {

inline constexpr int kChunk = 8;
inline constexpr int kChunkBytes = 16;
inline constexpr int kMatrixBytes = kChunk * kChunkBytes;  ///< Of ldmatrix.

struct Halo {
  DataType type = DataType::bf16;
  int rows = 8;             ///< Of the result, that a warp has at a time.
  int chunks = 2;           ///< In a team.
  int taps = 3;             ///< Down the filter, that are taken at a time.
  int step = 1;             ///< Between the lines of two rows, if there are several such taps.
  int width = 0;            ///< The channels of a group, if they are fewer than a chunk's.
  bool apart = false;       ///< A bundle has one chunk of the result, so a team has two bundles.
  bool transposed = false;  ///< The filters' channels are those of the result, as in a data gradient.
  bool ragged = false;      ///< At times it has fewer taps, or in a weight gradient fewer rows.
  bool by_tma = false;      ///< Otherwise by cp.async, which holds up ldmatrix while it waits for memory.
  bool by_wgmma = false;    ///< Otherwise by mma.sync. Not in a weight gradient.
  bool sums_dy = false;     ///< As Spec::sums_b.
  int warps = 8;
  int blocks_per_sm = 2;
  int shared_bytes = 0;

  bool operator==(const Halo&) const = default;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Halo with_rows(int count) const {
    Halo other = *this;
    other.rows = count;
    return other;
  }
  /// The lines that the rows meet with those taps.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int lines() const { return ((rows - 1) * step) + taps; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    return {by_tma ? arch::Target::sm_90a : arch::Target::sm_80,
            warps * arch::kWarpThreads,
            shared_bytes,
            1,
            blocks_per_sm,
            true};
  }
};
KUKRI_FIELDS(Halo, type, rows, chunks, taps, step, width, apart, transposed, ragged, by_tma, by_wgmma, sums_dy, warps,
             blocks_per_sm, shared_bytes);

/// A tensor, and how a tile's part of it lies in shared memory. The eight lines of an ldmatrix are neighbouring columns
/// of the tile, and must lie in different banks. So pixels of 2, 4 or 8 chunks are swizzled, and others are padded to
/// an odd number, which TMA is slower to load.
struct Patch {
  arch::TensorMap map{};  ///< Its box is one image's part.
  Images tensor;
  int extent[2] = {};  ///< Along W and H.
  int channels = 0;

  Divisor chunks;  ///< The part's own extents.
  Divisor width;
  int height = 0;
  Divisor images;
  int line_shares = 1;  ///< For cp.async: the threads that take turns with the lines of one chunk.

  int offset = 0;  ///< In a stage.
  int pixel_bytes = 0;
  int line_bytes = 0;
  int image_bytes = 0;
  uint32_t swizzle = 0;  ///< The bits of an address that it changes.

  [[nodiscard]] KUKRI_HOST_DEVICE arch::SharedAddress swizzled(arch::SharedAddress plain) const {
    return plain ^ ((plain >> 3) & swizzle);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int bytes() const { return images.value() * height * line_bytes; }
};

/// Shared memory has a matrix of zeros, the stages' barriers, the slab's filters, and two stages.
inline constexpr int kFiltersOffset = 2 * kMatrixBytes;

struct HaloParams {
  epilogue::Output d;
  Im2colAxis across;
  Im2colAxis down;
  int images = 0;
  Patch input;
  Patch gradient;  ///< dy, in a weight gradient.
  int filter_bytes = 0;
  int first_stage = 0;
  int stage_bytes = 0;

  const void* filters = nullptr;
  int64_t tap_stride[2] = {};
  int64_t group_stride = 0;
  int64_t summed_stride = 0;  ///< Of the channels or the count, whichever is summed over,
  int64_t kept_stride = 0;    ///< and of the other.

  int bundles = 0;
  int bundle_inputs = 0;  ///< Chunks, as is the next.
  int bundle_outputs = 0;
  int slab_bundles = 0;
  Divisor slab_inputs;   ///< Of each of its bundles. Only a weight gradient may have fewer than all.
  Divisor bundle_teams;  ///< Likewise in a slab.
  Divisor teams;         ///< In a slab.
  Divisor input_slabs;   ///< That share a bundle,
  Divisor output_slabs;
  Divisor slabs;  ///< and in all.

  Divisor tile_width;     ///< Its columns are those of one image after another.
  Divisor column_groups;  ///< Of 16.
  Divisor bands;          ///< Of Halo::rows.
  Divisor crews;          ///< The warps or warpgroups that it takes to have each band of each of those.
  Divisor tiles_across;
  Divisor tiles_down;
  int tiles = 0;
  int parts = 0;  ///< Blocks that take turns with the tiles of one slab.

  Divisor taps;    ///< In the whole filter.
  Divisor steps;   ///< In a weight gradient each warp has one of these, for one team,
  int shares = 1;  ///< and this many warps take turns with its columns and bands.
  Slices slices;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int jobs() const { return slabs.value() * parts; }
};

}  // namespace kukri::conv::detail
