// The handful of type traits that device code needs. NVRTC has no <type_traits>, and the one in cuda/std would
// double the time it takes to compile a kernel.
#pragma once

#include <kukri/core/macros.hpp>

namespace kukri::detail {

template <class A, class B>
inline constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;

template <class T, class... Choices>
inline constexpr bool kOneOf = (kSame<T, Choices> || ...);

template <bool condition, class Yes, class No>
struct Choose {
  using type = Yes;
};
template <class Yes, class No>
struct Choose<false, Yes, No> {
  using type = No;
};
template <bool condition, class Yes, class No>
using Conditional = typename Choose<condition, Yes, No>::type;

template <class T>
struct Strip {
  using type = T;
};
template <class T>
struct Strip<const T> : Strip<T> {};
template <class T>
struct Strip<T&> : Strip<T> {};
/// T without const or reference.
template <class T>
using Plain = typename Strip<T>::type;

/// For decltype, so that a function can choose a type without making one.
template <class T>
KUKRI_HOST_DEVICE T pointee(T* pointer);

}  // namespace kukri::detail

namespace kukri {

/// A template argument by value, to call a member function on. From CUDA 13.2 on, device code that takes the address of
/// the argument itself, as a member call does, reads it from global memory and folds none of its fields.
template <auto value>
KUKRI_HOST_DEVICE constexpr auto copy_of() {
  return value;
}

}  // namespace kukri
