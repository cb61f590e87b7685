// A number that carries its derivative. The backward pass gives one to the user's change of the scores, and so learns
// how the new score depends on the old.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

#include <kukri/core/macros.hpp>

namespace kukri::attention {

/// It does not convert to a float, so a function that has no derivative here fails to compile.
struct Dual {
  float value = 0;
  float slope = 0;

  constexpr Dual() = default;
  KUKRI_HOST_DEVICE constexpr Dual(float constant) : value(constant) {}
  KUKRI_HOST_DEVICE constexpr Dual(float number, float derivative) : value(number), slope(derivative) {}

  friend KUKRI_HOST_DEVICE Dual operator-(Dual x) { return {-x.value, -x.slope}; }
  friend KUKRI_HOST_DEVICE Dual operator+(Dual x, Dual y) { return {x.value + y.value, x.slope + y.slope}; }
  friend KUKRI_HOST_DEVICE Dual operator-(Dual x, Dual y) { return x + -y; }
  friend KUKRI_HOST_DEVICE Dual operator*(Dual x, Dual y) {
    return {x.value * y.value, (x.slope * y.value) + (x.value * y.slope)};
  }
  /// With a constant, nothing is spent on its slope, and an infinity makes no NaN of that.
  friend KUKRI_HOST_DEVICE Dual operator*(Dual x, float y) { return {x.value * y, x.slope * y}; }
  friend KUKRI_HOST_DEVICE Dual operator*(float x, Dual y) { return y * x; }
  friend KUKRI_HOST_DEVICE Dual operator/(Dual x, Dual y) {
    const float ratio = x.value / y.value;
    return {ratio, (x.slope - (ratio * y.slope)) / y.value};
  }

  friend KUKRI_HOST_DEVICE bool operator==(Dual x, Dual y) { return x.value == y.value; }
  friend KUKRI_HOST_DEVICE bool operator<(Dual x, Dual y) { return x.value < y.value; }
  friend KUKRI_HOST_DEVICE bool operator>(Dual x, Dual y) { return x.value > y.value; }
  friend KUKRI_HOST_DEVICE bool operator<=(Dual x, Dual y) { return x.value <= y.value; }
  friend KUKRI_HOST_DEVICE bool operator>=(Dual x, Dual y) { return x.value >= y.value; }

  friend KUKRI_HOST_DEVICE Dual fabsf(Dual x) { return x < 0 ? -x : x; }
  friend KUKRI_HOST_DEVICE Dual fminf(Dual x, Dual y) { return y < x ? y : x; }
  friend KUKRI_HOST_DEVICE Dual fmaxf(Dual x, Dual y) { return y > x ? y : x; }
  friend KUKRI_HOST_DEVICE Dual min(Dual x, Dual y) { return fminf(x, y); }
  friend KUKRI_HOST_DEVICE Dual max(Dual x, Dual y) { return fmaxf(x, y); }
  friend KUKRI_HOST_DEVICE Dual logf(Dual x) { return {::logf(x.value), x.slope / x.value}; }
  friend KUKRI_HOST_DEVICE Dual expf(Dual x) {
    const float power = ::expf(x.value);
    return {power, power * x.slope};
  }
  friend KUKRI_HOST_DEVICE Dual tanhf(Dual x) {
    const float tanh = ::tanhf(x.value);
    return {tanh, (1 - (tanh * tanh)) * x.slope};
  }
  friend KUKRI_HOST_DEVICE Dual abs(Dual x) { return fabsf(x); }
  friend KUKRI_HOST_DEVICE Dual log(Dual x) { return logf(x); }
  friend KUKRI_HOST_DEVICE Dual exp(Dual x) { return expf(x); }
  friend KUKRI_HOST_DEVICE Dual tanh(Dual x) { return tanhf(x); }
};

}  // namespace kukri::attention
