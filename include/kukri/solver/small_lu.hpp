// LU's factorisation of up to 32 rows and columns. Each lane has a row, and each pivot's goes round in shared memory.
#pragma once

#include <kukri/blas/small_square.hpp>
#include <kukri/solver/pivot_search.hpp>

namespace kukri::solver::detail {

/// The panel is no wider than it is tall. Its rows end up in their new places.
template <DataType type, int order>
class SmallLu {
  using T = ElementOf<type>;
  using Square = blas::detail::SmallSquare<type, order>;
  using Part = blas::detail::Part;

 public:
  static constexpr arch::Launch kLaunch = blas::detail::SmallShape{type, order}.launch(1);

  static KUKRI_DEVICE void run(const PanelParams& params) {
    const Square square;
    const int row = Square::lane();
    const auto cols = static_cast<int>(params.a.cols);
    Square::for_each(params.jobs(), params.enable_pdl, [&](int64_t batch, bool active) {
      const blas::detail::Strided<T> a(params.a, batch);
      const int rows = active ? static_cast<int>(params.a.rows) : 0;
      square.template fetch<Part::all, true>(a, rows, cols);
      Square::wait();
      T mine[order];
      square.read(mine, a);
      arch::sync_warp();

      int position = row;  // See Candidate.
      int my_pivot = 0;
      int failure = 0;
      KUKRI_UNROLL
      for (int j = 0; j < order; ++j) {
        if (j >= cols) break;
        const int pivot =
            best_position(position >= j && row < rows ? Candidate::of(mine[j], position, 0) : Candidate{});
        if (position == pivot) blas::detail::store_line(square.line(j), mine, j);
        if (row == j) my_pivot = pivot;
        if (active && (position == j || position == pivot)) position = j + pivot - position;
        arch::sync_warp();
        T u[order];
        blas::detail::load_line(u, square.line(j), j);
        const bool zero = u[j] == T{0};
        if (failure == 0 && zero) failure = j + 1;
        if (position <= j) continue;
        mine[j] = kukri::detail::Inverse<T>::of(zero ? T{1} : u[j]).times(mine[j]);
        KUKRI_UNROLL
        for (int k = j + 1; k < order; ++k) mine[k] = kukri::detail::fused_add(-mine[j], u[k], mine[k]);
      }
      arch::sync_warp();
      blas::detail::store_line(square.line(position), mine);
      square.template store<Part::all, true>(a, rows, cols);
      if (active && row < cols)
        params.pivots[(batch * params.pivots_stride) + params.origin + row] = params.origin + my_pivot + 1;
      if (active && row == 0) params.report(batch, failure);
    });
  }

 private:
  static KUKRI_DEVICE int best_position(const Candidate& mine) {
    if constexpr (order == arch::kWarpThreads) {
      return arch::shfl_sync(mine.position, best_lane<T>(mine));
    } else {
      return best_among<T, order>(mine).position;
    }
  }
};

}  // namespace kukri::solver::detail
