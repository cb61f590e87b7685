// The kernels at the bottom of TRSM and TRMM. They substitute, and invert no block, so TRSM is backward stable.
#pragma once

#include <kukri/blas/params.hpp>
#include <kukri/blas/strided.hpp>
#include <kukri/core/coord.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::blas::detail {

/// A warp's 16 rows of a job. Each lane keeps a column of them in registers, and reads A from shared memory, a
/// square at a time. The next square is on its way while one is used.
template <DataType type, bool solves>
class TriangularRows {
  using T = ElementOf<type>;
  using Params = TriangularParams;
  static constexpr int kSide = Params::kSide;
  static constexpr int kColumnBytes = Params::column_bytes(type);
  static constexpr int kSquareBytes = kSide * kColumnBytes;
  static constexpr int kEach = kSide * kSide / arch::kWarpThreads;

 public:
  KUKRI_DEVICE TriangularRows(const Params& params, int64_t job)
      : warp(arch::thread_index() >> 5),
        warps(ceil_div(static_cast<int>(params.b.rows), kSide)),
        a_(Strided<T>(params.a, job / params.strips()).from(warp * kSide, 0)),
        b_(Strided<T>(params.b, job / params.strips()).from(warp * kSide, job % params.strips() * Params::kColumns)),
        rows_(static_cast<int>(params.b.rows) - (warp * kSide)),
        cols_(static_cast<int>(params.b.cols - (job % params.strips() * Params::kColumns))) {
    if (warp < warps) load(params.unit);
  }

  /// Puts square `square` of this warp's row where add_product() takes it, and asks for the next.
  KUKRI_DEVICE void advance(int square) {
    arch::sync_warp();
    put(kSquareBytes);
    if (square + 1 < warp) fetch(square + 1, kSide);
  }

  /// Adds that square times the rows that its warp has published, or in a solve subtracts that.
  KUKRI_DEVICE void add_product(int square) {
    KUKRI_UNROLL
    for (int j = 0; j < kSide; ++j) {
      T column[kSide];
      load_line(column, memory_of(warp) + kSquareBytes + (j * kColumnBytes));
      const T x = arch::ld_shared<T>(element_of(square, j, tile::lane_index()));
      KUKRI_UNROLL
      for (int i = 0; i < kSide; ++i) x_[i] = fused_add(column[i], solves ? -x : x, x_[i]);
    }
  }

  /// Solves with the square on the diagonal, or multiplies by it.
  KUKRI_DEVICE void apply_diagonal() {
    KUKRI_UNROLL
    for (int step = 0; step < kSide; ++step) {
      const int j = solves ? step : kSide - 1 - step;
      const arch::SharedAddress address = memory_of(warp) + (j * kColumnBytes);
      T column[kSide];
      load_line(column, address, j);
      T x = x_[j];
      if constexpr (solves) {
        x_[j] = Inverse<T>{arch::ld_shared<RealOf<T>>(address + (kSide * sizeof(T))), column[j]}.times(x);
        x = -x_[j];
      } else {
        x_[j] = column[j] * x;
      }
      KUKRI_UNROLL
      for (int i = j + 1; i < kSide; ++i) x_[i] = fused_add(column[i], x, x_[i]);
    }
  }

