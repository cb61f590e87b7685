// Stream output of coordinates, and input of narrow floats. Numbers print as the float or int that they convert to.
#pragma once

#include <cutlass/array.h>
#include <cutlass/gemm/gemm.h>
#include <cutlass/numeric_types.h>

#include <iostream>

namespace cutlass::detail {

template <class T>
std::istream& operator>>(std::istream& in, NarrowFloat<T>& number) {
  if (double value = 0; in >> value) number = value;
  return in;
}

/// 8-bit integers print as numbers, and not as characters.
template <class T>
auto printable(const T& value) {
  if constexpr (std::is_integral_v<T>) {
    return +value;
  } else {
    return value;
  }
}

}  // namespace cutlass::detail

// An operator is looked for in its operand's own namespace.
namespace kukri {

template <int Rank, class Index, class LongIndex>
std::ostream& operator<<(std::ostream& out, const Coord<Rank, Index, LongIndex>& coord) {
  for (int i = 0; i < Rank; ++i) out << (i > 0 ? ", " : "") << coord[i];
  return out;
}

template <class T, int N>
std::ostream& operator<<(std::ostream& out, const Array<T, N>& array) {
  for (int i = 0; i < N; ++i) out << (i > 0 ? ", " : "") << cutlass::detail::printable<T>(array[i]);
  return out;
}

}  // namespace kukri
