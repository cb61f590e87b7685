// The launches of the two passes, for the template front and the runtime alike.
#pragma once

#include <kukri/attention/needs.hpp>

namespace kukri::attention::detail {

inline Problem problem_of(const Attention& call, void* scratch) {
  const AttentionOptions& options = call.options;
  const auto reach = [](int64_t keys) {
    return static_cast<int>(keys < 0 ? kMaxTokens : lesser<int64_t>(keys, kMaxTokens));
  };
  const auto drop_below = static_cast<uint32_t>(std::lround(options.dropout * 0x1p16));
  return {.batches = static_cast<int>(call.q.count),
          .heads = static_cast<int>(call.q.channels),
          .group = Divisor(static_cast<int>(greater<int64_t>(call.q.channels / call.k.channels, 1))),
          .queries = static_cast<int>(call.q.size[0]),
          .keys = static_cast<int>(key_capacity(call)),
          .left = reach(options.window.left),
          .right = options.causal ? 0 : reach(options.window.right),
          .bottom_right = options.bottom_right,
          .scale = static_cast<float>(std::isnan(options.scale) ? 1 / std::sqrt(static_cast<double>(call.q.size[1]))
                                                                : options.scale),
          .softcap = static_cast<float>(options.softcap),
          .per_softcap = options.softcap > 0 ? static_cast<float>(1 / options.softcap) : 0,
          .drop_below = drop_below,
          .keep_factor = drop_below < 1 << 16 ? 0x1p16F / static_cast<float>((1 << 16) - drop_below) : 0,
          .lse = call.lse,
          .sinks = options.sinks,
          .lengths = call.cache.lengths,
          .scratch = static_cast<float*>(scratch)};
}

inline bool is_banded(const Problem& problem) { return problem.left < kMaxTokens || problem.right < kMaxTokens; }

/// The heads of Q that take turns in the rows. A tile then spans fewer tokens, so it wastes less on a diagonal and at a
/// sequence's end. TMA copies a tile as one box, which needs the same heads for each of its tokens.
inline int packed_heads(const Attention& call, const Spec& spec) {
  if (!spec.packs_heads()) return 1;
  const auto group = static_cast<int>(greater<int64_t>(call.q.channels / call.k.channels, 1));
  int pack = spec.on_hopper() ? lesser(group, spec.config.rows) : group;
  while (spec.on_hopper() && (group % pack != 0 || spec.config.rows % pack != 0)) --pack;
  return pack;
}

/// Tiles in a line, and lines without splits.
inline int64_t count_tiles(const Attention& call, const Spec& spec) {
  const int64_t rows = spec.by_keys() ? call.k.size[0] : call.q.size[0] * packed_heads(call, spec);
  if (!call.offsets.queries.present()) return ceil_div<int64_t>(rows, spec.config.rows);
  return (rows / spec.config.rows) + call.offsets.queries.cols + 1;
}
inline int64_t count_heads(const Attention& call, const Spec& spec) {
  return spec.by_keys() ? call.k.channels : call.q.channels / packed_heads(call, spec);
}
inline int64_t count_lines(const Attention& call, const Spec& spec) { return call.q.count * count_heads(call, spec); }

/// Of the keys, in the forward pass. `splits` is how many blocks share a sequence on average, or 0 to choose that.
inline Cuts cut_keys(const Attention& call, const Spec& spec, const DeviceInfo& device, int splits = 0) {
  if (spec.on_hopper() || call.offsets.queries.present()) return {};
  if (call.options.batch_invariant) return {Divisor(spec.config.backend == Backend::decode ? 8 : 1)};
  const Problem problem = problem_of(call, nullptr);
  const int64_t seen = lesser<int64_t>(problem.keys, int64_t{problem.left} + problem.right + problem.queries);
  if (seen <= 2 * Cuts::kUnit || problem.batches > Cuts::kMaxBatch) return {};
  // Memory serves all SMs alike, so each should have as many blocks as it holds, and each block as many keys.
  const int64_t slots = int64_t{spec.launch().threads > 128 ? 1 : 2} * device.sm_count;
  const int64_t whole = count_tiles(call, spec) * count_lines(call, spec);
  const int64_t ranges = splits > 0 ? int64_t{splits} * problem.batches : slots * problem.batches / whole;
  const bool is_even = !problem.lengths.present() && 5 * whole >= 4 * round_up(whole, slots);
  if (ranges <= 1 || (splits == 0 && is_even)) return {};
  Cuts cuts{.ranges = static_cast<int>(lesser(ranges, int64_t{kMaxSplits} * problem.batches)),
            .longest = static_cast<int>(lesser<int64_t>(seen, Cuts::kUnit << 20))};
  cuts.share = cuts.share_of(problem.batches * (cuts.units_of(kMaxTokens) + Cuts::kGap));
  return cuts;
}

inline size_t forward_workspace(const Attention& call, const Spec& spec, const Cuts& cuts) {
  return cuts.any() ? 4 * cuts.pieces(call.q.count) * call.q.channels * call.q.size[0] * part_floats(spec.config.v_size)
                    : 0;
}

inline Pass first_key_pass(const Config& config) { return sums_keys_at_once(config) ? Pass::dk_dv : Pass::dk; }

/// How many blocks share the queries of a tile in the backward pass. `spec` is first_key_pass()'s.
inline int choose_query_splits(const Attention& call, const Spec& spec, const DeviceInfo& device) {
  if (call.options.batch_invariant || call.k.empty()) return 1;
  const Problem problem = problem_of(call, nullptr);
  const int64_t sequences = greater<int64_t>(call.offsets.keys.cols - 1, 1);
  const int64_t tiles = ceil_div<int64_t>(problem.keys, spec.config.rows) * count_lines(call, spec);
  const int64_t seen =
      lesser<int64_t>(problem.queries / sequences, int64_t{problem.left} + problem.right + spec.config.rows);
  const int64_t queries = seen * problem.group.value();
  const auto most = [&](int waves) {
    const int64_t splits = lesser(int64_t{waves} * device.sm_count / tiles, queries / 512);
    return static_cast<int>(greater<int64_t>(lesser<int64_t>(splits, kMaxSplits), 1));
  };
  // Under a causal mask the longest tile takes twice the mean.
  if (is_banded(problem)) return most(2);
  // Otherwise all take as long, and more splits may fill the last wave. This is in the time that a tile takes for one
  // query: starting and storing it costs about 256, and each part 4 to write and add up.
  const auto cost = [&](int splits) {
    return (ceil_div<int64_t>(tiles * splits, device.sm_count) * ((queries / splits) + 256)) + (4 * tiles * splits);
  };
  int best = most(1);
  for (int waves = 2; waves <= 4; ++waves) {
    if (10 * cost(most(waves)) < 9 * cost(best)) best = most(waves);
  }
  return best;
}

/// The statistics come first, and then any parts of dK and of dV. `upto` is how many of those two to count.
inline size_t backward_workspace(const Attention& call, const Spec& spec, int splits, int upto = 2) {
  const int64_t statistics = problem_of(call, nullptr).rows() * kStatistics;
  if (splits == 1) return 4 * statistics;
  const int sizes = (upto > 0 ? spec.size(0) : 0) + (upto > 1 ? spec.size(1) : 0);
  return 4 * (round_up<int64_t>(statistics, 4) + (splits * count_lines(call, spec) * call.k.size[0] * sizes));
}

inline float* parts_of(int which, const Attention& call, const Spec& spec, int splits, const Problem& problem) {
  return problem.scratch + (backward_workspace(call, spec, splits, which) / 4);
}

/// With a stride of 0 along each axis of one element.
inline AnyConstTensor spread(AnyConstTensor tensor) {
  if (tensor.count == 1) tensor.count_stride = 0;
  if (tensor.channels == 1) tensor.channel_stride = 0;
  for (const int axis : {0, 1}) {
    if (tensor.size[axis] == 1) tensor.stride[axis] = 0;
  }
  return tensor;
}

inline Status encode(Device& device, const tile::OperandTile& tile, int pack, Source& source) {
  const AnyConstTensor& tensor = source.tensor;
  const auto axis = [](int64_t extent, int64_t stride) -> TensorDescription::Axis {
    if (stride == 0) return {1, 512};  // It is never used, but must still be legal.
    return {extent, 2 * stride};
  };
  const auto tokens = axis(tensor.size[0], tensor.stride[0]);
  const auto heads = axis(tensor.channels, tensor.channel_stride);
  const layout::SwizzledTile box = tile.storage();
  return device.encode({.data = tensor.data,
                        .element_bytes = 2,
                        .inner = tensor.size[1],
                        .outer = heads.extent,
                        .batches = tokens.extent,
                        .outer_stride = heads.stride,
                        .batch_stride = tokens.stride,
                        .box_inner = box.panel_elements(),
                        .box_outer = pack,
                        .swizzle = box.width,
                        .rank = 4,
                        .higher = {axis(tensor.count, tensor.count_stride)},
                        .box_batches = box.outer / pack},
                       source.map);
}

/// Under a causal mask the first tile is the cheapest, so it should be the one that is not full. That saves steps
/// unless it is the only one, or the tiles end where steps do.
inline int lead_of(const Attention& call, const Spec& spec, const Problem& problem) {
  const int pack = packed_heads(call, spec);
  const int tokens = spec.config.rows / pack;
  const bool is_causal = problem.right < kMaxTokens && problem.left == kMaxTokens && !call.offsets.queries.present();
  if (!spec.on_hopper() || spec.by_keys() || !is_causal) return 0;
  if (problem.queries <= tokens || tokens % spec.config.step == 0 || spec.config.step % tokens == 0) return 0;
  return (round_up(problem.queries, tokens) - problem.queries) / 16 * 16 * pack;  // Dropout draws for blocks of 16.
}

/// For a pass that has at least one job, and fewer than 2^31.
inline Schedule schedule_of(const Attention& call, const Spec& spec, const Problem& problem, const Cuts& cuts,
                            int slots) {
  const auto tiles = static_cast<int>(count_tiles(call, spec));
  const auto heads = static_cast<int>(count_heads(call, spec));
  const auto lines = static_cast<int>(heads * cuts.blocks(call.q.count));
  const int sorted = is_banded(problem) && !call.offsets.queries.present() ? ((2 * slots) + (tiles / 2)) / tiles : 1;
  const int key_bytes = (spec.size(0) + spec.size(1)) * size_of(call.k.type);
  // Many short lines leave L2 between their long tiles and their short ones, so then a line's tiles run together. Two
  // waves still give each block a long and a short one, if they hold whole lines.
  constexpr int kKeptBytes = 8 << 20;
  const bool by_lines = spec.on_hopper() && sorted > 1 && tiles <= 8 && tiles * lines >= 6 * slots &&
                        slots >= 8 * tiles && int64_t{sorted} * problem.keys * key_bytes > kKeptBytes;
  const int section = by_lines ? 1 : lesser(greater(sorted, 1), lines);
  int blocks = lesser(tiles * lines, slots);
  while (by_lines && 2 * blocks % tiles != 0) --blocks;
  const int early_blocks = lesser(tiles * lines, 2 * slots);
  constexpr int kEarlyBytes = 20 << 20;  // What memory delivers in the gap between two kernels.
  return {.tiles = tiles,
          .jobs = tiles * lines,
          .blocks = blocks,
          .lead = lead_of(call, spec, problem),
          .heads = Divisor(heads),
          .pack = Divisor(packed_heads(call, spec)),
          .cuts = cuts,
          .last_section = (lines - 1) / section,
          .turns = by_lines ? 0 : 1,
          .section_jobs = Divisor(section * tiles),
          .section_lines = {Divisor(section), Divisor(((lines - 1) % section) + 1)},
          .early_blocks = early_blocks,
          .early_keys = lesser(kEarlyBytes / early_blocks / key_bytes, 512)};
}

/// A Launcher has
///   spec(pass), and info(), the GPU's DeviceInfo
///   device(), which is null while it only plans
///   launch<pass>(params, blocks), and launch(params) for each of the small kernels
template <Pass pass, class Launcher>
Status enqueue_pass(Launcher& launcher, const Attention& call, const AttentionGradients& gradients,
                    const Problem& problem, const Cuts& cuts = {}) {
  const Spec spec = launcher.spec(pass);
  const int64_t tiles = count_tiles(call, spec);
  const int64_t lines = count_heads(call, spec) * cuts.blocks(call.q.count);
  if (tiles == 0 || lines == 0) return {};
  if (__int128_t{tiles} * lines > kMaxExtent) {
    return Status::error(StatusCode::unsupported, "the call has over 2^31 tiles: split it");
  }
  Params params;
  Source* const of_queries = spec.by_keys() ? params.streamed : params.resident;
  Source* const of_keys = spec.by_keys() ? params.resident : params.streamed;
  of_queries[0].tensor = spread(call.q);
  of_queries[1].tensor = spread(gradients.dout);
  of_keys[0].tensor = spread(call.k);
  of_keys[1].tensor = spread(call.v);
  params.results[0] = spec.by_keys() ? gradients.dk : gradients.dq;
  params.results[1] = spec.by_keys() ? gradients.dv : call.out;
  for (int which = 0; which < 2 && spec.by_keys(); ++which)
    params.parts[which] = parts_of(which, call, spec, cuts.splits.value(), problem);
  params.problem = problem;
  params.offsets = call.offsets;
  params.cache = call.cache;
  if (spec.config.paged) params.page_size = Divisor(static_cast<int>(call.k.size[0]));
  params.seed = call.options.seed;
  params.mask = spread(call.options.mask);
  for (int i = 0; i < ScoreExpression::kMaxOperands; ++i)
    params.operands[i] = spread(call.options.score_mod.operands[i].values);
  if (is_given(gradients.dmask)) params.dmask = gradients.dmask;
  for (int which = 0; which < 2 && spec.on_hopper() && launcher.device() != nullptr; ++which) {
    KUKRI_TRY(encode(*launcher.device(), spec.streamed(which), 1, params.streamed[which]));
    if (which == 0 || spec.sums_first())
      KUKRI_TRY(encode(*launcher.device(), spec.resident(which), packed_heads(call, spec), params.resident[which]));
  }

  const int slots = launcher.info().sm_count * spec.blocks_per_sm;
  params.schedule = schedule_of(call, spec, problem, cuts, slots);
  // A persistent block loads its next tile while it stores this one. But only the GPU can balance lengths that the host
  // does not know.
  const bool persistent = spec.on_hopper() && !call.offsets.queries.present() && !call.cache.lengths.present();
  return launcher.template launch<pass>(params, persistent ? params.schedule.blocks : params.schedule.jobs);
}

template <class Launcher>
Status enqueue_forward(Launcher& launcher, const Attention& call, const Cuts& cuts, void* scratch) {
  const Problem problem = problem_of(call, scratch);
  KUKRI_TRY(enqueue_pass<Pass::forward>(launcher, call, {}, problem, cuts));
  if (call.offsets.queries.present()) {  // Then the keys are not split.
    return launcher.launch(
        CheckOffsetsParams{call.offsets, problem.queries, problem.keys, {call.out, as_tensor(call.lse)}});
  }
  if (!cuts.any()) return {};
  return launcher.launch(MergeParams{problem, call.out, cuts, launcher.spec(Pass::forward).config.v_size});
}

template <class Launcher>
Status enqueue_backward(Launcher& launcher, const Attention& call, const AttentionGradients& gradients, int splits,
                        void* scratch) {
  const Problem problem = problem_of(call, scratch);
  const Config config = launcher.spec(Pass::dq).config;
  KUKRI_TRY(
      launcher.launch(StatisticsParams{problem, call.out, gradients.dout, gradients.dlse, config.explicit_scores}));
  KUKRI_TRY(enqueue_pass<Pass::dq>(launcher, call, gradients, problem));
  const Cuts cuts{Divisor(splits)};
  if (sums_keys_at_once(config)) {
    KUKRI_TRY(enqueue_pass<Pass::dk_dv>(launcher, call, gradients, problem, cuts));
  } else {
    KUKRI_TRY(enqueue_pass<Pass::dk>(launcher, call, gradients, problem, cuts));
    KUKRI_TRY(enqueue_pass<Pass::dv>(launcher, call, gradients, problem, cuts));
  }
  for (int which = 0; which < 2 && splits > 1; ++which) {
    const Spec spec = launcher.spec(first_key_pass(config));
    KUKRI_TRY(launcher.launch(SumPartsParams{which == 0 ? gradients.dk : gradients.dv, spec.size(which), splits,
                                             parts_of(which, call, spec, splits, problem)}));
  }
  if (gradients.dsinks.present()) KUKRI_TRY(launcher.launch(SinkGradientParams{problem, gradients.dsinks}));
  if (!call.offsets.queries.present()) return {};
  return launcher.launch(CheckOffsetsParams{call.offsets,
                                            problem.queries,
                                            problem.keys,
                                            {gradients.dq, gradients.dk, gradients.dv, as_tensor(gradients.dsinks)}});
}

/// Without queries there are still zeros to write to the other gradients.
inline bool writes_nothing(const AttentionGradients& gradients) {
  return gradients.dq.empty() && gradients.dk.empty() && gradients.dsinks.empty();
}

}  // namespace kukri::attention::detail
