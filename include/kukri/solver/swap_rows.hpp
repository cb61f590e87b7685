// The kernel that applies LAPACK's pivots to a matrix.
#pragma once

#include <kukri/blas/strided.hpp>
#include <kukri/solver/params.hpp>

namespace kukri::solver::detail {

/// Swaps depend on each other, but the moves that they add up to do not. So each thread follows one of a chunk's rows
/// back through its swaps, and then the block moves all those rows at once.
template <DataType type>
class SwapRows {
  using T = ElementOf<type>;
  static constexpr int kChunk = SwapParams::kChunk;
  static constexpr int kColumns = SwapParams::kColumns;

 public:
  static constexpr arch::Launch kLaunch = SwapParams::kLaunch;

  static KUKRI_DEVICE void run(const SwapParams& params) {
    blas::detail::for_each_job(params, [&](int64_t job) {
      const int64_t batch = job / params.strips();
      const int64_t col = job % params.strips() * kColumns;
      const int32_t* const pivots = params.pivots + (batch * params.pivots_stride);
      const auto strip = blas::detail::Strided<T>(params.a, batch).as_stored().from(0, col);
      const auto cols = static_cast<int>(params.a.cols - col);
      if (params.checks && !are_in_range(params, pivots)) {
        fill_with_nan(strip, params.a.rows, cols);
        return;
      }
      const int chunks = ceil_div(params.count, kChunk);
      for (int i = 0; i < chunks; ++i) {
        find_moves(params, pivots, (params.backwards ? chunks - 1 - i : i) * kChunk);
        move(strip, cols);
      }
    });
  }

 private:
  struct alignas(8) Move {
    int from;
    int to;
  };

  static KUKRI_DEVICE arch::SharedAddress partner_of(int swap) { return arch::shared_memory() + (4 * swap); }
  static KUKRI_DEVICE arch::SharedAddress move_of(int index) { return partner_of(kChunk) + (index * sizeof(Move)); }

  /// The whole block gets one answer.
  static KUKRI_DEVICE bool are_in_range(const SwapParams& params, const int32_t* pivots) {
    const int thread = arch::thread_index();
    int faults = 0;
    for (int64_t row = thread; row < params.count; row += kLaunch.threads) {
      const int64_t partner = int64_t{pivots[row]} - 1 - params.origin;
      faults |= partner < row || partner >= params.a.rows ? 1 : 0;
    }
    arch::st_shared(arch::shared_memory() + thread, static_cast<uint8_t>(faults));
    arch::sync_block();
    for (int byte = 0; byte < kLaunch.threads; byte += 4) faults |= arch::ld_shared<int>(arch::shared_memory() + byte);
    arch::sync_block();
    return faults == 0;
  }

  static KUKRI_DEVICE void fill_with_nan(const blas::detail::Strided<T>& a, int64_t rows, int cols) {
    const auto nan = static_cast<blas::detail::RealOf<T>>(from_bits<float>(0x7fc00000U));
    const T value = T{1} * nan;  // Both parts of a complex number.
    const int col = arch::thread_index() % kColumns;
    if (col >= cols) return;
    for (int64_t row = arch::thread_index() / kColumns; row < rows; row += kLaunch.threads / kColumns)
      a.store(row, col, value);
  }

  /// A row that is named twice is moved twice, to the same effect.
  static KUKRI_DEVICE void find_moves(const SwapParams& params, const int32_t* pivots, int first) {
    const int thread = arch::thread_index();
    const int count = lesser(kChunk, params.count - first);
    if (thread < count) arch::st_shared(partner_of(thread), pivots[first + thread] - 1 - params.origin);
    arch::sync_block();
    Move move{};
    if (const int swap = thread % kChunk; swap < count) {
      move.from = move.to = thread < kChunk ? first + swap : arch::ld_shared<int>(partner_of(swap));
      for (int i = 0; i < count; ++i) {
        const int undone = params.backwards ? i : count - 1 - i;
        const int partner = arch::ld_shared<int>(partner_of(undone));
        move.from = move.from == partner ? first + undone : (move.from == first + undone ? partner : move.from);
      }
    }
    arch::st_shared(move_of(thread), move);
    arch::sync_block();
  }

  static KUKRI_DEVICE void move(const blas::detail::Strided<T>& a, int cols) {
    const int thread = arch::thread_index();
    const auto col = [&](int i) { return a.by_columns() ? i : thread % kColumns; };
    const auto move = [&](int i) {
      const int index = a.by_columns() ? thread : (thread / kColumns) + (i * kLaunch.threads / kColumns);
      return col(i) < cols ? arch::ld_shared<Move>(move_of(index)) : Move{};
    };
    T held[kColumns] = {};
    KUKRI_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      if (const Move mine = move(i); mine.from != mine.to) held[i] = a.load(mine.from, col(i));
    }
    arch::sync_block();
    KUKRI_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      if (const Move mine = move(i); mine.from != mine.to) a.store(mine.to, col(i), held[i]);
    }
  }
};

}  // namespace kukri::solver::detail
