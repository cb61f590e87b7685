// The tool's own kernels. Each function enqueues its work and returns the launch's error.
#pragma once

#include <driver_types.h>

#include "cli/conv_reference.hpp"
#include "cli/reference.hpp"
#include "cli/ring.hpp"
#include "cli/routine_reference.hpp"

namespace kukri::cli {

/// Every copy gets the same values, so one reference serves every call.
cudaError_t fill(const Ring& ring, const Distribution& values, uint64_t seed, cudaStream_t stream);
cudaError_t fill(const Ring& ring, const RandomMatrix& matrix, cudaStream_t stream);

/// Of every copy, after its bytes have been filled.
cudaError_t fill(const Ring& weights, const RandomScales& scales, cudaStream_t stream);

/// `x` holds f64, or c128 for complex terms.
cudaError_t multiply_in_f64(const Terms& terms, const AnyView& x, cudaStream_t stream);

/// `x` and `y` hold a vector for each batch. The same operands give the same bits.
cudaError_t multiply_in_f64(const Operator& matrix, const Probe* x, Probe* y, cudaStream_t stream);

/// `x` is laid out as the convolution's d.
cudaError_t convolve_in_f64(const ConvTerms& terms, double* x, cudaStream_t stream);

struct Comparison {
  Verdict verdict;
  Sample first;  ///< Of the wrong elements.
};

/// Adds every element of every copy to `comparison`, which is in device memory.
cudaError_t compare(const Ring& ring, const Judge& judge, Comparison* comparison, cudaStream_t stream);

/// The second kernel of a peer that cannot fuse the activation, at the speed of memory. `d` is a packed batch of f16,
/// bf16 or f32. `x` is the same, or twice as wide for a gate, and may be `d` itself if it is not.
cudaError_t activate(const void* x, const AnyView& d, Order order, Activation activation, cudaStream_t stream);

}  // namespace kukri::cli
