// Fills in what the Hopper kernel is told about its matrices: tensor maps, scales and the functor's operands.
#pragma once

#include <kukri/gemm/bindings.hpp>
#include <kukri/gemm/launcher.hpp>
#include <kukri/gemm/repacking.hpp>
#include <kukri/tile/sources.hpp>

namespace kukri::gemm::detail {

inline Status prepare(HopperBackend /*backend*/, const Launcher& launcher, const Spec& spec, const Problem& problem,
                      const GemmOperands& inputs, const BoundOperands& operands, Params& params) {
  Device& device = launcher.device;
  const HopperTraits traits(spec);
  const Config& config = spec.config;
  const Geometry d = as_computed(problem.results(), config);
  for (int i = 0; i < inputs.count; ++i) {
    const bool is_b = GemmOperands::is_b(spec, i);
    const tile::OperandTile tile = (is_b ? traits.tile_of_b_for(config, config.tile.n) : traits.main_loop.a).half();
    const AnyConstView view =
        problem.depth() > 0 ? inputs.of[i] : unread(splits_b(spec) ? tile.type : spec.a.type, problem.d);
    const Order order = GemmOperands::order(spec, i);
    tile::TmaSource& source = i == 2 ? params.second_half : (is_b ? params.b : params.a);
    const int peers = is_b ? config.cluster.m : config.cluster.n;
    const bool to_tf32 = config.precision == Precision::tf32;
    // For F32x3Redo, which reads the caller's B where it lies, and any operand as it was before the split.
    if (splits_b(spec)) params.strided(i == 2, is_b).lines = is_b || i > 0 ? GemmOperands(problem).of[i] : view;
    if (traits.main_loop.in_doubles()) params.strided(false, is_b).lines.conjugate = view.conjugate;
    if ((spec.gathers && i == 0) ||
        (config.unaligned && !tma_reaches(view, order) && tile::detail::words_reach(view, order))) {
      params.strided(false, is_b) = tile::strided_source(view, tile.major);
      continue;
    }
    if (spec.packed.bits != 0 && i > 0) {
      KUKRI_TRY(tile::detail::make_packed_source(device, problem.depth() > 0 ? problem.b : view, spec.packed,
                                                 tile.depth, i == 2 && problem.depth() > 0 ? problem.d.cols : 0,
                                                 source));
    } else if (spec.grouping == Grouping::depth && !spec.masks_groups() && problem.depth() > 0) {
      KUKRI_TRY(tile::detail::make_ragged_source(device, view, tile, peers, source));
    } else {
      // B is mapped as the caller has it, which matters only to a refusal's message.
      KUKRI_TRY(tile::make_source(device, i == 0 ? "A" : "B", i == 0 ? view : view.transposed(),
                                  i == 0 ? order : transposed(order), tile.share(peers), source, to_tf32));
      KUKRI_TRY(tile::trim_edge(device, view, order, tile, static_cast<int>(is_b ? d.cols : d.rows), source, to_tf32,
                                is_b ? config.tile.n : 0));
    }
    // Few groups have twice the mean.
    const int64_t groups = i > 0 && problem.grouping() == Grouping::rows ? greater<int64_t>(d.batch_count / 2, 1) : 1;
    const int64_t uses = (is_b ? d.rows : d.cols) / groups;
    const bool read_once = uses <= (is_b ? config.tile.m * config.cluster.m : config.tile.n * config.cluster.n) &&
                           (!source.shared || d.batch_count == 1);
    // What nobody will read again should not push out of L2 what others will. But with a short K that would leave
    // L2 to the results, and memory is then up to 15% slower.
    if (read_once && 6 * uses <= problem.depth()) source.policy = arch::CachePolicy::evict_first;
  }
  bind_scales(config, problem, inputs, params);
  params.ring = traits.ring_for(config, config.tile.n);
  // TMA works in order, so more would hold up the first loads. That counts for less beside large weights in decoding.
  const bool streams = problem.d.rows <= 64 && problem.b.rows * problem.b.cols * size_of(problem.b.type) >= 8 << 20;
  params.prefetch_steps = ceil_div(streams ? 64 << 10 : 32 << 10, params.ring.stage_bytes);
  if (traits.stores_directly()) {
    params.d.aligned = kukri::detail::has_aligned_strides(params.d.view, spec.as_computed().d.order);
    return bind(device, spec, nullptr, problem.results(), operands, launcher.bindings);
  }
  KUKRI_TRY(epilogue::make_output(device, params.d.view, traits.finisher.d, params.d, config.tile.n));
  return bind(device, spec, &traits.finisher, problem.results(), operands, launcher.bindings);
}

}  // namespace kukri::gemm::detail
