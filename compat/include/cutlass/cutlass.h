// The root of the CUTLASS-compatible layer: statuses and macros. docs/migrating.md says what the layer covers.
#pragma once

#if __cplusplus < 202002L
#error "kukri's CUTLASS-compatible layer needs C++20: compile with -std=c++20"
#endif

#include <cuda_runtime_api.h>

// Programs count on getting these from here.
#include <cassert>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include <kukri/core/macros.hpp>

#define CUTLASS_HOST_DEVICE KUKRI_HOST_DEVICE
#define CUTLASS_DEVICE KUKRI_DEVICE
#define CUTLASS_PRAGMA_UNROLL KUKRI_UNROLL
#define CUTLASS_PRAGMA_NO_UNROLL KUKRI_NO_UNROLL

namespace cutlass {

enum class Status {
  kSuccess,
  kErrorMisalignedOperand,
  kErrorInvalidDataType,
  kErrorInvalidLayout,
  kErrorInvalidProblem,
  kErrorNotSupported,
  kErrorWorkspaceNull,
  kErrorInternal,
  kErrorArchMismatch,
  kErrorInsufficientDriver,
  kErrorMemoryAllocation,
  kInvalid,
};

CUTLASS_HOST_DEVICE const char* cutlassGetStatusString(Status status) {
  switch (status) {
    case Status::kSuccess:
      return "Success";
    case Status::kErrorMisalignedOperand:
      return "Error: an operand is misaligned";
    case Status::kErrorInvalidDataType:
      return "Error: invalid data type";
    case Status::kErrorInvalidLayout:
      return "Error: invalid layout";
    case Status::kErrorInvalidProblem:
      return "Error: invalid problem";
    case Status::kErrorNotSupported:
      return "Error: not supported";
    case Status::kErrorWorkspaceNull:
      return "Error: the workspace is null";
    case Status::kErrorInternal:
      return "Error: internal, or reported by CUDA";
    case Status::kErrorArchMismatch:
      return "Error: the program holds no code for this GPU; name it with -arch, as in -arch=sm_90a for Hopper";
    case Status::kErrorInsufficientDriver:
      return "Error: no GPU, or its driver is too old";
    case Status::kErrorMemoryAllocation:
      return "Error: out of memory";
    default:
      return "Invalid status";
  }
}

}  // namespace cutlass
