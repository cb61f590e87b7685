// Elements of any type as complex doubles, and random ones, on the host and the GPU alike. The conversions are CUDA's
// own, so that a mistake in the kernels' converter cannot cancel out.
#pragma once

#include <cmath>

#include <kukri/core/view.hpp>

namespace kukri::cli {

using Number = Complex<double>;

KUKRI_HOST_DEVICE double squared(Number x) { return (x.re * x.re) + (x.im * x.im); }

template <class T>
KUKRI_HOST_DEVICE Number widened(T element) {
  if constexpr (kukri::detail::kIsComplex<T>) {
    return {element.re, element.im};
  } else if constexpr (sizeof(T) < sizeof(float)) {
    return static_cast<float>(element);
  } else {
    return static_cast<double>(element);
  }
}

/// Rounds once, to nearest even. Integers and 8-bit floats saturate.
template <class T>
KUKRI_HOST_DEVICE T narrowed(Number value) {
  if constexpr (kukri::detail::kIsComplex<T>) {
    return {static_cast<typename T::Real>(value.re), static_cast<typename T::Real>(value.im)};
  } else if constexpr (is_integer(kDataTypeOf<T>)) {
    constexpr auto kRange = static_cast<double>(int64_t{1} << (8 * sizeof(T)));
    constexpr double kLeast = kDataTypeOf<T> == DataType::u8 ? 0 : -kRange / 2;
    return static_cast<T>(fmin(fmax(rint(value.re), kLeast), kLeast + kRange - 1));
  } else {
    return static_cast<T>(value.re);
  }
}

KUKRI_HOST_DEVICE Number read_element(DataType type, const void* address) {
#define KUKRI_CASE(name, T) \
  if (type == DataType::name) return widened(*static_cast<const ElementOf<DataType::name>*>(address));
  KUKRI_FOR_EACH_DATA_TYPE(KUKRI_CASE)
#undef KUKRI_CASE
  return 0;
}

KUKRI_HOST_DEVICE void write_element(DataType type, void* address, Number value) {
#define KUKRI_CASE(name, T) \
  if (type == DataType::name) *static_cast<ElementOf<DataType::name>*>(address) = narrowed<T>(value);
  KUKRI_FOR_EACH_DATA_TYPE(KUKRI_CASE)
#undef KUKRI_CASE
}

KUKRI_HOST_DEVICE Number rounded(DataType type, Number value) {
#define KUKRI_CASE(name, T) \
  if (type == DataType::name) return widened(narrowed<T>(value));
  KUKRI_FOR_EACH_DATA_TYPE(KUKRI_CASE)
#undef KUKRI_CASE
  return 0;
}

KUKRI_HOST_DEVICE Number element_at(const AnyConstView& view, int64_t row, int64_t col, int64_t batch = 0) {
  return read_element(view.type, view.address(row, col, batch));
}

/// How an input's values are drawn. Both parts of a complex number are drawn alike.
struct Distribution {
  bool normal = true;  ///< Otherwise uniform.
  double mean = 0;
  double deviation = 1;

  /// No normal value is further from the mean than this many deviations.
  static constexpr double kFurthest = 5.8;

  static Distribution uniform(double low, double high) { return {false, (low + high) / 2, (high - low) / sqrt(12.0)}; }

  [[nodiscard]] KUKRI_HOST_DEVICE Number draw(uint64_t seed, int64_t index) const {
    const uint64_t bits = scramble(scramble(seed) + (static_cast<uint64_t>(index) * 0x9e3779b97f4a7c15));
    const double fraction = (static_cast<double>(bits & 0xffffffffff) + 0.5) * 0x1p-40;
    if (!normal) return mean + (deviation * sqrt(12.0) * (fraction - 0.5));
    // The Box-Muller transform.
    const double radius = deviation * sqrt(-2 * log(static_cast<double>((bits >> 40) + 1) * 0x1p-24));
    return {mean + (radius * cos(2 * M_PI * fraction)), mean + (radius * sin(2 * M_PI * fraction))};
  }

 private:
  /// The output function of the SplitMix64 generator.
  static KUKRI_HOST_DEVICE uint64_t scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
};

}  // namespace kukri::cli
