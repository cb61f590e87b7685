// Arithmetic that reads the same for real and complex numbers.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/core/complex.hpp>

namespace kukri::detail {

/// x * y + z. It names its fused operations, so that no two kernels contract it differently.
template <class T>
KUKRI_DEVICE T fused_add(T x, T y, T z) {
  if constexpr (kIsComplex<T>) {
    return {fused_add(-x.im, y.im, fused_add(x.re, y.re, z.re)), fused_add(x.im, y.re, fused_add(x.re, y.im, z.im))};
  } else {
    return multiply_add(x, y, z);
  }
}

template <class T>
KUKRI_DEVICE auto real_part(T x) {
  if constexpr (kIsComplex<T>) {
    return x.re;
  } else {
    return x;
  }
}

template <class T>
using RealOf = Conditional<kOneOf<T, float, Complex<float>>, float, double>;

/// For a complex number it is |re| + |im|, by which LAPACK chooses pivots.
template <class T>
KUKRI_DEVICE RealOf<T> magnitude(T x) {
  if constexpr (kIsComplex<T>) {
    return magnitude(x.re) + magnitude(x.im);
  } else if constexpr (kSame<T, float>) {
    return fabsf(x);
  } else {
    return fabs(x);
  }
}

template <class Real>
KUKRI_DEVICE Real square_root(Real x) {
  if constexpr (kSame<Real, float>) {
    return sqrtf(x);
  } else {
    return sqrt(x);
  }
}

/// 1 / sqrt(x) within a unit or two in the last place. It has no branch, so the compiler can work around its latency.
template <class Real>
KUKRI_DEVICE Real inverse_root(Real x) {
  const bool tiny = x < (kSame<Real, float> ? Real{0x1p-126} : static_cast<Real>(0x1p-1022));
  const Real y = tiny ? arch::rsqrt_approx(x * Real{0x1p64}) * Real{0x1p32} : arch::rsqrt_approx(x);
  if constexpr (kSame<Real, float>) {
    return y == 0 ? y : fmaf(fmaf(-x * y, y, 1), y / 2, y);
  } else {
    const Real error = fma(-x * y, y, 1.0);
    return y == 0 ? y : fma(fma(error, 0.375, 0.5), y * error, y);
  }
}

/// Divides many numbers by one. The reciprocal of a subnormal number may overflow, so it comes in two factors.
template <class T>
struct Inverse {
  using Real = RealOf<T>;

  Real boost;
  T rest;

  static KUKRI_DEVICE Real boost_for(Real magnitude) {
    constexpr Real kTiny = kSame<Real, float> ? 0x1p-120 : 0x1p-1000;
    return magnitude < kTiny ? Real{0x1p64} : Real{1};
  }

  /// For a complex number it has no branch, so the compiler can work around its latency.
  static KUKRI_DEVICE Inverse of(T x) {
    const Real boost = boost_for(magnitude(x));
    x = x * boost;
    if constexpr (kIsComplex<T>) {
      // A power of two keeps the squares in range. It is the inverse of the larger part's, but never subnormal.
      constexpr BitsOf<Real> kUnit = BitsOf<Real>{1} << (kSame<Real, float> ? 23 : 52);
      constexpr BitsOf<Real> kLargest = (kSame<Real, float> ? 254 : 2046) * kUnit;
      const BitsOf<Real> exponent = to_bits(greater(magnitude(x.re), magnitude(x.im))) / kUnit * kUnit;
      const auto scale = bit_cast<Real>(kLargest - lesser(exponent, kLargest - kUnit));
      x = x * scale;
      const Real square = fused_add(x.re, x.re, x.im * x.im);
      Real y = arch::rcp_approx(static_cast<float>(square));
      KUKRI_UNROLL
      for (int bits = 16; bits < 8 * static_cast<int>(sizeof(Real)); bits *= 2)
        y = fused_add(fused_add(-square, y, Real{1}), y, y);
      return {boost, conjugate(x) * y * scale};
    } else {
      return {boost, 1 / x};
    }
  }

  [[nodiscard]] KUKRI_DEVICE T times(T x) const { return x * boost * rest; }
};

}  // namespace kukri::detail
