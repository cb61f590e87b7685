// Quantisation to FP8 and int8. Plain C++17; link kukri::runtime.
#pragma once

#include <kukri/host/execution.hpp>
#include <kukri/quantization/call.hpp>
#include <kukri/runtime.hpp>

namespace kukri {

KUKRI_BEGIN_ENQUEUING
KUKRI_EXPORT Status quantize(const Quantize& call, const Execution& execution = {});
KUKRI_END_ENQUEUING

/// The bytes of `execution.workspace` that the call would use. Here and below, a null data pointer stands for memory
/// that is yet to be allocated.
KUKRI_EXPORT Status quantize_workspace(const Quantize& call, const Execution& execution, size_t& bytes);

/// The same, and it compiles and loads the call's kernels.
KUKRI_EXPORT Status prepare_quantize(const Quantize& call, const Execution& execution, size_t& workspace_bytes);

}  // namespace kukri
