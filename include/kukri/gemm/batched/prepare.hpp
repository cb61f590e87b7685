// Fills in what the batched kernel is told about its matrices.
#pragma once

#include <kukri/gemm/batched/groups.hpp>
#include <kukri/gemm/multistage/prepare.hpp>

namespace kukri::gemm::detail {

inline Status prepare(BatchedBackend /*backend*/, const Launcher& launcher, const Spec& spec, const Problem& problem,
                      const GemmOperands& inputs, const BoundOperands& operands, Params& params) {
  KUKRI_TRY(prepare(MultistageBackend{}, launcher, spec, problem, inputs, operands, params));
  const Extent extent = extent_of(problem, spec.config);
  const int across = ceil_div(extent.n, spec.config.tile.n);
  params.batch = {run_layout(params.strided_a.lines), run_layout(params.strided_b.lines), Divisor(across),
                  Divisor(across * ceil_div(extent.m, spec.config.tile.m)), extent.k};
  return {};
}

}  // namespace kukri::gemm::detail
