// Cholesky's factorisation of up to 32 rows. Each lane has a row, and each finished column goes round in shared memory.
#pragma once

#include <kukri/blas/small_square.hpp>
#include <kukri/solver/params.hpp>

namespace kukri::solver::detail {

template <DataType type, int order>
struct SmallCholesky {
  using T = ElementOf<type>;
  using Real = kukri::detail::RealOf<T>;
  using Square = blas::detail::SmallSquare<type, order>;
  using Part = blas::detail::Part;
  static constexpr arch::Launch kLaunch = blas::detail::SmallShape{type, order}.launch(1);

  static KUKRI_DEVICE void run(const PanelParams& params) {
    const Square square;
    const int row = Square::lane();
    const auto n = static_cast<int>(params.a.rows);
    Square::for_each(params.jobs(), params.enable_pdl, [&](int64_t batch, bool active) {
      const blas::detail::Strided<T> a(params.a, batch);
      square.template fetch<Part::lower, true>(a, active ? n : 0, n);
      Square::wait();
      T mine[order];
      square.read(mine, a);
      arch::sync_warp();

      int failure = 0;
      Real my_pivot = 0;
      KUKRI_UNROLL
      for (int j = 0; j < order; ++j) {
        if (j >= n) break;
        const Real pivot = arch::shfl_sync(kukri::detail::real_part(mine[j]), tile::lane_index() - row + j);
        if (failure == 0 && !(pivot > 0)) failure = j + 1;
        if (row == j) my_pivot = pivot;
        const T l = mine[j] * kukri::detail::inverse_root(pivot);
        arch::st_shared(square.element(j, row), l);
        arch::sync_warp();
        T column[order];
        blas::detail::load_line(column, square.line(j), j + 1);
        KUKRI_UNROLL
        for (int k = j + 1; k < order; ++k) mine[k] = kukri::detail::fused_add(-l, conjugate(column[k]), mine[k]);
      }
      arch::sync_warp();
      arch::st_shared(square.element(row, row), T{kukri::detail::square_root(my_pivot)});
      square.template store<Part::lower>(a, active ? n : 0, n);
      if (active && row == 0) params.report(batch, failure);
    });
  }
};

}  // namespace kukri::solver::detail
