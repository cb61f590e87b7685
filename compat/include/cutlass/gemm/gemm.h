// GemmCoord and GemmShape, and the layouts that go with them.
#pragma once

#include <cutlass/gemm_coord.h>
#include <cutlass/layout/matrix.h>
