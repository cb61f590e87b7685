// Which kernels a convolution runs.
#pragma once

#include "cli/plan.hpp"
#include "runtime/ops/conv/convolve.hpp"

namespace kukri::cli {

/// What plan() does for a convolution.
Job plan_convolution(const Case& gemm, const Selection& selection, const DeviceInfo& target);

inline runtime::ConvPlan plan_of(const Trial& trial) { return {trial.route.value(), trial.config.value()}; }

}  // namespace kukri::cli
