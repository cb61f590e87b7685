// What nvcc puts ahead of every .cu file. kukri_add_emulated_executable() does the same with this header.
#pragma once

#include <cuda_runtime.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmath>
#include <cstdlib>

#include <kukri/arch.hpp>

// Programs ask these which toolkit they have.
// NOLINTBEGIN(bugprone-reserved-identifier)
#ifndef __CUDACC_VER_MAJOR__
#define __CUDACC_VER_MAJOR__ (CUDART_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDART_VERSION % 1000 / 10)
#endif
// NOLINTEND(bugprone-reserved-identifier)

// As in CUDA, a NaN loses to a number.
// They are not templates, so that they win over std::min and std::max where those are in scope too.
#define KUKRI_MIN_MAX(T)                                            \
  inline T min(T x, T y) { return y < x || std::isnan(x) ? y : x; } \
  inline T max(T x, T y) { return y > x || std::isnan(x) ? y : x; }
KUKRI_MIN_MAX(int)
KUKRI_MIN_MAX(unsigned)
KUKRI_MIN_MAX(long)
KUKRI_MIN_MAX(unsigned long)
KUKRI_MIN_MAX(long long)
KUKRI_MIN_MAX(unsigned long long)
KUKRI_MIN_MAX(float)
KUKRI_MIN_MAX(double)
#undef KUKRI_MIN_MAX
