#include "runtime/blas.hpp"

#include <algorithm>

#include <kukri/gemm/terms.hpp>

namespace kukri::runtime {
namespace {

using blas::detail::Coefficient;
using blas::detail::CopyParams;
using blas::detail::GemvParams;
using blas::detail::Reading;
using blas::detail::TriangularParams;

Coefficient coefficient(const Scalar& scalar, DataType type) {
  return {gemm::detail::constant_of(scalar, type), scalar.view().data};
}

void copy(Steps& steps, const AnyConstView& from, const AnyView& to, const Scalar& alpha, Reading reading,
          bool adds = false) {
  steps.launch({Leaf::Kind::copy, to.type, from.type},
               CopyParams{from, to, coefficient(alpha, to.type), reading, adds});
}

void scale(Steps& steps, const Scalar& alpha, const AnyView& b) {
  if (!alpha.is(1)) copy(steps, b, b, alpha, Reading::plain);
}

/// A deep K is cut into enough slices to fill the GPU, and a second launch adds up their sums.
void gemv(Steps& steps, GemvParams params) {
  const AnyView y = params.y;
  const Leaf leaf{Leaf::Kind::gemv, y.type};
  params.vectors = static_cast<int>(y.cols);
  params.along_k = params.a.cols >= 32 && (y.rows == 1 || detail::order_of(params.a) == Order::row_major);
  const int64_t slices = std::min(ceil_div(int64_t{4} * steps.target().sm_count, params.jobs()),
                                  params.a.cols / (int64_t{64} * params.parts()));
  if (slices <= 1) {
    steps.launch(leaf, params);
    return;
  }
  const Steps::Loan loan(steps);
  const AnyView sums = steps.take(y.type, y.rows, slices * y.cols, y.batch_count);
  AnyConstView of_first = sums;
  of_first.cols = slices;
  of_first.col_stride *= y.cols;
  const GemvParams total{of_first, {}, y, params.alpha, params.beta, params.vectors, 1, sums.col_stride};
  params.y = sums;
  params.slices = static_cast<int>(slices);
  params.alpha = coefficient(1, y.type);
  params.beta = {};
  steps.launch(leaf, params);
  steps.launch(leaf, total);
}

/// The view with its rows, and with `both` its columns too, in reverse order.
template <class View>
View reversed(const View& view, bool both) {
  View result = view.block(view.rows - 1, both ? view.cols - 1 : 0, view.rows, view.cols);
  result.row_stride = -view.row_stride;
  if (both) result.col_stride = -view.col_stride;
  return result;
}

/// One half of B depends on itself alone, and the other on both. A solve does the former first, and a product last.
void apply_triangular(Steps& steps, const Triangular& given, const AnyView& b, bool solves) {
  const auto& [a, triangle, diagonal] = given;
  const bool lower = triangle == Triangle::lower;
  const int64_t n = b.rows;
  const int64_t leaf = TriangularParams::order(b.type);
  if (b.empty()) return;
  if (n <= leaf) {
    steps.launch(
        {solves ? Leaf::Kind::trsm : Leaf::Kind::trmm, b.type},
        TriangularParams{lower ? a : reversed(a, true), lower ? b : reversed(b, false), diagonal == Diagonal::unit});
    return;
  }
  const int64_t cut = first_half(n, leaf);
  const Triangular squares[] = {{a.block(0, 0, cut, cut), triangle, diagonal}, {corner_of(a, cut), triangle, diagonal}};
  const AnyView halves[] = {rows_of(b, 0, cut), rows_of(b, cut, n)};
  const int free = lower ? 0 : 1;
  const int first = solves ? free : 1 - free;
  apply_triangular(steps, squares[first], halves[first], solves);
  multiply(steps, solves ? -1 : 1, lower ? a.block(cut, 0, n - cut, cut) : a.block(0, cut, cut, n - cut), halves[free],
           1, halves[1 - free]);
  apply_triangular(steps, squares[1 - first], halves[1 - first], solves);
}

/// Only squares on the diagonal are mirrored, in the workspace. The other blocks serve twice where they lie.
void multiply_symmetric(Steps& steps, const AnyConstView& a, bool hermitian, const AnyConstView& b, const AnyView& c) {
  constexpr int64_t kLeaf = 2048;
  const Options& options = steps.options();
  const int64_t n = a.rows;
  if (n <= kLeaf) {
    const Steps::Loan loan(steps);
    const AnyView whole = steps.take(a.type, n, n, detail::shares_matrix(a) ? 1 : a.batch_count);
    copy(steps, a, whole, 1, hermitian ? Reading::hermitian : Reading::symmetric);
    multiply(steps, options.alpha, whole, b, options.beta, c);
    return;
  }
  const int64_t cut = first_half(n, 256);
  const AnyConstView under = a.block(cut, 0, n - cut, cut);
  multiply_symmetric(steps, a.block(0, 0, cut, cut), hermitian, rows_of(b, 0, cut), rows_of(c, 0, cut));
  multiply_symmetric(steps, corner_of(a, cut), hermitian, rows_of(b, cut, n), rows_of(c, cut, n));
  multiply(steps, options.alpha, under, rows_of(b, 0, cut), 1, rows_of(c, cut, n));
  multiply(steps, options.alpha, (hermitian ? under.conjugated() : under).transposed(), rows_of(b, cut, n), 1,
           rows_of(c, 0, cut));
}

}  // namespace

void multiply(Steps& steps, const Scalar& alpha, const AnyConstView& a, const AnyConstView& b, const Scalar& beta,
              const AnyView& d, bool lower) {
  constexpr int64_t kFewVectors = 4;
  if (d.empty()) return;
  if (!lower && std::min(d.rows, d.cols) <= kFewVectors) {
    const bool turns = d.rows < d.cols;
    const AnyConstView matrix = turns ? b.transposed() : a;
    gemv(steps, {alpha.is(0) ? columns_of(matrix, 0, 0) : matrix, turns ? a.transposed() : b,
                 turns ? d.transposed() : d, coefficient(alpha, d.type), coefficient(beta, d.type)});
    return;
  }
  gemm::detail::Problem problem{a, b, d, {.alpha = alpha, .beta = beta, .c = d}, {.lower = lower}};
  // The tensor cores' way to f32's accuracy takes a launch more, to split an operand.
  const Precision precision = steps.options().precision;
  const double products =
      static_cast<double>(d.rows) * static_cast<double>(d.cols * d.batch_count) * static_cast<double>(a.cols);
  const bool small = precision == Precision::f32x3 && products < 0x1p27;
  if (a.type == DataType::f32 && !small) problem.options.precision = precision;
  steps.gemm(problem);
}

void copy(Steps& steps, const AnyConstView& from, const AnyView& to, bool adds) {
  copy(steps, from, to, 1, Reading::plain, adds);
}

void solve_triangular(Steps& steps, const Triangular& a, const AnyView& b) { apply_triangular(steps, a, b, true); }

void apply_triangular(Steps& steps, const RoutineCall& call) {
  const Scalar& alpha = steps.options().alpha;
  const Triangular a{call.a, call.triangle, call.diagonal};
  const bool left = call.side == Side::left;
  scale(steps, alpha, call.d);
  if (alpha.is(0)) return;
  apply_triangular(steps, left ? a : a.transposed(), left ? call.d : call.d.transposed(),
                   call.routine == Routine::trsm);
  // A 0 that only the device knows of must also wipe out whatever came of A.
  if (alpha.on_device()) copy(steps, call.d, call.d, alpha, Reading::none);
}

void make_diagonal_real(Steps& steps, const AnyView& a) {
  AnyView diagonal = columns_of(a, 0, 1);
  diagonal.row_stride += diagonal.col_stride;
  copy(steps, diagonal, diagonal, 1, Reading::real);
}

void update_triangle(Steps& steps, const RoutineCall& call) {
  const Options& options = steps.options();
  const bool hermitian = (call.routine == Routine::herk || call.routine == Routine::her2k) && is_complex(call.d.type);
  const bool of_two = call.routine == Routine::syr2k || call.routine == Routine::her2k;
  const auto add = [&](const AnyConstView& a, const AnyConstView& b, const Scalar& beta, const AnyView& c) {
    const bool lower = call.triangle == Triangle::lower;
    multiply(steps, options.alpha, lower ? a : b, (lower ? b : a).transposed(), beta, lower ? c : c.transposed(), true);
  };
  const auto seen = [&](const auto& view) { return hermitian ? view.conjugated() : view; };

  if (hermitian && !options.beta.is(0)) make_diagonal_real(steps, call.d);
  add(call.a, seen(of_two ? call.b : call.a), options.beta, call.d);
  // The conjugate of conj(alpha) B A^H has alpha itself, which may be on the device.
  if (of_two && !options.alpha.is(0)) add(seen(call.b), call.a, 1, seen(call.d));
  if (hermitian) make_diagonal_real(steps, call.d);
}

void multiply_symmetric(Steps& steps, const RoutineCall& call) {
  if (steps.options().alpha.is(0)) {
    scale(steps, steps.options().beta, call.d);
    return;
  }
  const bool hermitian = call.routine == Routine::hemm;
  const bool left = call.side == Side::left;
  const bool lower = call.triangle == Triangle::lower;
  // On the right it is A's transpose that multiplies B's. Transposing a Hermitian matrix conjugates it.
  AnyConstView a = lower ? call.a : call.a.transposed();
  if (hermitian && lower != left) a = a.conjugated();
  multiply_symmetric(steps, a, hermitian, left ? call.b : call.b.transposed(), left ? call.d : call.d.transposed());
}

}  // namespace kukri::runtime
