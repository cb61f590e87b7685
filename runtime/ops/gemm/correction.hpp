// A small neural network that corrects the cost model's time for a plain layer. The model knows how waves, tensor cores
// and memory add up, and is mostly within a tenth. The best candidates differ by less than that, through effects such
// as the power limit and the order in which L2 is filled, which the network has learnt from measurements.
#pragma once

#include <array>

#include "runtime/ops/gemm/cost_model.hpp"

namespace kukri::runtime {

/// The network's inputs: shares, flags and logarithms.
using Features = std::array<float, 56>;

/// Whether the network has been fitted to such a call: one plain layer, on the whole of a GPU.
bool is_corrected(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device);

/// `estimate` is the cost model's.
Features features_of(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
                     const Estimate& estimate);

/// The factor, up or down, whatever the inputs are. So a problem unlike all that were measured still gets a plausible
/// kernel.
inline constexpr double kLargestCorrection = 1.5;

/// What the planner ranks by. It is the estimate's own time unless is_corrected().
double corrected_time(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
                      const Estimate& estimate);

}  // namespace kukri::runtime
