// LU's factorisation of a panel that is too tall for the registers of any LuPanel. The whole GPU takes a column in each
// launch, and leaves its blocks' candidates for the next. Rows stay where they are, as in LuPanel.
#pragma once

#include <kukri/solver/pivot_search.hpp>

namespace kukri::solver::detail {

template <DataType type>
class LuColumns {
  using T = ElementOf<type>;
  using Matrix = blas::detail::Strided<T>;
  static constexpr int kThreads = ColumnParams::kLaunch.threads;
  static constexpr int kWidth = ColumnParams::kWidth;

 public:
  static constexpr arch::Launch kLaunch = ColumnParams::kLaunch;

  static KUKRI_DEVICE void run(const ColumnParams& params) {
    const PanelParams& panel = params.panel;
    const int col = params.column;
    const int thread = arch::thread_index();
    blas::detail::for_each_job(params, [&](int64_t job) {
      const int64_t batch = job / params.parts;
      const auto part = static_cast<int>(job % params.parts);
      // The two sets of candidates are used in turn.
      const auto candidates = [&](int of_column) {
        return static_cast<Candidate*>(params.candidates) + (((2 * batch) + (of_column & 1)) * params.parts);
      };
      int32_t* const pivots = panel.pivots + (batch * panel.pivots_stride) + panel.origin;
      Candidate pivot;
      if (col >= 0) pivot = best_in_block(thread < params.parts ? candidates(col)[thread] : Candidate{}, 0);
      const Candidate next =
          best_in_block(eliminate(params, Matrix(panel.a, batch).as_stored(), part, pivots, pivot), 1);
      if (thread != 0) return;
      candidates(col + 1)[part] = next;
      if (part != 0 || col < 0) return;
      pivots[col] = panel.origin + pivot.position + 1;
      panel.report(batch, pivot.key == 0 ? 1 : 0, col);
    });
  }

 private:
  /// Takes the column out of this thread's rows, and gives the best of those for the next one.
  static KUKRI_DEVICE Candidate eliminate(const ColumnParams& params, const Matrix& a, int part, const int32_t* pivots,
                                          const Candidate& pivot) {
    const int col = params.column;
    const int later = col < 0 ? 1 : static_cast<int>(params.panel.a.cols) - col - 1;
    T u[kWidth];
    int swaps[kWidth];
    KUKRI_UNROLL
    for (int k = 0; k < kWidth; ++k) {
      u[k] = col >= 0 && k <= later ? a.load(pivot.row, col + k) : T{0};
      swaps[k] = k < col ? pivots[k] - 1 - params.panel.origin : (k == col ? pivot.position : k);
    }
    const auto inverse = kukri::detail::Inverse<T>::of(pivot.key == 0 ? T{1} : u[0]);
    Candidate best;
    for (int64_t row = (part * kThreads) + arch::thread_index(); row < params.panel.a.rows;
         row += params.parts * kThreads) {
      auto position = static_cast<int>(row);
      KUKRI_UNROLL
      for (int k = 0; k < kWidth; ++k) {
        if (position == k || position == swaps[k]) position = swaps[k] - position + k;
      }
      if (position <= col) continue;
      const Matrix rest = a.from(row, col);
      T mine[kWidth];
      KUKRI_UNROLL
      for (int k = 0; k < kWidth; ++k) mine[k] = k <= later && col + k >= 0 ? rest.load(0, k) : T{0};
      if (col >= 0) {
        mine[0] = inverse.times(mine[0]);
        KUKRI_UNROLL
        for (int k = 0; k < kWidth; ++k) {
          if (k > 0) mine[k] = kukri::detail::fused_add(-mine[0], u[k], mine[k]);
          if (k <= later) rest.store(0, k, mine[k]);
        }
      }
      const Candidate next = Candidate::of(mine[1], position, static_cast<int>(row));
      if (next.beats(best)) best = next;
    }
    return best;
  }

  /// The whole block calls it, for each `turn` of a job.
  static KUKRI_DEVICE Candidate best_in_block(const Candidate& mine, int turn) {
    constexpr int kWarps = kThreads / arch::kWarpThreads;
    const auto slot = [&](int warp) { return arch::shared_memory() + (((turn * kWarps) + warp) * sizeof(Candidate)); };
    const Candidate of_warp = best_among<T, arch::kWarpThreads>(mine);
    if (tile::lane_index() == 0) arch::st_shared(slot(arch::thread_index() >> 5), of_warp);
    arch::sync_block();
    return best_among<T, kWarps>(arch::ld_shared<Candidate>(slot(arch::thread_index() % kWarps)));
  }
};

}  // namespace kukri::solver::detail
