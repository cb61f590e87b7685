// Coordinates. They are kukri's own.
#pragma once

#include <cutlass/cutlass.h>

#include <kukri/core/coord.hpp>

namespace cutlass {

using kukri::Coord;
using kukri::make_Coord;

namespace detail {

/// Programs put integers of any width in the braces of a coordinate.
template <class T>
concept Integer = std::is_integral_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int>);

}  // namespace detail
}  // namespace cutlass
