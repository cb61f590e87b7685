// The tiles and slabs that the planner considers for the halo kernels.
#pragma once

#include <vector>

#include "runtime/ops/conv/convolve.hpp"

namespace kukri::runtime {

/// Many of them do not fit.
std::vector<conv::detail::HaloConfig> halo_candidates(const Convolve::Problem& problem,
                                                      const conv::detail::Lowering& lowering);

}  // namespace kukri::runtime
