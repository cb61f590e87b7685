// Fills in what the multistage kernel is told about its matrices: strides, scales and the functor's operands.
#pragma once

#include <kukri/gemm/bindings.hpp>
#include <kukri/gemm/launcher.hpp>
#include <kukri/gemm/repacking.hpp>
#include <kukri/tile/sources.hpp>

namespace kukri::gemm::detail {

inline Status prepare(MultistageBackend /*backend*/, const Launcher& launcher, const Spec& spec, const Problem& problem,
                      const GemmOperands& inputs, const BoundOperands& operands, Params& params) {
  for (int i = 0; i < inputs.count && problem.depth() > 0; ++i) {  // Otherwise the sources stay empty.
    const bool is_b = GemmOperands::is_b(spec, i);
    params.strided(i == 2, is_b) =
        tile::strided_source(inputs.of[i], (is_b ? spec.tile_of_b() : spec.tile_of_a()).major);
  }
  bind_scales(spec.config, problem, inputs, params);
  // A group may start at any element of a line that runs along the caller's rows.
  const bool starts_lines = spec.grouping != Grouping::rows || (!spec.config.swap && params.d.scatter == nullptr);
  params.d.aligned = starts_lines && kukri::detail::has_aligned_strides(params.d.view, spec.as_computed().d.order);
  return bind(launcher.device, spec, nullptr, problem.results(), operands, launcher.bindings);
}

}  // namespace kukri::gemm::detail
