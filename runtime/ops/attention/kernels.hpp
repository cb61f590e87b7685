// The source of attention's main kernels, with the user's expression in it.
#pragma once

#include <kukri/attention/params.hpp>

#include "runtime/jit/kernel.hpp"

namespace kukri::runtime {

/// They go into the source, so each must be a name and no other code.
Status check_operand_names(const ScoreExpression& expression);

const JitKernel& attention_kernel(const attention::detail::Spec& spec, const Attention& call);

}  // namespace kukri::runtime
