// Elements of any DataType as doubles, which hold every one of them exactly. The conversions are CUDA's own, not
// NumericConverter, so that a mistake in the kernels' converter cannot cancel out.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <type_traits>

#include <kukri/core/element.hpp>

namespace kukri::testing {

/// An element of any type. A real one has no imaginary part.
using Number = std::complex<double>;

namespace detail {

/// The type of each half of a complex element, or a real type itself.
inline DataType part_type(DataType type) {
  if (!is_complex(type)) return type;
  return type == DataType::c64 ? DataType::f32 : DataType::f64;
}

template <class T>
double read_as(const void* address) {
  T element{};
  std::memcpy(static_cast<void*>(&element), address, sizeof(T));
  if constexpr (std::is_same_v<T, half_t>) {
    return __half2float(element);
  } else if constexpr (std::is_same_v<T, bfloat16_t>) {
    return __bfloat162float(element);
  } else if constexpr (kukri::detail::kIsComplex<T>) {
    return element.re;
  } else {
    return static_cast<double>(element);
  }
}

/// Rounds once, to nearest even. Integers and 8-bit floats saturate.
template <class T>
void write_as(void* address, double value) {
  T element{};
  if constexpr (std::is_same_v<T, half_t>) {
    element = __double2half(value);
  } else if constexpr (std::is_same_v<T, bfloat16_t>) {
    element = __double2bfloat16(value);
  } else if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (!std::isnan(value))
      element = static_cast<T>(std::clamp<double>(std::rint(value), Limits::min(), Limits::max()));
  } else if constexpr (kukri::detail::kIsComplex<T>) {
    element.re = static_cast<typename T::Real>(value);
  } else {
    element = static_cast<T>(value);
  }
  std::memcpy(address, &element, sizeof(T));
}

inline double read(DataType type, const void* address) {
#define KUKRI_CASE(name, T) \
  if (type == DataType::name) return read_as<T>(address);
  KUKRI_FOR_EACH_DATA_TYPE(KUKRI_CASE)
#undef KUKRI_CASE
  return 0;
}

inline void write(DataType type, void* address, double value) {
#define KUKRI_CASE(name, T) \
  if (type == DataType::name) write_as<T>(address, value);
  KUKRI_FOR_EACH_DATA_TYPE(KUKRI_CASE)
#undef KUKRI_CASE
}

inline Number read_number(DataType type, const void* address) {
  if (!is_complex(type)) return read(type, address);
  return {read(type, address), read(part_type(type), static_cast<const char*>(address) + (size_of(type) / 2))};
}

inline void write_number(DataType type, void* address, Number value) {
  write(type, address, value.real());
  if (is_complex(type)) write(part_type(type), static_cast<char*>(address) + (size_of(type) / 2), value.imag());
}

/// The value of `type`, or of each of its halves, nearest to `value`.
inline double rounded(DataType type, double value) {
  double element = 0;
  write(part_type(type), &element, value);
  return read(part_type(type), &element);
}

}  // namespace detail
}  // namespace kukri::testing
