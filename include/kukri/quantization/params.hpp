// What a launch tells the quantisers' kernels. They read x along its rows.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/quantization/call.hpp>

namespace kukri::quantization::detail {

inline constexpr int kTile = Quantize::kBlock;
inline constexpr int kRun = 8;  ///< Neighbours that a thread moves together.

/// What a kernel makes its values from.
struct Origin {
  DataType type = DataType::bf16;
  Activation activation = Activation::none;
  bool differentiates = false;
  bool normalises = false;

  bool operator==(const Origin&) const = default;
};
KUKRI_FIELDS(Origin, type, activation, differentiates, normalises);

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
  /// Those that there are, of equal extents: x or its gate's half, its other half or a norm's weight, and dy.
  AnyConstView inputs[3] = {{}, {}, {}};
  int64_t cols = 0;      ///< Of what is quantised. A gate's gradient has two halves, each as wide as the inputs.
  bool aligned = false;  ///< Each whole run of the inputs is contiguous, and aligned to 16 bytes.
  double eps = 0;
  float* factors = nullptr;  ///< A norm's, one for each row, where a kernel does not hold whole rows.
  Output outputs[2] = {{}, {}};
  int count = 1;
  bool power_of_two = false;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t batches() const { return inputs[0].batch_count; }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t rows() const { return inputs[0].rows; }
};

struct TileParams : Params {
  static constexpr arch::Launch kLaunch{
      .threads = 2 * kTile, .shared_bytes = 4 * ((8 * kTile) + 8), .blocks_per_sm = 2, .starts_early = true};
  static constexpr int kWarps = kLaunch.threads / arch::kWarpThreads;
  static constexpr int kFlags = arch::kWarpThreads;

  AnyConstView amax{};               ///< If given, it stands for the outputs' maxima.
  uint64_t* fingerprints = nullptr;  ///< If given, one for each warp of each tile, from the call before.
  uint32_t* changed = nullptr;       ///< kFlags words, of which one is set if a fingerprint differs.

  /// An empty x may still have scales.
  [[nodiscard]] static KUKRI_HOST_DEVICE int64_t tiles_in(int64_t extent) {
    return greater<int64_t>(ceil_div<int64_t>(extent, kTile), 1);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return batches() * tiles_in(rows()) * tiles_in(cols); }
};

struct RowParams : Params {
  [[nodiscard]] static KUKRI_HOST_DEVICE constexpr arch::Launch launch(int threads) {
    return {.threads = threads, .shared_bytes = threads / arch::kWarpThreads * 16, .starts_early = true};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return batches() * rows(); }
};

struct ClearParams {
  static constexpr arch::Launch kLaunch{.threads = 256, .starts_early = true};

  uint32_t* words = nullptr;
  int64_t count = 0;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return ceil_div<int64_t>(count, kLaunch.threads); }
};

}  // namespace kukri::quantization::detail
