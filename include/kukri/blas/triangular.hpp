// The kernels at the bottom of TRSM and TRMM. They substitute, and invert no block, so TRSM is backward stable.
#pragma once

#include <kukri/blas/params.hpp>
#include <kukri/blas/strided.hpp>
#include <kukri/blas/substitute.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::blas::detail {

/// The elements of a tile that one lane moves between global and shared memory, so that its warp's accesses coalesce.
struct Walk {
  int row;
  int col;
  int down;  ///< From one to the next. Either this or `across` is 0, and the other 1 or 2.
  int across;

  /// For lanes that run along lines of 16.
  static KUKRI_DEVICE Walk in_halves(bool by_columns) {
    const int inner = tile::lane_index() & 15;
    const int outer = tile::lane_index() >> 4;
    return by_columns ? Walk{inner, outer, 0, 2} : Walk{outer, inner, 2, 0};
  }

  /// How many of them lie in the first rows and columns.
  [[nodiscard]] KUKRI_DEVICE int count(int rows, int cols) const {
    if (row >= rows || col >= cols) return 0;
    return ((down != 0 ? rows - row - 1 : cols - col - 1) >> (down + across - 1)) + 1;
  }
  template <class T>
  [[nodiscard]] KUKRI_DEVICE Strided<T> in(const Strided<T>& matrix) const {
    return matrix.from(row, col).stepping(down, across);
  }
  [[nodiscard]] KUKRI_DEVICE int offset(int i, int row_bytes, int col_bytes) const {
    return (row * row_bytes) + (col * col_bytes) + (i * ((down * row_bytes) + (across * col_bytes)));
  }
};

/// A warp's 16 rows of a job. Each lane keeps a column of them in registers, and reads A from shared memory, a
/// square at a time. The next square is on its way while one is used.
template <DataType type, int order, bool solves>
class TriangularRows {
  using T = ElementOf<type>;
  using Params = TriangularParams;
  static constexpr int kSide = Params::kSide;
  static constexpr int kColumnBytes = Params::column_bytes(type);
  static constexpr int kSquareBytes = kSide * kColumnBytes;
  static constexpr int kEach = kSide * kSide / arch::kWarpThreads;

 public:
  KUKRI_DEVICE TriangularRows(const Params& params, int64_t job) : TriangularRows(params, Job::of(params, job)) {}

  /// Puts square `square` of this warp's row where add_product() takes it, and asks for the next.
  KUKRI_DEVICE void advance(int square) {
    arch::sync_warp();
    put(kSquareBytes);
    if (square + 1 < warp) fetch<false>(square + 1);
  }

  /// Adds that square times the rows that its warp has published, or in a solve subtracts that.
  KUKRI_DEVICE void add_product(int square) {
    // The kernel is short, so it fetches most of its code for the first time.
    constexpr int kUnrolled = kukri::detail::kIsComplex<T> ? 4 : kSide;
    KUKRI_NO_UNROLL
    for (int first = 0; first < kSide; first += kUnrolled) {
      KUKRI_UNROLL
      for (int j = 0; j < kUnrolled; ++j) {
        T column[kSide];
        load_line(column, memory_of(warp) + kSquareBytes + ((first + j) * kColumnBytes));
        const T x = arch::ld_shared<T>(element_of(square, first + j, tile::lane_index()));
        KUKRI_UNROLL
        for (int i = 0; i < kSide; ++i) x_[i] = fused_add(column[i], solves ? -x : x, x_[i]);
      }
    }
  }

  /// Solves with the square on the diagonal, or multiplies by it.
  KUKRI_DEVICE void apply_diagonal() { substitute<solves>(x_, memory_of(warp), unit_); }

