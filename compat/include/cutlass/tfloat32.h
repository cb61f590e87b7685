// tfloat32_t.
#pragma once

#include <cutlass/numeric_types.h>
