// TRSM and TRMM: kernels of their own for squares on the diagonal, and GEMMs for the rest.
#include <algorithm>

#include <kukri/blas/params.hpp>

#include "runtime/ops/blas/blas.hpp"

namespace kukri::runtime {
namespace {

using blas::detail::SmallShape;
using blas::detail::TriangularParams;

constexpr KernelTemplate kTrsm{"blas", "triangular", "TriangularSolve", "TriangularParams"};
constexpr KernelTemplate kTrmm{"blas", "triangular", "TriangularMultiply", "TriangularParams"};
constexpr KernelTemplate kSmallTriangular{"blas", "small_triangular", "SmallTriangular", "TriangularParams"};

/// The view with its rows, and with `both` its columns too, in reverse order.
template <class View>
View reversed(const View& view, bool both) {
  View result = view.block(view.rows - 1, both ? view.cols - 1 : 0, view.rows, view.cols);
  result.row_stride = -view.row_stride;
  if (both) result.col_stride = -view.col_stride;
  return result;
}

/// The kernels take only a lower triangle, which an upper one is when read backwards.
TriangularParams params_of(const Triangular& a, const AnyView& b) {
  const bool lower = a.triangle == Triangle::lower;
  return {lower ? a.a : reversed(a.a, true), lower ? b : reversed(b, false), a.diagonal == Diagonal::unit};
}

void launch_squares(RoutineContext& routine, const TriangularParams& params, int order, bool solves) {
  const DataType type = params.b.type;
  routine.context.launch(jit_kernel(solves ? kTrsm : kTrmm, TriangularParams::launch(type, order), type, order),
                         params);
}

/// One half of B depends on itself alone, and the other on both. A solve does the former first, and a product last.
void apply_in_halves(RoutineContext& routine, const Triangular& given, const AnyView& b, bool solves) {
  const auto& [a, triangle, diagonal] = given;
  const bool lower = triangle == Triangle::lower;
  const int64_t n = b.rows;
  const int leaf = TriangularParams::order(b.type);
  if (b.empty()) return;
  if (n <= SmallShape::kMaxOrder) {
    const SmallShape shape = SmallShape::of(b.type, n);
    const int64_t groups = ceil_div<int64_t>(b.cols, shape.order) * b.batch_count;
    routine.context.launch(jit_kernel(kSmallTriangular, shape.launch(2), b.type, shape.order, solves),
                           params_of(given, b), ceil_div<int64_t>(groups, shape.per_block()));
    return;
  }
  if (n <= leaf) return launch_squares(routine, params_of(given, b), n <= 64 ? 64 : leaf, solves);
  const int64_t cut = first_half(n, leaf);
  const Triangular squares[] = {{a.block(0, 0, cut, cut), triangle, diagonal}, {corner_of(a, cut), triangle, diagonal}};
  const AnyView halves[] = {rows_of(b, 0, cut), rows_of(b, cut, n)};
  const int free = lower ? 0 : 1;
  const int first = solves ? free : 1 - free;
  apply_in_halves(routine, squares[first], halves[first], solves);
  multiply(routine, solves ? -1 : 1, lower ? a.block(cut, 0, n - cut, cut) : a.block(0, cut, cut, n - cut),
           halves[free], 1, halves[1 - free]);
  apply_in_halves(routine, squares[1 - first], halves[1 - first], solves);
}

/// One launch multiplies by all the squares on the diagonal, and keeps a copy of B. One GEMM adds the rest from that.
/// No zero of the other triangle meets an element of B, which may be infinite.
void multiply_in_two_launches(RoutineContext& routine, const Triangular& a, const AnyView& b) {
  const bool lower = a.triangle == Triangle::lower;
  const int64_t n = b.rows;
  const int side = n <= 2048 ? 64 : TriangularParams::order(b.type);
  const int64_t last = round_up<int64_t>(n, side) - side;
  const Context::Scope scope(routine.context);
  const bool by_rows = detail::order_of(b) == Order::row_major;
  AnyView kept = routine.context.allocate(b.type, by_rows ? b.cols : n, by_rows ? n : b.cols, b.batch_count);
  if (by_rows) kept = kept.transposed();

  TriangularParams params = params_of(a, b);
  params.squares = static_cast<int>(last / side) + 1;
  params.skew = lower ? 0 : static_cast<int>(last + side - n);
  params.copy = lower ? kept : reversed(kept, false);
  launch_squares(routine, params, side, false);
  if (lower) {
    multiply(routine, 1, a.a.block(side, 0, n - side, last), rows_of(kept, 0, last), 1, rows_of(b, side, n),
             {.square = side});
  } else {
    multiply(routine, 1, a.a.block(0, side, last, n - side), rows_of(kept, side, n), 1, rows_of(b, 0, last),
             {.square = side, .upper_a = true});
  }
}

}  // namespace

void solve_triangular(RoutineContext& routine, const Triangular& a, const AnyView& b) {
  apply_in_halves(routine, a, b, true);
}

void multiply_triangular(RoutineContext& routine, const Triangular& a, const AnyView& b) {
  constexpr double kLargestCopy = 1 << 29;
  const double column_bytes = static_cast<double>(b.rows * b.batch_count) * size_of(b.type);
  const int64_t width = static_cast<int64_t>(kLargestCopy / std::max(column_bytes, 1.0)) / 256 * 256;
  if (b.rows <= TriangularParams::order(b.type) || b.cols <= kFewVectors || width == 0)
    return apply_in_halves(routine, a, b, false);
  for (int64_t first = 0; first < b.cols; first += width) {
    multiply_in_two_launches(routine, a, columns_of(b, first, std::min(first + width, b.cols)));
  }
}

}  // namespace kukri::runtime
