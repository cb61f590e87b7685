// Which back end and tile suit a call of attention. It chooses among few, so that a model whose lengths vary compiles
// few kernels.
#include <kukri/attention/launch.hpp>

#include "runtime/ops/attention/attention.hpp"

namespace kukri::runtime {
namespace {

using attention::Backend;

/// In the time that 128 rows take for one key. The numbers are fitted to drawn calls on an H100.
double forward_cost(const Attention& call, const attention::detail::Spec& spec, const DeviceInfo& target) {
  struct Costs {
    double tile;  ///< To load Q and store the result, which is more beside a key's cost the larger the heads are.
    double key;
  };
  const int rows = spec.config.rows;
  const int step = spec.config.step;
  const Costs one_consumer = spec.blocks_per_sm == 2 ? Costs{720, 1.15} : Costs{540, 0.85};
  const Costs costs = rows == 64 ? one_consumer : (rows == 128 ? Costs{930, 1} : Costs{1170, 1.21});
  const int64_t keys = call.k.size[0];
  // On a diagonal, half of a tile's tokens and half a step are wasted.
  const int64_t tokens = rows / packed_heads(call, spec);
  const bool banded = is_banded(attention::detail::problem_of(call, nullptr));
  const int64_t covered = std::min(round_up<int64_t>(keys, step), banded ? (keys + tokens + step) / 2 : INT64_MAX);
  const int64_t waves = ceil_div<int64_t>(count_tiles(call, spec) * count_lines(call, spec),
                                          int64_t{target.sm_count} * spec.blocks_per_sm);
  const double size = spec.config.head_size;
  return static_cast<double>(waves) *
         ((costs.tile * size / (size + 256)) + (costs.key * static_cast<double>(covered) * (step + 13) / step));
}

/// Hopper's tile for the forward pass. A larger one is a little faster for each score, but wastes more at the edges.
AttentionChoice forward_tile(const AttentionProblem& problem, const DeviceInfo& target) {
  constexpr int kLongStep = 176;
  const Attention& call = problem.call;
  std::vector<AttentionChoice> choices{
      {Backend::hopper, 128, 128}, {Backend::hopper, 192, 128}, {Backend::hopper, 128, kLongStep}};
  // Large heads with few keys of their own wait for memory, and a small tile would only read those more often.
  const bool reads_once = call.q.size[1] > 64 && call.q.channels == call.k.channels && call.k.size[0] <= kLongStep;
  if (!reads_once) choices.push_back({Backend::hopper, 64, 64});
  return std::ranges::min(choices, {}, [&](const AttentionChoice& choice) {
    const attention::Config config = config_of(problem, choice);
    return forward_cost(call, spec_of(config, attention::detail::Pass::forward, target.shared_bytes), target);
  });
}

}  // namespace

Status AttentionOp::choose(const Problem& problem, const DeviceInfo& target, Config& choice) {
  const Attention& call = problem.call;
  if (target.capability < 80) {
    return Status::error(StatusCode::wrong_target, "attention needs an sm_80 GPU or later, and this one is sm_%d",
                         target.capability);
  }
  const attention::Config needs = attention::detail::needs_of(call, problem.backward ? &problem.gradients : nullptr);
  const bool hopper = target.capability == 90 && needs.backend == Backend::hopper;
  const bool has_offsets = call.offsets.queries.present();
  const bool invariant = call.options.batch_invariant;
  choice = {hopper ? Backend::hopper : Backend::ampere};
  if (problem.backward) {
    if (!hopper) choice.rows = 64;
    return {};
  }
  if (has_offsets && invariant) return {};

  const int64_t queries = ceil_div<int64_t>(call.q.size[0], std::max<int64_t>(call.offsets.queries.cols - 1, 1));
  const int64_t packed = queries * (needs.dropout ? 1 : call.q.channels / call.k.channels);
  // Only the mma.sync kernels pack all the heads of any group, and split the keys.
  const int64_t hopper_blocks = call.q.count * call.q.channels * ceil_div<int64_t>(queries, 64);
  const bool starved = !invariant && !has_offsets && 4 * hopper_blocks <= target.sm_count && call.k.size[0] >= 2048;
  if (packed <= 16) {
    choice = {Backend::decode};
  } else if (packed <= 64 || queries <= 16 || starved) {
    choice = {Backend::ampere, 64};
  } else if (hopper && !invariant && !has_offsets) {
    choice = forward_tile(problem, target);
  }
  return {};
}

}  // namespace kukri::runtime
