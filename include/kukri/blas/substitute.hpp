// A thread solves with a small lower triangle in shared memory, or multiplies by it. Each column of the triangle has
// room for 16 more bytes.
#pragma once

#include <kukri/blas/strided.hpp>

namespace kukri::blas::detail {

/// Makes column `col` ready for substitute(). A solve keeps the diagonal's Inverse.
template <bool solves, int side, class T>
KUKRI_DEVICE void put_diagonal(arch::SharedAddress square, int col, T diagonal) {
  const Inverse<T> inverse = solves ? Inverse<T>::of(diagonal) : Inverse<T>{1, diagonal};
  const arch::SharedAddress column = square + (col * ((side * sizeof(T)) + 16));
  arch::st_shared(column + (col * sizeof(T)), inverse.rest);
  arch::st_shared(column + (side * sizeof(T)), inverse.boost);
}

/// Only the first `n` rows count, and the rest of `x` may become anything.
template <bool solves, class T, int side>
KUKRI_DEVICE void substitute(T (&x)[side], arch::SharedAddress square, bool unit, int n = side) {
  KUKRI_UNROLL
  for (int step = 0; step < side; ++step) {
    const int j = solves ? step : side - 1 - step;
    if (solves && j % 4 == 0 && j >= n) break;
    const arch::SharedAddress address = square + (j * ((side * sizeof(T)) + 16));
    T column[side];
    load_line(column, address, j);
    T factor = x[j];
    if (kukri::detail::kIsComplex<T> && unit) {  // A complex 1 would make NaN of an infinity.
      factor = solves ? -factor : factor;
    } else if constexpr (solves) {
      x[j] = Inverse<T>{arch::ld_shared<RealOf<T>>(address + (side * sizeof(T))), column[j]}.times(factor);
      factor = -x[j];
    } else {
      x[j] = column[j] * factor;
    }
    KUKRI_UNROLL
    for (int i = j + 1; i < side; ++i) x[i] = fused_add(column[i], factor, x[i]);
  }
}

}  // namespace kukri::blas::detail
