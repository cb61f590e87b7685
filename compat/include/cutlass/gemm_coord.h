// The three extents of a product, at run time and at compile time.
#pragma once

#include <cutlass/coord.h>

namespace cutlass::gemm {

struct GemmCoord : kukri::detail::NamedCoord<GemmCoord, 3, int> {
  static constexpr int kM = 0;
  static constexpr int kN = 1;
  static constexpr int kK = 2;

  constexpr GemmCoord() = default;
  CUTLASS_HOST_DEVICE constexpr GemmCoord(const Base& coord) : NamedCoord(coord) {}
  template <detail::Integer M, detail::Integer N, detail::Integer K>
  CUTLASS_HOST_DEVICE constexpr GemmCoord(M m, N n, K k) : NamedCoord(make_Coord(narrow(m), narrow(n), narrow(k))) {}

  CUTLASS_HOST_DEVICE constexpr int& m() { return at(kM); }
  CUTLASS_HOST_DEVICE constexpr const int& m() const { return at(kM); }
  CUTLASS_HOST_DEVICE constexpr int& n() { return at(kN); }
  CUTLASS_HOST_DEVICE constexpr const int& n() const { return at(kN); }
  CUTLASS_HOST_DEVICE constexpr int& k() { return at(kK); }
  CUTLASS_HOST_DEVICE constexpr const int& k() const { return at(kK); }

  CUTLASS_HOST_DEVICE constexpr Coord<2> mn() const { return make_Coord(m(), n()); }
  CUTLASS_HOST_DEVICE constexpr Coord<2> mk() const { return make_Coord(m(), k()); }
  CUTLASS_HOST_DEVICE constexpr Coord<2> kn() const { return make_Coord(k(), n()); }
  CUTLASS_HOST_DEVICE constexpr Coord<2> nm() const { return make_Coord(n(), m()); }
  CUTLASS_HOST_DEVICE constexpr Coord<2> km() const { return make_Coord(k(), m()); }
  CUTLASS_HOST_DEVICE constexpr Coord<2> nk() const { return make_Coord(n(), k()); }
  CUTLASS_HOST_DEVICE constexpr Coord<3> mnk() const { return *this; }

 private:
  /// An extent that no int holds becomes -1, which every GEMM refuses.
  template <class T>
  CUTLASS_HOST_DEVICE static constexpr int narrow(T extent) {
    const auto narrowed = static_cast<int>(extent);
    return static_cast<T>(narrowed) == extent ? narrowed : -1;
  }
};

template <int M = 1, int N = 1, int K = 1>
struct GemmShape {
  static constexpr int kM = M;
  static constexpr int kN = N;
  static constexpr int kK = K;
  static constexpr int kMN = M * N;
  static constexpr int kMK = M * K;
  static constexpr int kKN = K * N;
  static constexpr int kMNK = M * N * K;
  static constexpr int kCount = kMNK;

  CUTLASS_HOST_DEVICE static constexpr Coord<3> toCoord() { return make_Coord(M, N, K); }
};

}  // namespace cutlass::gemm
