// Which kernel configuration suits a problem. Pure functions: they need no GPU and never touch the matrices.
#pragma once

#include <optional>
#include <vector>

#include <kukri/gemm/config.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/host/device.hpp>
#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// From this K on, Precision::f32x3 keeps the elementwise error bound of K fused multiply-adds. Each 32 of K can lose
/// 25 units of 2^-24 to the products that it leaves out and to the tensor cores' truncation.
inline constexpr int kLeastSplitDepth = 32;

/// The multistage kernel for a list of small products like this one.
gemm::Config listed_config(const gemm::detail::Problem& problem, const DeviceInfo& device);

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

struct TimedConfig {
  gemm::Config config;
  double microseconds;
};

/// The same, with the times that it expects.
std::vector<TimedConfig> timed_configs(const gemm::detail::Problem& problem, const DeviceInfo& device,
                                       std::optional<gemm::Backend> backend = {});

}  // namespace kukri::runtime
