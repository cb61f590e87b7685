// int4b_t, uint4b_t and bin1_t.
#pragma once

#include <cutlass/numeric_types.h>
