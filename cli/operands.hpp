// Where the matrices of a case lie in the run's one allocation. Nothing here touches them.
#pragma once

#include <vector>

#include <kukri/conv/problem.hpp>
#include <kukri/gemm/check.hpp>

#include "cli/case.hpp"
#include "cli/ring.hpp"

namespace kukri::cli {

/// Successive calls go through this much input, so that none of them finds its own in the L2 cache.
inline constexpr int64_t kRotationBytes = int64_t{256} << 20;
inline constexpr int64_t kPeerWorkspaceBytes = int64_t{64} << 20;
inline constexpr int64_t kCudnnWorkspaceBytes = int64_t{1} << 30;

/// The side of Scales::block.
inline constexpr int kScaleBlock = 128;

/// What a case does not have is empty.
struct Operands {
  Ring a;
  Ring b;  ///< Of bytes, for packed weights.
  Ring c;
  Ring scale_a;
  Ring scale_b;
  Ring bias;
  Ring d;                   ///< Has no more copies than the inputs have, so one lap of those writes them all.
  AnyView reference;        ///< What the activation should get.
  int32_t* ends = nullptr;  ///< Of the groups.
  void* ungated = nullptr;  ///< M x N of D's type, for a peer that applies the gate in a second kernel.
  void* verdict = nullptr;  ///< Room for the outcome of a comparison.
  Workspace workspace;      ///< cuBLASLt uses kPeerWorkspaceBytes of it. kukri and cuDNN may use it all.
  /// kRotationBytes to write between timings. Null unless the inputs are too small to clear the cache themselves.
  void* eviction = nullptr;
  int64_t bytes = 0;  ///< Of all the above.
};

/// More than any GPU has. A larger case cannot be placed.
inline constexpr double kMostBytes = 0x1p50;

/// An aligned address that holds nothing.
inline void* nowhere() { return reinterpret_cast<void*>(uintptr_t{1} << 40); }

/// With the operands of a separate peer, which follow the case's own.
double bytes_needed(const Case& gemm);

/// The most bytes_needed() of the cases.
size_t largest_need(const std::vector<Case>& cases);

/// `base` is aligned to 256 bytes, and so is everything placed after it.
Operands place(const Case& gemm, void* base);

/// The arguments of one call in the rotation.
gemm::detail::Problem problem_of(const Case& gemm, const Operands& operands, int call, cudaStream_t stream);

/// The same with addresses that hold nothing, for planning and compiling.
gemm::detail::Problem outline_of(const Case& gemm);

/// One of a convolution's tensors, seen as having this many spatial dimensions.
TensorGeometry geometry_of(const ConvShape& shape, const Extents& extents, int dimensions);

/// The same two for a convolution. `dimensions` may be more than it has, and 0 means its own.
conv::detail::Problem convolution_of(const Case& gemm, const Operands& operands, int call, cudaStream_t stream,
                                     int dimensions = 0);
conv::detail::Problem convolution_outline_of(const Case& gemm);

}  // namespace kukri::cli
