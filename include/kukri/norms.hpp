// Normalisation layers. Plain C++17; link kukri::runtime.
#pragma once

#include <kukri/host/execution.hpp>
#include <kukri/norms/call.hpp>
#include <kukri/runtime.hpp>

namespace kukri {

KUKRI_BEGIN_ENQUEUING
KUKRI_EXPORT Status rms_norm(const RmsNorm& call, const Execution& execution = {});
KUKRI_EXPORT Status rms_norm_backward(const RmsNormBackward& call, const Execution& execution = {});
KUKRI_END_ENQUEUING

/// The bytes of `execution.workspace` that the backward pass would use. The forward pass uses none. Here and below, a
/// null data pointer stands for memory that is yet to be allocated, and counts as aligned.
KUKRI_EXPORT Status rms_norm_backward_workspace(const RmsNormBackward& call, const Execution& execution, size_t& bytes);

/// These compile and load the kernels of a call.
KUKRI_EXPORT Status prepare_rms_norm(const RmsNorm& call, const Execution& execution = {});
KUKRI_EXPORT Status prepare_rms_norm_backward(const RmsNormBackward& call, const Execution& execution,
                                              size_t& workspace_bytes);

}  // namespace kukri
