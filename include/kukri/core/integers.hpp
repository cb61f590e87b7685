// Fixed-width integers, which NVRTC lacks, and the arithmetic of tiling.
#pragma once

#include <kukri/core/macros.hpp>

#ifndef __CUDACC_RTC__
#include <cstddef>
#include <cstdint>
#endif

namespace kukri {
namespace detail {

/// For an enum's name_of(), which is the one list of its names. The runtime finds the last by the "unknown" after it.
template <class Enum, int count>
KUKRI_HOST_DEVICE constexpr const char* name_in(const char* const (&names)[count], Enum value) {
  return static_cast<int>(value) < count ? names[static_cast<int>(value)] : "unknown";
}

}  // namespace detail

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using ptrdiff_t = long;
using size_t = unsigned long;
#else
using std::int16_t;
using std::int32_t;
using std::int64_t;
using std::int8_t;
using std::ptrdiff_t;
using std::size_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;
#endif

/// The largest number of rows, columns or batches that an operation takes.
inline constexpr int64_t kMaxExtent = 0x7fffffff;

/// a / b rounded up, for a >= 0 and b > 0. It cannot overflow.
template <class Int>
KUKRI_HOST_DEVICE constexpr Int ceil_div(Int a, Int b) {
  return (a / b) + (a % b != 0 ? 1 : 0);
}

template <class Int>
KUKRI_HOST_DEVICE constexpr Int round_up(Int a, Int multiple) {
  return ceil_div(a, multiple) * multiple;
}

template <class T>
KUKRI_HOST_DEVICE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
KUKRI_HOST_DEVICE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

/// Divides by a number known before the launch with one multiplication and one shift, where a GPU's own division
/// takes some thirty instructions. Exact for divisors from 1 and dividends from 0, both up to 2^31 - 1.
class Divisor {
 public:
  constexpr Divisor() = default;
  KUKRI_HOST_DEVICE constexpr explicit Divisor(int value) : value_(value) {
    while ((int64_t{1} << (shift_ - 31)) < value) ++shift_;
    multiplier_ = static_cast<uint32_t>(ceil_div(uint64_t{1} << shift_, static_cast<uint64_t>(value)));
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int value() const { return value_; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int quotient(int n) const {
    return static_cast<int>((uint64_t{multiplier_} * static_cast<uint32_t>(n)) >> shift_);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int remainder(int n) const { return n - (quotient(n) * value_); }

 private:
  int value_ = 1;
  int shift_ = 31;
  uint32_t multiplier_ = 1U << 31;
};

}  // namespace kukri
