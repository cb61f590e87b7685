// The configuration that kukri::matmul uses: the tuning file's, or else the planner's.
#pragma once

#include <kukri/gemm/config.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/host/device.hpp>
#include <kukri/host/status.hpp>

#include "runtime/conv.hpp"

namespace kukri::runtime {

/// For a checked problem that is not empty. Each thread remembers its recent answers, and repeats one without a lock
/// or an allocation.
Status find_config(const gemm::detail::Problem& problem, const DeviceInfo& device, gemm::Config& config);

/// The same for kukri::convolve. Only Route::plain looks into the tuning file.
Status find_plan(const conv::detail::Problem& problem, const DeviceInfo& device, ConvPlan& plan);

}  // namespace kukri::runtime
