// The planner's candidates on Backend::hopper. They are written for a row-major D, and with the depth that they would
// have with 16-bit elements.
#pragma once

#include <kukri/gemm/problem.hpp>

#include "runtime/ops/gemm/candidates.hpp"

namespace kukri::runtime {

/// For kukri::matmul. The planner fits the tile.n of those with Config::widest.
std::vector<gemm::Config> hopper_candidates(const gemm::detail::Problem& problem, Precision precision);

/// Those of them that are for is_plain_layer().
std::vector<gemm::Config> layer_candidates(const gemm::detail::Problem& problem);

/// For convolutions, and the products that are not is_plain_layer().
std::span<const gemm::Config> fixed_width_candidates();

/// For when the matrix operands of a functor fit the stages of no other.
std::span<const gemm::Config> last_resorts(const gemm::detail::Problem& problem);

}  // namespace kukri::runtime
