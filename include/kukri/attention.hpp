// Attention. Plain C++17; link kukri::runtime. <kukri/attention/run.hpp> has the same as templates.
#pragma once

#include <kukri/attention/call.hpp>
#include <kukri/host/execution.hpp>
#include <kukri/runtime.hpp>

namespace kukri {

KUKRI_BEGIN_ENQUEUING
KUKRI_EXPORT Status attention_forward(const Attention& call, const Execution& execution = {});
/// `call` is the forward pass's, with the `out` and `lse` that it wrote and the same seed.
KUKRI_EXPORT Status attention_backward(const Attention& call, const AttentionGradients& gradients,
                                       const Execution& execution = {});
KUKRI_END_ENQUEUING

/// The bytes of `execution.workspace` that a pass would use. Here and below, a null data pointer stands for memory that
/// is yet to be allocated, and counts as aligned.
KUKRI_EXPORT Status attention_forward_workspace(const Attention& call, const Execution& execution, size_t& bytes);
KUKRI_EXPORT Status attention_backward_workspace(const Attention& call, const AttentionGradients& gradients,
                                                 const Execution& execution, size_t& bytes);

/// These also compile and load the kernels.
KUKRI_EXPORT Status prepare_attention_forward(const Attention& call, const Execution& execution,
                                              size_t& workspace_bytes);
KUKRI_EXPORT Status prepare_attention_backward(const Attention& call, const AttentionGradients& gradients,
                                               const Execution& execution, size_t& workspace_bytes);

}  // namespace kukri
