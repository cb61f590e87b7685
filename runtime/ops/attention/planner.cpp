// Which back end and tile suit a call of attention. It chooses among few, so that a model whose lengths vary compiles
// few kernels.
#include <kukri/attention/launch.hpp>

#include "runtime/ops/attention/attention.hpp"

namespace kukri::runtime {
namespace {

using attention::Backend;

/// Hopper's tile for the forward pass. A larger one is a little faster for each score, but wastes more at the edges.
AttentionChoice forward_tile(const AttentionProblem& problem, const DeviceInfo& target) {
  const Attention& call = problem.call;
  const bool banded = is_banded(attention::detail::problem_of(call, nullptr));
  const auto cost = [&](const AttentionChoice& choice) {
    const auto spec = spec_of(config_of(problem, choice), attention::detail::Pass::forward, target.shared_bytes);
    const int64_t rows = spec.config.rows;
    const int64_t tokens = rows / packed_heads(call, spec);
    const int64_t step = spec.config.step;
    const int64_t waves = ceil_div<int64_t>(count_tiles(call, spec) * count_lines(call, spec), target.sm_count);
    // In the time of one key. A step costs 24 more, and a tile 160 for each 128 rows. On a diagonal, half of a tile's
    // square and half a step are wasted. More consumers hide more of each other's softmax.
    const int64_t keys = banded ? (call.k.size[0] + tokens + step) / 2 : round_up(call.k.size[0], step);
    const double slowness = rows == 64 ? 0.72 : (rows == 128 ? 1 : 1.17);
    return static_cast<double>(waves) *
           ((slowness * static_cast<double>(keys * (step + 24)) / static_cast<double>(step)) +
            (1.25 * static_cast<double>(rows)));
  };
  std::vector<AttentionChoice> choices{
      {Backend::hopper, 128, 128}, {Backend::hopper, 192, 128}, {Backend::hopper, 64, 128}};
  if (!banded) choices.push_back({Backend::hopper, 128, 176});
  return std::ranges::min(choices, {}, cost);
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
