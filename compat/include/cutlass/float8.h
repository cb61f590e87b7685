// float_e4m3_t and float_e5m2_t.
#pragma once

#include <cutlass/numeric_types.h>
