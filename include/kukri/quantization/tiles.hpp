// Quantises x a tile of 128 x 128 at a time, to one or two outputs with any blocks.
//
// A thread holds 8 x 8 elements, so it has whole runs in both directions. A warp's threads lie 4 x 8, which fills
// sectors of 32 bytes either way, and nothing is transposed through shared memory.
#pragma once

#include <kukri/quantization/fingerprint.hpp>
#include <kukri/quantization/loader.hpp>
#include <kukri/tile/for_each_job.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::quantization::detail {

/// Besides its elements, each thread looks after one line of one output: a column if a block is one wide, or else a
/// row.
template <Origin origin>
class Tile {
 public:
  KUKRI_DEVICE Tile(const TileParams& params, int64_t job) : params_(params) {
    const int64_t across = TileParams::tiles_in(params.cols);
    const int64_t down = TileParams::tiles_in(params.rows());
    batch_ = job / across / down;
    top_ = job / across % down * kTile;
    left_ = job % across * kTile;
    Loader<origin>::load(params, batch_, top_ + row(), left_ + col(), runs_);
  }

  [[nodiscard]] KUKRI_DEVICE const auto& runs() const { return runs_; }

  /// Makes infinities NaN, since a scale that has not seen them would let them saturate.
  KUKRI_DEVICE void expose_infinities() {
    KUKRI_UNROLL
    for (int at = 0; at < kRun * kRun; ++at) runs_[at / kRun][at % kRun] += runs_[at / kRun][at % kRun] * 0;
  }

  /// The whole block calls it, before largest().
  KUKRI_DEVICE void measure() const {
    const int warp = arch::thread_index() >> 5;
    uint32_t of_warp = 0;
    KUKRI_UNROLL
    for (int i = 0; i < kRun; ++i) {
      uint32_t of_row = 0;
      uint32_t of_column = 0;
      KUKRI_UNROLL
      for (int j = 0; j < kRun; ++j) {
        of_row = greater(of_row, magnitude_bits(runs_[i][j]));
        of_column = greater(of_column, magnitude_bits(runs_[j][i]));
      }
      of_row = tile::detail::reduce_lanes<8>(of_row, Larger{});
      of_column = largest_down(of_column);
      of_warp = greater(of_warp, of_row);
      if (tile::lane_index() % 8 == 0) arch::st_shared(word(kOfRows + (warp % 2 * kTile) + row() + i), of_row);
      if (tile::lane_index() < 8) arch::st_shared(word(kOfColumns + (warp / 2 * kTile) + col() + i), of_column);
    }
    of_warp = largest_down(of_warp);
    if (tile::lane_index() == 0) arch::st_shared(word(kOfWarps + warp), of_warp);
    arch::sync_block();
  }

  /// The block that the thread's line belongs to.
  struct Block {
    const Output* output;  ///< Null if the thread has no line.
    int64_t row;
    int64_t col;
    bool stands_for_tile;  ///< It is the block's first line in this tile,
    bool stands_for_x;     ///< and in all of x.
  };
  [[nodiscard]] KUKRI_DEVICE Block block() const {
    const int index = arch::thread_index() / kTile;
    const Output& output = params_.outputs[index];
    const auto place = [](int64_t start, int side) {
      return side == 1 ? start + line() : (side == kTile ? start / kTile : 0);
    };
    const int64_t row = place(top_, output.block_rows);
    const int64_t col = place(left_, output.block_cols);
    const bool first = output.block_rows == 1 || output.block_cols == 1 || line() == 0;
    const bool starts =
        (output.block_rows != Quantize::kAll || top_ == 0) && (output.block_cols != Quantize::kAll || left_ == 0);
    const bool exists = index < params_.count && row < output.scales.rows && col < output.scales.cols;
    return {exists ? &output : nullptr, row, col, first, first && starts};
  }

  /// Of this tile's part of it.
  [[nodiscard]] static KUKRI_DEVICE uint32_t largest(const Block& block) {
    if (block.output->block_rows == 1) return largest_of<2>(kOfRows + line(), kTile);
    if (block.output->block_cols == 1) return largest_of<4>(kOfColumns + line(), kTile);
    return largest_of<8>(kOfWarps, 1);
  }
  [[nodiscard]] KUKRI_DEVICE uint32_t* maximum(const Block& block) const {
    const AnyView& scales = block.output->scales;
    return block.output->maxima + ((((batch_ * scales.rows) + block.row) * scales.cols) + block.col);
  }
  /// Of all of a block that spans tiles.
  [[nodiscard]] KUKRI_DEVICE uint32_t known_largest(const Block& block) const {
    if (params_.amax.data == nullptr) return arch::ld_global<uint32_t>(maximum(block));
    return magnitude_bits(arch::ld_global<float>(params_.amax.address(0, 0, batch_)));
  }
  [[nodiscard]] KUKRI_DEVICE void* scale(const Block& block) const {
    return block.output->scales.address(block.row, block.col, batch_);
  }

