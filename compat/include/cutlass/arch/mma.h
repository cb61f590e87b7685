// Tags for the kind of arithmetic. For float inputs the operator class decides between f32 and tf32.
#pragma once

#include <cutlass/arch/arch.h>
#include <cutlass/array.h>
#include <cutlass/gemm/gemm.h>

#define CUTLASS_ARCH_MMA_SM70_SUPPORTED 1
#define CUTLASS_ARCH_MMA_SM75_SUPPORTED 1
#define CUTLASS_ARCH_MMA_SM80_SUPPORTED 1

namespace cutlass::arch {

struct OpClassSimt {};
struct OpClassTensorOp {};
struct OpClassWmmaTensorOp {};

struct OpMultiplyAdd {};
/// The same as OpMultiplyAdd, under which too an integer result saturates on its true value.
struct OpMultiplyAddSaturate {};

}  // namespace cutlass::arch
