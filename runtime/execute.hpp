// Runs a problem with a given configuration: what kukri::matmul does once the planner has chosen.
#pragma once

#include <optional>
#include <vector>

#include <kukri/gemm/check.hpp>
#include <kukri/gemm/config.hpp>
#include <kukri/host/device.hpp>
#include <kukri/host/status.hpp>

#include "runtime/kernels.hpp"

namespace kukri::runtime {

/// What a call needs besides its matrices.
struct Needs {
  std::vector<Instance> kernels;
  size_t workspace_bytes = 0;
};

/// Or why the configuration cannot run the problem. It needs no GPU, and looks at the matrices' addresses only to
/// see how they are aligned. The problem has passed gemm::detail::check(), or would but for null pointers.
Status find_needs(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& target,
                  Needs& needs);

/// Without a configuration it takes the tuning file's, or else the planner's.
Status execute(const gemm::detail::Problem& problem, const std::optional<gemm::Config>& config = {});

/// The product alone, for a problem that has been checked and is not empty.
Status execute_on(const Platform& platform, const DeviceInfo& info, const gemm::detail::Problem& problem,
                  const gemm::Config& config);

}  // namespace kukri::runtime
