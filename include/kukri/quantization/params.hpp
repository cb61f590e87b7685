// What a launch tells the quantisers' kernels. They read x along its rows.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/quantization/call.hpp>

namespace kukri::quantization::detail {

inline constexpr int kTile = Quantize::kBlock;
inline constexpr int kRun = 8;  ///< Neighbours that a thread moves together.

/// One quantised form of x, in the orientation of x.
struct Output {
  AnyView values{};
  AnyView scales{};
  int block_rows = 0;
  int block_cols = 0;
  bool by_rows = true;   ///< Its runs lie along rows of x, and otherwise down columns.
  bool aligned = false;  ///< Each whole run is contiguous, and aligned to its size.
  /// For blocks that span several tiles: the bits of their largest magnitudes, in the order of `scales`.
  uint32_t* maxima = nullptr;

  [[nodiscard]] KUKRI_HOST_DEVICE bool spans_tiles() const {
    return block_rows == Quantize::kAll || block_cols == Quantize::kAll;
  }
};

struct Params {
  AnyConstView x;
  bool aligned = false;  ///< Each whole run of x is contiguous, and aligned to 16 bytes.
  Output outputs[2] = {{}, {}};
  int count = 1;
  bool power_of_two = false;
  bool enable_pdl = true;
};

struct TileParams : Params {
  static constexpr arch::Launch kLaunch{
      .threads = 2 * kTile, .shared_bytes = 4 * ((8 * kTile) + 8), .blocks_per_sm = 2, .starts_early = true};

  /// An empty x may still have scales.
  [[nodiscard]] static KUKRI_HOST_DEVICE int64_t tiles_in(int64_t extent) {
    return greater<int64_t>(ceil_div<int64_t>(extent, kTile), 1);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return x.batch_count * tiles_in(x.rows) * tiles_in(x.cols); }
};

struct RowParams : Params {
  [[nodiscard]] static KUKRI_HOST_DEVICE constexpr arch::Launch launch(int threads) {
    return {.threads = threads, .shared_bytes = threads / arch::kWarpThreads * 4, .starts_early = true};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return x.batch_count * x.rows; }
};

struct ClearParams {
  static constexpr arch::Launch kLaunch{.threads = 256, .starts_early = true};

  uint32_t* words = nullptr;
  int64_t count = 0;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return ceil_div<int64_t>(count, kLaunch.threads); }
};

}  // namespace kukri::quantization::detail
