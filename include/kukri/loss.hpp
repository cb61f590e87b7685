// Losses. Plain C++17; link kukri::runtime.
#pragma once

#include <kukri/host/execution.hpp>
#include <kukri/loss/call.hpp>
#include <kukri/runtime.hpp>

namespace kukri {

KUKRI_BEGIN_ENQUEUING
KUKRI_EXPORT Status linear_cross_entropy(const LinearCrossEntropy& call, const Execution& execution = {});
KUKRI_END_ENQUEUING

/// The bytes of `execution.workspace` that the call would use. Here and below, a null data pointer stands for memory
/// that is yet to be allocated, and counts as aligned.
KUKRI_EXPORT Status linear_cross_entropy_workspace(const LinearCrossEntropy& call, const Execution& execution,
                                                   size_t& bytes);

/// The same, and it compiles and loads the kernels.
KUKRI_EXPORT Status prepare_linear_cross_entropy(const LinearCrossEntropy& call, const Execution& execution,
                                                 size_t& workspace_bytes);

}  // namespace kukri
