// Which kernel configuration suits a problem. Pure functions: they need no GPU and never touch the matrices.
#pragma once

#include <optional>
#include <vector>

#include <kukri/gemm/config.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/host/device.hpp>
#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// Products, loads and barriers for the busiest SM. It only ranks the tiles of one back end other than Hopper.
double multistage_cost(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device);

/// Ways to cut up the last wave, for Config::slices. Slices of under two steps never pay.
std::vector<int> slice_counts(const gemm::detail::Problem& problem, const gemm::Config& config,
                              const DeviceInfo& device);

/// The configuration that the cost model expects to be fastest, or why there is none. Unless a back end is
/// given, it is the best that the GPU has for the types.
Status choose_config(const gemm::detail::Problem& problem, const DeviceInfo& device, gemm::Config& config,
                     std::optional<gemm::Backend> backend = {});

/// Every configuration that the planner considers for the problem, the most promising first.
std::vector<gemm::Config> candidate_configs(const gemm::detail::Problem& problem, const DeviceInfo& device,
                                            std::optional<gemm::Backend> backend = {});

}  // namespace kukri::runtime
