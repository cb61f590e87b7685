// The values that the fills give, on the host and the device. Each depends only on the key and the element's place.
#pragma once

#include <cutlass/tensor_view.h>

namespace cutlass::detail {

/// Draw `n` of the stream `key`, between 0 and 1. It is SplitMix64, which needs no state.
CUTLASS_HOST_DEVICE double draw(std::uint64_t key, std::uint64_t n) {
  std::uint64_t x = (key * 0xd1342543de82ef95) + ((n + 1) * 0x9e3779b97f4a7c15);
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return (static_cast<double>((x ^ (x >> 31)) >> 12) + 0.5) * 0x1p-52;
}

/// The nearest multiple of 2^-bits, and never -0. Negative `bits` leave it as it is.
CUTLASS_HOST_DEVICE double quantized(double value, int bits) {
  return bits < 0 ? value : ::ldexp(::rint(::ldexp(value, bits)), -bits) + 0.0;
}

struct Uniform {
  std::uint64_t key;
  double max;
  double min;
  int bits;

  CUTLASS_HOST_DEVICE double operator()(std::int64_t i) const {
    return quantized(min + ((max - min) * draw(key, i)), bits);
  }
};

/// By the Box-Muller transform.
struct Gaussian {
  std::uint64_t key;
  double mean;
  double deviation;
  int bits;

  CUTLASS_HOST_DEVICE double operator()(std::int64_t i) const {
    const double normal = ::sqrt(-2 * ::log(draw(key, 2 * i))) * ::cos(6.283185307179586 * draw(key, (2 * i) + 1));
    return quantized(mean + (deviation * normal), bits);
  }
};

template <class T>
struct Constant {
  T value;

  CUTLASS_HOST_DEVICE T operator()(std::int64_t /*i*/) const { return value; }
};

/// Element (row, col) gets `value(row + rows * col)`.
template <class Element, class Layout, class Value>
struct Fill {
  TensorView<Element, Layout> view;
  Value value;

  CUTLASS_HOST_DEVICE void operator()(const MatrixCoord& at) const {
    view.at(at) = convert<Element>(value(at[0] + (std::int64_t{view.extent(0)} * at[1])));
  }
  /// Sets the element that is `n`th in memory.
  CUTLASS_HOST_DEVICE void operator()(std::int64_t n) const { (*this)(Layout::packed(view.extent()).inverse(n)); }
};

}  // namespace cutlass::detail
