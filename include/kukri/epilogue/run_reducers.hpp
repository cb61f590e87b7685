// The first step of a sum or a maximum over blocks of D, for a warp's wgmma accumulators. Each class has the calls of a
// TileStore, and leaves one value for each run in the matrix of partials that its Output holds.
#pragma once

#include <kukri/core/array.hpp>
#include <kukri/epilogue/functor.hpp>
#include <kukri/epilogue/output.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::epilogue::detail {

template <class T, Role role>
class RunReducer {
 public:
  KUKRI_DEVICE RunReducer(const Output& partials, arch::SharedAddress /*buffers*/) : partials_(partials) {}

  template <int strip, int first, int width>
  static KUKRI_DEVICE void send_ready() {}

 protected:
  /// A sum that was fused with the functor's last product would round differently in a whole tile and at an edge.
  static KUKRI_DEVICE T combine(T x, T y) { return takes_maximum(role) ? Reducer<T>{true}(x, y) : arch::add_rn(x, y); }

  /// Of two values in each lane, one shuffle gives lanes without the `bit` the first's combination and the others the
  /// second's.
  static KUKRI_DEVICE T trade(const Array<T, 2>& values, int bit) {
    const bool high = (tile::lane_index() & bit) != 0;
    return combine(high ? values[1] : values[0], arch::shfl_xor_sync(high ? values[0] : values[1], bit));
  }

  KUKRI_DEVICE void start_at(MatrixCoord corner, const Patch& patch) {
    first_ = partials_.view.template matrix_of<T>(patch.batch) + partials_.view.offset(corner.row(), corner.column());
    extent_ = patch.extent;
  }

  const Output& partials_;
  T* first_ = nullptr;
  MatrixCoord extent_;
  Array<T, 2> held_;
};

/// A run is OutputTile::run_cols() of a row, or what is left of the tile's. Partials have a column for each.
template <OutputTile shape, class T, Role role>
class RowReducer : public RunReducer<T, role> {
  static constexpr int kRun = shape.run_cols();

 public:
  using RunReducer<T, role>::RunReducer;

  KUKRI_DEVICE void begin(const Patch& patch, bool /*hold*/) {
    const int width = this->partials_.tile_width;
    this->start_at({patch.origin.row(), patch.origin.column() / width * ceil_div(width, kRun)}, patch);
  }

  KUKRI_DEVICE void put(int strip, int pair, const Array<T, 2>& values) {
    const int col = 8 * (pair / 2);
    const T both = this->combine(values[0], values[1]);
    T& held = this->held_[pair % 2];
    held = col % kRun == 0 ? both : this->combine(held, both);
    if (pair % 2 == 0 || ((col + 8) % kRun != 0 && col + 8 != shape.cols)) return;
    const T half = this->trade(this->held_, 1);
    const T whole = this->combine(half, arch::shfl_xor_sync(half, 2));
    const int lane = tile::lane_index();
    const int row = (64 * strip) + (lane >> 2) + (8 * (lane & 1));
    if ((lane & 2) == 0 && MatrixCoord(row, col / kRun * kRun) < this->extent_)
      arch::st_global(this->first_ + row + (col / kRun * this->partials_.view.col_stride), whole);
  }
};

/// A run is a strip's 16 rows of a column. Partials have a row for each.
template <class T, Role role>
class ColumnReducer : public RunReducer<T, role> {
 public:
  using RunReducer<T, role>::RunReducer;

  KUKRI_DEVICE void begin(const Patch& patch, bool /*hold*/) {
    this->start_at({patch.origin.row() >> 4, patch.origin.column()}, patch);
  }

  KUKRI_DEVICE void put(int strip, int pair, const Array<T, 2>& values) {
    KUKRI_UNROLL
    for (int e = 0; e < 2; ++e) this->held_[e] = pair % 2 == 0 ? values[e] : this->combine(this->held_[e], values[e]);
    if (pair % 2 == 0) return;
    T whole = this->trade(this->held_, 4);
    KUKRI_UNROLL
    for (int bit = 8; bit <= 16; bit *= 2) whole = this->combine(whole, arch::shfl_xor_sync(whole, bit));
    const int lane = tile::lane_index();
    const int col = (8 * (pair / 2)) + (2 * (lane & 3)) + ((lane >> 2) & 1);
    if (lane < 8 && MatrixCoord(64 * strip, col) < this->extent_)
      arch::st_global(this->first_ + (4 * strip * this->partials_.view.row_stride) + col, whole);
  }
};

}  // namespace kukri::epilogue::detail