  /// The whole block calls it, each thread with the factor of its line.
  template <DataType narrow>
  KUKRI_DEVICE void store(float factor) const {
    arch::st_shared(word(kFactors + arch::thread_index()), factor);
    arch::sync_block();
    KUKRI_NO_UNROLL
    for (int index = 0; index < params_.count; ++index) {
      const Output& output = params_.outputs[index];
      const bool by_columns = output.block_cols == 1;
      Run of_rows;
      Run of_columns;
      KUKRI_UNROLL
      for (int i = 0; i < kRun; ++i) {
        const auto found = arch::ld_shared<float>(word(kFactors + (index * kTile) + (by_columns ? col() : row()) + i));
        of_rows[i] = by_columns ? 1 : found;
        of_columns[i] = by_columns ? found : 1;
      }
      if (output.by_rows) {
        store_runs<narrow, true>(output, of_rows, of_columns);
      } else {
        store_runs<narrow, false>(output, of_rows, of_columns);
      }
    }
  }

 private:
  // Words of shared memory. The first three are maxima, with a part for each warp that shares the line.
  static constexpr int kOfRows = 0;
  static constexpr int kOfColumns = kOfRows + (2 * kTile);
  static constexpr int kOfWarps = kOfColumns + (4 * kTile);
  static constexpr int kFactors = kOfWarps + 8;
  static_assert(4 * (kFactors + (2 * kTile)) == TileParams::kLaunch.shared_bytes);

  static KUKRI_DEVICE arch::SharedAddress word(int index) { return arch::shared_memory() + (4 * index); }
  static KUKRI_DEVICE int line() { return arch::thread_index() % kTile; }
  /// Of the thread's first element in the tile. The warps lie 4 x 2.
  static KUKRI_DEVICE int row() { return kRun * ((arch::thread_index() / 64 * 4) + (tile::lane_index() / 8)); }
  static KUKRI_DEVICE int col() { return kRun * ((arch::thread_index() / 32 % 2 * 8) + (tile::lane_index() % 8)); }

  static KUKRI_DEVICE uint32_t largest_down(uint32_t mine) {
    mine = greater(mine, arch::shfl_xor_sync(mine, 8));
    return greater(mine, arch::shfl_xor_sync(mine, 16));
  }
  template <int count>
  static KUKRI_DEVICE uint32_t largest_of(int first, int stride) {
    uint32_t found = 0;
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) found = greater(found, arch::ld_shared<uint32_t>(word(first + (i * stride))));
    return found;
  }

  template <DataType narrow, bool by_rows>
  KUKRI_DEVICE void store_runs(const Output& output, const Run& of_rows, const Run& of_columns) const {
    const AnyView lines = by_rows ? output.values : output.values.transposed();
    const int64_t across = by_rows ? top_ + row() : left_ + col();
    const int64_t along = by_rows ? left_ + col() : top_ + row();
    KUKRI_UNROLL
    for (int line = 0; line < kRun; ++line) {
      Run run;
      KUKRI_UNROLL
      for (int at = 0; at < kRun; ++at) {
        const int i = by_rows ? line : at;
        const int j = by_rows ? at : line;
        run[at] = runs_[i][j] * of_rows[i] * of_columns[j];
      }
      store_run<narrow>(lines, output.aligned, batch_, across + line, along, run);
    }
  }

  const TileParams& params_;
  int64_t batch_;
  int64_t top_;
  int64_t left_;
  Run runs_[kRun];
};

struct ClearKernel {
  static constexpr arch::Launch kLaunch = ClearParams::kLaunch;

  static KUKRI_DEVICE void run(const ClearParams& params) {
    tile::detail::for_each_job(params, [&](int64_t job) {
      const int64_t at = (job * ClearParams::kLaunch.threads) + arch::thread_index();
      if (at < params.count) arch::st_global(params.words + at, uint32_t{0});
    });
  }
};

/// Raises Output::maxima. It goes backwards, and so ends with the tiles in L2 that the next kernel starts with.
template <Origin origin>
struct MeasureKernel {
  static constexpr arch::Launch kLaunch = TileParams::kLaunch;

  static KUKRI_DEVICE void run(const TileParams& params) {
    tile::detail::for_each_job(params, [&](int64_t job) {
      const int64_t index = params.jobs() - 1 - job;
      const Tile<origin> tile(params, index);
      if (params.fingerprints != nullptr) compare_fingerprints(params, index, tile.runs());
      tile.measure();
      const auto block = tile.block();
      if (block.output != nullptr && block.stands_for_tile)
        arch::red_global_max(tile.maximum(block), tile.largest(block));
    });
  }
};

template <Origin origin, DataType narrow>
struct TileKernel {
  static constexpr arch::Launch kLaunch = TileParams::kLaunch;

  static KUKRI_DEVICE void run(const TileParams& params) {
    const bool is_measured = params.outputs[0].spans_tiles();
    tile::detail::for_each_job(params, [&](int64_t job) {
      if (params.fingerprints != nullptr && !has_changed(params)) return;
      Tile<origin> tile(params, job);
      if (params.amax.data != nullptr) tile.expose_infinities();
      if (!is_measured) tile.measure();
      float scale = 1;
      if (const auto block = tile.block(); block.output != nullptr) {
        const uint32_t largest = is_measured ? tile.known_largest(block) : tile.largest(block);
        scale = scale_for<narrow>(largest, params.power_of_two);
        if (block.stands_for_x) arch::st_global(tile.scale(block), scale);
      }
      tile.template store<narrow>(1 / scale);
    });
  }
};

}  // namespace kukri::quantization::detail
