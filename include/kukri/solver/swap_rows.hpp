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
      const int chunks = ceil_div(params.count, kChunk);
      for (int i = 0; i < chunks; ++i) {
        find_moves(params, params.pivots + (batch * params.pivots_stride),
                   (params.backwards ? chunks - 1 - i : i) * kChunk);
        move(blas::detail::Strided<T>(params.a, batch).from(0, col), static_cast<int>(params.a.cols - col));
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

  /// A row that is named twice is moved twice, to the same effect.
  static KUKRI_DEVICE void find_moves(const SwapParams& params, const int32_t* pivots, int first) {
    const int thread = arch::thread_index();
    const int count = lesser(kChunk, params.count - first);
    if (thread < count) {
      const int64_t partner = int64_t{pivots[first + thread]} - 1 - params.origin;
      arch::st_shared(partner_of(thread),
                      partner >= 0 && partner < params.a.rows ? static_cast<int>(partner) : first + thread);
    }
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