  KUKRI_DEVICE void publish() const {
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) arch::st_shared(element_of(warp, i, tile::lane_index()), x_[i]);
  }

  /// Writes what has been published.
  KUKRI_DEVICE void store() const {
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) {
      const MatrixCoord at = place_in_b(i);
      const T value = arch::ld_shared<T>(element_of(warp, at.row(), at.column()));
      if (at < MatrixCoord(rows_, cols_)) b_.store(at.row(), at.column(), value);
    }
  }

  const int warp;
  const int warps;  ///< Those that have rows.

 private:
  static KUKRI_DEVICE arch::SharedAddress memory_of(int warp) {
    return arch::shared_memory() + (warp * Params::warp_bytes(type));
  }
  static KUKRI_DEVICE arch::SharedAddress element_of(int warp, int row, int col) {
    return memory_of(warp) + (2 * kSquareBytes) + (row * Params::row_bytes(type)) + (col * sizeof(T));
  }

  /// A lane's i-th element, if the lanes run along lines of 16.
  static KUKRI_DEVICE MatrixCoord place(int i, bool by_columns) {
    const int inner = tile::lane_index() & (kSide - 1);
    const int outer = (tile::lane_index() >> 4) + (2 * i);
    return by_columns ? MatrixCoord(inner, outer) : MatrixCoord(outer, inner);
  }
  [[nodiscard]] KUKRI_DEVICE MatrixCoord place_in_b(int i) const {
    return b_.by_columns() ? place(i, true) : MatrixCoord(i, tile::lane_index());
  }

  /// Those elements of a square whose column is under their row plus `above`.
  KUKRI_DEVICE void fetch(int square, int above) {
    KUKRI_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const MatrixCoord at = place(i, a_.by_columns());
      const bool counts = at.row() < rows_ && at.column() < at.row() + above;
      coming_[i] = counts ? a_.load(at.row(), (square * kSide) + at.column()) : T{0};
    }
  }
  KUKRI_DEVICE void put(int offset) const {
    KUKRI_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const MatrixCoord at = place(i, a_.by_columns());
      arch::st_shared(memory_of(warp) + offset + (at.column() * kColumnBytes) + (at.row() * sizeof(T)), coming_[i]);
    }
  }

  KUKRI_DEVICE void load(bool unit) {
    const int lane = tile::lane_index();
    const T diagonal = !unit && lane < lesser(rows_, kSide) ? a_.load(lane, (warp * kSide) + lane) : T{1};
    fetch(warp, 0);
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) {
      const MatrixCoord at = place_in_b(i);
      x_[i] = at < MatrixCoord(rows_, cols_) ? b_.load(at.row(), at.column()) : T{0};
    }
    put(0);
    if (warp > 0) fetch(0, kSide);
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i)
      arch::st_shared(element_of(warp, place_in_b(i).row(), place_in_b(i).column()), x_[i]);
    arch::sync_warp();
    if (lane < kSide) {
      const Inverse<T> inverse = solves ? Inverse<T>::of(diagonal) : Inverse<T>{1, diagonal};
      const arch::SharedAddress column = memory_of(warp) + (lane * kColumnBytes);
      arch::st_shared(column + (lane * sizeof(T)), inverse.rest);
      arch::st_shared(column + (kSide * sizeof(T)), inverse.boost);
    }
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) x_[i] = arch::ld_shared<T>(element_of(warp, i, lane));
    arch::sync_warp();
  }

  Strided<T> a_;
  Strided<T> b_;
  int rows_;
  int cols_;
  T x_[kSide] = {};
  T coming_[kEach] = {};
};

/// The warps solve their rows in turn, and after each turn the later warps take those rows out of their own.
template <DataType type>
struct TriangularSolve {
  static constexpr arch::Launch kLaunch = TriangularParams::launch(type);

  static KUKRI_DEVICE void run(const TriangularParams& params) {
    for_each_job(params, [&](int64_t job) {
      TriangularRows<type, true> rows(params, job);
      KUKRI_NO_UNROLL
      for (int turn = 0; turn < rows.warps; ++turn) {
        const bool waits = rows.warp > turn && rows.warp < rows.warps;
        if (waits) rows.advance(turn);
        if (rows.warp == turn) {
          rows.apply_diagonal();
          rows.publish();
        }
        arch::sync_block();
        if (waits) rows.add_product(turn);
        if (rows.warp == turn) rows.store();
      }
    });
  }
};

template <DataType type>
struct TriangularMultiply {
  static constexpr arch::Launch kLaunch = TriangularParams::launch(type);

  static KUKRI_DEVICE void run(const TriangularParams& params) {
    for_each_job(params, [&](int64_t job) {
      TriangularRows<type, false> rows(params, job);
      const bool works = rows.warp < rows.warps;
      arch::sync_block();
      if (works) rows.apply_diagonal();
      KUKRI_NO_UNROLL
      for (int square = 0; works && square < rows.warp; ++square) {
        rows.advance(square);
        arch::sync_warp();
        rows.add_product(square);
      }
      arch::sync_block();
      if (!works) return;
      rows.publish();
      arch::sync_warp();
      rows.store();
    });
  }
};

}  // namespace kukri::blas::detail