  KUKRI_DEVICE void publish() const {
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) arch::st_shared(element_of(warp, i, tile::lane_index()), x_[i]);
  }

  /// Writes what has been published.
  KUKRI_DEVICE void store() const { store_to(b_); }

  const int warp;
  const int warps;  ///< Those that have rows.

 private:
  struct Job {
    int64_t batch;
    int first_row;
    int rows;
    int first_col;

    static KUKRI_DEVICE Job of(const Params& params, int64_t index) {
      const int64_t of_all = index < params.strips() ? 0 : index / params.strips();
      const int64_t batch = solves || params.squares == 1 ? of_all : of_all / params.squares;
      const int64_t top = solves ? 0 : ((of_all - (batch * params.squares)) * order) - params.skew;
      const auto first_row = static_cast<int>(greater<int64_t>(top, 0));
      return {batch, first_row, static_cast<int>(lesser(top + order, params.b.rows)) - first_row,
              static_cast<int>(index - (of_all * params.strips())) * Params::kColumns};
    }
  };

  KUKRI_DEVICE TriangularRows(const Params& params, const Job& job)
      : warp(tile::warp_index()),
        warps(ceil_div(job.rows, kSide)),
        rows_(job.rows - (warp * kSide)),
        a_(Strided<T>(params.a, job.batch).from(job.first_row + (warp * kSide), job.first_row)),
        b_(Strided<T>(params.b, job.batch).from(job.first_row + (warp * kSide), job.first_col)),
        in_a_(Walk::in_halves(a_.by_columns())),
        in_b_(b_.by_columns() ? Walk::in_halves(true) : Walk{0, tile::lane_index(), 1, 0}),
        count_in_b_(in_b_.count(rows_, static_cast<int>(params.b.cols) - job.first_col)),
        unit_(params.unit) {
    if (warp >= warps) return;
    load();
    if (!solves && params.copy.present()) {
      store_to(Strided<T>(params.copy, job.batch).from(job.first_row + (warp * kSide), job.first_col));
    }
  }

  KUKRI_DEVICE void store_to(const Strided<T>& rows) const {
    const Strided<T> b = in_b_.in(rows);
    T values[kSide];
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) values[i] = arch::ld_shared<T>(place_in_b(i));
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) {
      if (i < count_in_b_) b.store(i, 0, values[i]);
    }
  }

  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress memory_of(int of_warp) const {
    return memory_ + (of_warp * Params::warp_bytes(type));
  }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress element_of(int of_warp, int row, int col) const {
    return memory_of(of_warp) + (2 * kSquareBytes) + (row * Params::row_bytes(type)) + (col * sizeof(T));
  }

  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress place_in_b(int i) const {
    return element_of(warp, 0, 0) + in_b_.offset(i, Params::row_bytes(type), sizeof(T));
  }

  /// Of the square on the diagonal it takes only what lies under that.
  template <bool on_diagonal>
  KUKRI_DEVICE void fetch(int square) {
    const Strided<T> a = in_a_.in(a_.as_stored().from(0, square * kSide));
    const int count = in_a_.count(rows_, kSide);
    KUKRI_UNROLL
    for (int i = 0; i < kEach; ++i) {
      coming_[i] = i < count && (!on_diagonal || in_a_.offset(i, 1, -1) > 0) ? a.load(i, 0) : T{0};
    }
  }
  KUKRI_DEVICE void put(int offset) const {
    KUKRI_UNROLL
    for (int i = 0; i < kEach; ++i) {
      arch::st_shared(memory_of(warp) + offset + in_a_.offset(i, sizeof(T), kColumnBytes), a_.seen(coming_[i]));
    }
  }

  KUKRI_DEVICE void load() {
    const int lane = tile::lane_index();
    const T diagonal = !unit_ && lane < lesser(rows_, kSide) ? a_.as_stored().load(lane, (warp * kSide) + lane) : T{1};
    fetch<true>(warp);
    const Strided<T> b = in_b_.in(b_.as_stored());
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) x_[i] = i < count_in_b_ ? b.load(i, 0) : T{0};
    put(0);
    if (warp > 0) fetch<false>(0);
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) arch::st_shared(place_in_b(i), b_.seen(x_[i]));
    arch::sync_warp();
    if (lane < kSide) put_diagonal<solves, kSide>(memory_of(warp), lane, a_.seen(diagonal));
    KUKRI_UNROLL
    for (int i = 0; i < kSide; ++i) x_[i] = arch::ld_shared<T>(element_of(warp, i, lane));
    arch::sync_warp();
  }

  int rows_;
  Strided<T> a_;
  Strided<T> b_;
  Walk in_a_;
  Walk in_b_;
  int count_in_b_;
  bool unit_;
  arch::SharedAddress memory_ = tile::detail::shared_start();
  T x_[kSide] = {};
  T coming_[kEach] = {};
};

/// The warps solve their rows in turn, and after each turn the later warps take those rows out of their own.
template <DataType type, int order>
struct TriangularSolve {
  static constexpr arch::Launch kLaunch = TriangularParams::launch(type, order);

  static KUKRI_DEVICE void run(const TriangularParams& params) {
    for_each_job(params, [&](int64_t job) {
      TriangularRows<type, order, true> rows(params, job);
      if (rows.warp >= rows.warps) return;
      // Each turn ends at a barrier of its own, for the warps from its own on.
      const auto threads_at = [&](int turn) { return (rows.warps - turn) * arch::kWarpThreads; };
      KUKRI_NO_UNROLL
      for (int turn = 0; turn < rows.warp; ++turn) {
        rows.advance(turn);
        arch::bar_sync(1 + turn, threads_at(turn));
        rows.add_product(turn);
      }
      rows.apply_diagonal();
      rows.publish();
      arch::bar_arrive(1 + rows.warp, threads_at(rows.warp));
      arch::sync_warp();
      rows.store();
    });
  }
};

template <DataType type, int order>
struct TriangularMultiply {
  static constexpr arch::Launch kLaunch = TriangularParams::launch(type, order);

  static KUKRI_DEVICE void run(const TriangularParams& params) {
    for_each_job(params, [&](int64_t job) {
      TriangularRows<type, order, false> rows(params, job);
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
