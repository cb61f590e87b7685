// GEMM's copy kernels by themselves, for gradients that read one copy in several products.
#pragma once

#include <driver_types.h>

#include <kukri/copies/dequantize_params.hpp>
#include <kukri/core/view.hpp>
#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// 0 if the current device's kernels read the matrix where it lies. It is row-major and not empty.
Status aligned_copy_bytes(const AnyConstView& matrix, size_t& bytes);

/// Enqueues the copy into `memory`, which has those bytes at a multiple of 16, and gives the stride of its rows.
Status make_aligned_copy(const AnyConstView& matrix, void* memory, cudaStream_t stream, int64_t& row_stride);

/// Enqueues the expansion of packed weights.
Status dequantize_weights(const copies::detail::DequantizeParams& params, cudaStream_t stream);

}  // namespace kukri::runtime
