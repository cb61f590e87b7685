// Arrays that stay in registers. They are kukri's own.
#pragma once

#include <cutlass/numeric_types.h>
#include <cutlass/platform/platform.h>

#include <kukri/core/array.hpp>

namespace cutlass {

using kukri::AlignedArray;
using kukri::Array;
using kukri::make_Array;

}  // namespace cutlass
