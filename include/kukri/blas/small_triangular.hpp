// TRSM and TRMM for up to 32 rows. A job is as many columns of B as its group has lanes, and each lane has one.
#pragma once

#include <kukri/blas/small_square.hpp>
#include <kukri/blas/substitute.hpp>

namespace kukri::blas::detail {

template <DataType type, int order, bool solves>
struct SmallTriangular {
  using T = ElementOf<type>;
  using Square = SmallSquare<type, order>;
  static constexpr arch::Launch kLaunch = SmallShape{type, order}.launch(2);

  static KUKRI_DEVICE void run(const TriangularParams& params) {
    const Square of_a(0);
    const Square of_b(1);
    const int lane = Square::lane();
    const auto n = static_cast<int>(params.b.rows);
    const int64_t strips = ceil_div<int64_t>(params.b.cols, order);
    Square::for_each(strips * params.b.batch_count, params.enable_pdl, [&](int64_t job, bool active) {
      const int64_t batch = strips == 1 ? job : job / strips;
      const int64_t first = (job - (batch * strips)) * order;
      const int cols = active ? static_cast<int>(lesser<int64_t>(params.b.cols - first, order)) : 0;
      const Strided<T> a(params.a, batch);
      const Strided<T> b = Strided<T>(params.b, batch).from(0, first);
      of_a.template fetch<Part::under_diagonal>(a, n, n);
      of_b.template fetch<Part::all>(b, n, cols);
      const T diagonal = !params.unit && lane < n ? a.load(lane, lane) : T{1};
      Square::wait();

      T x[order];
      if (kukri::detail::kIsComplex<T> && params.a.conjugate) {
        of_a.read(x, a);
        store_line(of_a.line(lane), x);
      }
      put_diagonal<solves, order>(of_a.line(0), lane, diagonal);
      of_b.read(x, b);
      arch::sync_warp();
      substitute<solves>(x, of_a.line(0), params.unit, n);
      store_line(of_b.line(lane), x);
      of_b.template store<Part::all>(b, n, cols);
    });
  }
};

}  // namespace kukri::blas::detail
