// Type traits and limits, for host and device code.
#pragma once

#include <cutlass/numeric_types.h>

namespace cutlass::platform {

using std::conditional;
using std::enable_if;
using std::is_same;
using std::is_same_v;
using std::remove_const;

template <class T>
struct numeric_limits : std::numeric_limits<T> {};

/// Device code cannot call the standard ones, but it can use constants made from them.
template <class T>
  requires std::is_arithmetic_v<T>
struct numeric_limits<T> : std::numeric_limits<T> {
#define KUKRI_LIMIT(name)                                           \
 private:                                                           \
  static constexpr T name##_value = std::numeric_limits<T>::name(); \
                                                                    \
 public:                                                            \
  CUTLASS_HOST_DEVICE static constexpr T name() { return name##_value; }
  KUKRI_LIMIT(min)
  KUKRI_LIMIT(max)
  KUKRI_LIMIT(lowest)
  KUKRI_LIMIT(epsilon)
  KUKRI_LIMIT(denorm_min)
  KUKRI_LIMIT(infinity)
  KUKRI_LIMIT(quiet_NaN)
#undef KUKRI_LIMIT
};

template <bool has_sign>
struct numeric_limits<kukri::detail::Integer4<has_sign>> {
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = has_sign;
  static constexpr bool is_integer = true;
  static constexpr bool has_infinity = false;

  CUTLASS_HOST_DEVICE static kukri::detail::Integer4<has_sign> min() { return has_sign ? -8 : 0; }
  CUTLASS_HOST_DEVICE static kukri::detail::Integer4<has_sign> max() { return has_sign ? 7 : 15; }
  CUTLASS_HOST_DEVICE static kukri::detail::Integer4<has_sign> lowest() { return min(); }
};

}  // namespace cutlass::platform
