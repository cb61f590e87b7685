// Few kernels for many products.
#pragma once

#include <span>

#include "runtime/exec/kernel_set.hpp"
#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::runtime {

/// With the kernels of cover(), the planner expects its problems to take at most this much longer than with any: in the
/// geometric mean, and each.
inline constexpr double kMeanCoverLoss = 0.012;
inline constexpr double kLargestCoverLoss = 0.12;

/// Adds kernels for the current device to an empty set, each time the one that gains most. The problems are checked,
/// and not empty.
Status cover(std::span<const Matmul::Problem> problems, KernelSet& set);

}  // namespace kukri::runtime
