// A complex number for host and device. cuda::std::complex would double the time it takes to compile a kernel.
#pragma once

#include <kukri/core/macros.hpp>
#include <kukri/core/traits.hpp>

namespace kukri {

/// It has the bytes of cuComplex and std::complex, and views may be made of those too.
template <class T>
struct alignas(2 * sizeof(T)) Complex {
  using Real = T;

  T re;
  T im;

  Complex() = default;
  KUKRI_HOST_DEVICE constexpr Complex(T real, T imaginary = 0) : re(real), im(imaginary) {}

  friend KUKRI_HOST_DEVICE constexpr Complex operator-(Complex x) { return {-x.re, -x.im}; }
  friend KUKRI_HOST_DEVICE constexpr Complex operator+(Complex x, Complex y) { return {x.re + y.re, x.im + y.im}; }
  friend KUKRI_HOST_DEVICE constexpr Complex operator-(Complex x, Complex y) { return {x.re - y.re, x.im - y.im}; }
  friend KUKRI_HOST_DEVICE constexpr Complex operator*(Complex x, Complex y) {
    return {(x.re * y.re) - (x.im * y.im), (x.re * y.im) + (x.im * y.re)};
  }
  friend KUKRI_HOST_DEVICE constexpr Complex operator*(Complex x, T y) { return {x.re * y, x.im * y}; }
  friend KUKRI_HOST_DEVICE constexpr Complex operator*(T x, Complex y) { return y * x; }
  friend KUKRI_HOST_DEVICE constexpr bool operator==(Complex x, Complex y) { return x.re == y.re && x.im == y.im; }
  friend KUKRI_HOST_DEVICE constexpr bool operator!=(Complex x, Complex y) { return !(x == y); }
};

namespace detail {

template <class T>
inline constexpr bool kIsComplex = kOneOf<T, Complex<float>, Complex<double>>;

}  // namespace detail

/// A real number stays as it is.
template <class T>
KUKRI_HOST_DEVICE constexpr T conjugate(T x) {
  if constexpr (detail::kIsComplex<T>) x.im = -x.im;
  return x;
}

}  // namespace kukri
