// How flags choose among GEMM kernels, and why the library chooses as it does.
#pragma once

#include "cli/args/kernel_flags.hpp"
#include "cli/ops/gemm/operands.hpp"

namespace kukri::cli {

inline AnyConfig any_config(const gemm::Config& config) { return {config, runtime::initializer(config)}; }

/// A configuration with full precision takes the case's. One that names another precision is refused.
std::vector<Measurement> measurements_of(const std::vector<gemm::Config>& forced, Precision precision,
                                         const std::function<AnyConfig(const gemm::Config&)>& describe);

/// Who chose, what is repacked, the workspace, and the cost model's view of the best few candidates. Nothing for a
/// problem that has no kernel.
std::string explain_choice(const runtime::Matmul::Problem& problem, const DeviceInfo& target);

}  // namespace kukri::cli
