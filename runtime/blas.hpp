// The BLAS routines, as steps: mostly GEMMs, on blocks of the caller's matrices.
#pragma once

#include <kukri/host/routine.hpp>

#include "runtime/steps.hpp"

namespace kukri::runtime {

/// D = alpha A B + beta D. With `lower`, only on and under the diagonal of a D that is no wider than it is tall.
/// A zero alpha leaves A and B unread.
void multiply(Steps& steps, const Scalar& alpha, const AnyConstView& a, const AnyConstView& b, const Scalar& beta,
              const AnyView& d, bool lower = false);

/// `to` = `from`, in its own type, or `to` += `from`.
void copy(Steps& steps, const AnyConstView& from, const AnyView& to, bool adds = false);

/// A triangle of a square view.
struct Triangular {
  AnyConstView a;
  Triangle triangle = Triangle::lower;
  Diagonal diagonal = Diagonal::stored;

  [[nodiscard]] Triangular transposed() const { return {a.transposed(), kukri::transposed(triangle), diagonal}; }
  [[nodiscard]] Triangular adjoint() const { return Triangular{a.conjugated(), triangle, diagonal}.transposed(); }
};

/// Overwrites B with the X of A X = B.
void solve_triangular(Steps& steps, const Triangular& a, const AnyView& b);

/// trsm or trmm.
void apply_triangular(Steps& steps, const RoutineCall& call);

/// Clears the imaginary parts of a square matrix's diagonal. A NaN there would spread to the real part in a product.
void make_diagonal_real(Steps& steps, const AnyView& a);

/// syrk, herk, syr2k or her2k.
void update_triangle(Steps& steps, const RoutineCall& call);

/// symm or hemm.
void multiply_symmetric(Steps& steps, const RoutineCall& call);

/// Where to cut an extent that is over `leaf`: near its middle, at a multiple of `leaf`.
inline int64_t first_half(int64_t extent, int64_t leaf) { return ceil_div(extent, 2 * leaf) * leaf; }

/// The rows, or the columns, from `begin` to before `end`.
template <class View>
View rows_of(const View& view, int64_t begin, int64_t end) {
  return view.block(begin, 0, end - begin, view.cols);
}
template <class View>
View columns_of(const View& view, int64_t begin, int64_t end) {
  return view.block(0, begin, view.rows, end - begin);
}
/// What lies at and beyond an element of the diagonal.
template <class View>
View corner_of(const View& view, int64_t first) {
  return view.block(first, first, view.rows - first, view.cols - first);
}

}  // namespace kukri::runtime
