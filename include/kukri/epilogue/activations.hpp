// Activation functions for functors and expressions, and their gradients. The functions keep a NaN. In f32 sigmoid() is
// within 3e-7 of the true value, and the others within 3e-7 |x| unless it is subnormal.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

#include <kukri/arch.hpp>
#include <kukri/core/formula.hpp>

namespace kukri::epilogue {

template <class T>
KUKRI_DEVICE T relu(T x) {
  return x < 0 ? T{0} : x;
}

template <class T>
KUKRI_DEVICE T clamp(T x, kukri::detail::Plain<T> low, kukri::detail::Plain<T> high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

namespace detail {
/// 1 / (1 + 2^x).
KUKRI_DEVICE float falling_logistic(float x) { return arch::rcp_approx(1 + arch::ex2_approx(x)); }
}  // namespace detail

KUKRI_DEVICE float sigmoid(float x) { return detail::falling_logistic(-1.44269504F * x); }
KUKRI_DEVICE double sigmoid(double x) { return 1 / (1 + exp(-x)); }

template <class T>
KUKRI_DEVICE T silu(T x) {
  return x * sigmoid(x);
}

namespace detail {
inline constexpr double kTanhLinear = 1.5957691216057308;
inline constexpr double kTanhCubic = 0.044715;

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
KUKRI_DEVICE float tanh_distribution(float x) { return falling_logistic(x * fmaf(x * x, -0.102943240F, -2.30220820F)); }
KUKRI_DEVICE double tanh_distribution(double x) { return sigmoid(kTanhLinear * (x + (kTanhCubic * x * x * x))); }

/// The polynomial is a minimax fit, from 0 to 6, to log2 of the normal distribution's tail. Beyond, it falls for ever.
KUKRI_DEVICE float normal_distribution(float x) {
  constexpr float kFit[] = {1.49118359e-5F, -6.92924805e-5F, -4.13203699e-4F, 7.40485778e-3F,
                            -0.052710332F,  -0.45914793F,    -1.15111065F,    -1.F};
  float exponent = -8.45966213e-7F;
  KUKRI_UNROLL
  for (const float coefficient : kFit) exponent = fmaf(exponent, fabsf(x), coefficient);
  const float tail = arch::ex2_approx(exponent);
  return x < 0 ? tail : 1 - tail;
}
KUKRI_DEVICE double normal_distribution(double x) { return 0.5 * erfc(-0.7071067811865476 * x); }

KUKRI_DEVICE float normal_density(float x) { return 0.398942280F * arch::ex2_approx(-0.721347520F * x * x); }
KUKRI_DEVICE double normal_density(double x) { return 0.3989422804014327 * exp(-0.5 * x * x); }
}  // namespace detail

KUKRI_DEVICE float gelu_tanh(float x) { return x * detail::tanh_distribution(x); }
KUKRI_DEVICE double gelu_tanh(double x) { return x * detail::tanh_distribution(x); }
KUKRI_DEVICE float gelu(float x) { return x * detail::normal_distribution(x); }
KUKRI_DEVICE double gelu(double x) { return x * detail::normal_distribution(x); }

// Each of these is dy times the activation's slope at x.

template <class T>
KUKRI_DEVICE T relu_backward(T dy, kukri::detail::Plain<T> x) {
  return x <= 0 ? T{0} : dy;
}

template <class T>
KUKRI_DEVICE T silu_backward(T dy, kukri::detail::Plain<T> x) {
  const T share = sigmoid(x);
  return dy * (share + (x * share * (1 - share)));
}

template <class T>
KUKRI_DEVICE T gelu_tanh_backward(T dy, kukri::detail::Plain<T> x) {
  const T share = detail::tanh_distribution(x);
  const T bump = x * share * (1 - share) * static_cast<T>(detail::kTanhLinear);  // It is 0 long before x * x overflows.
  return dy * (share + bump + (bump * x * x * static_cast<T>(3 * detail::kTanhCubic)));
}

template <class T>
KUKRI_DEVICE T gelu_backward(T dy, kukri::detail::Plain<T> x) {
  return dy * (detail::normal_distribution(x) + (x * detail::normal_density(x)));
}

/// For a gated activation, the function of its left half.
template <Activation activation, class T>
KUKRI_DEVICE T activate(T x) {
  if constexpr (activation == Activation::relu) {
    return relu(x);
  } else if constexpr (activation == Activation::gelu || activation == Activation::geglu) {
    return gelu(x);
  } else if constexpr (activation == Activation::gelu_tanh || activation == Activation::geglu_tanh) {
    return gelu_tanh(x);
  } else if constexpr (activation == Activation::silu || activation == Activation::swiglu) {
    return silu(x);
  } else {
    return x;
  }
}

/// dy times the slope of activate() at x.
template <Activation activation, class T>
KUKRI_DEVICE T activate_backward(T dy, T x) {
  if constexpr (activation == Activation::relu) {
    return relu_backward(dy, x);
  } else if constexpr (activation == Activation::gelu || activation == Activation::geglu) {
    return gelu_backward(dy, x);
  } else if constexpr (activation == Activation::gelu_tanh || activation == Activation::geglu_tanh) {
    return gelu_tanh_backward(dy, x);
  } else if constexpr (activation == Activation::silu || activation == Activation::swiglu) {
    return silu_backward(dy, x);
  } else {
    return dy;
  }
}

}  // namespace kukri::epilogue
