#include "runtime/ops/gemm/hopper_candidates.hpp"

#include "runtime/ops/gemm/cost_model.hpp"

namespace kukri::runtime {
namespace {

using gemm::Config;

constexpr auto kPingpong = gemm::Schedule::pingpong;

/// The planner fits its tile.n to the problem.
constexpr Config up_to(int rows, int widest, gemm::Extent cluster = {},
                       gemm::Schedule schedule = gemm::Schedule::cooperative) {
  return {.tile = {rows, widest, 64}, .cluster = cluster, .schedule = schedule, .widest = widest};
}

// For plain products. A swap lets the width run along M, which is the size that changes from call to call.
constexpr Config kCommon[] = {
    swapped({.tile = {64, 8, 128}}),
    swapped({.tile = {64, 48, 128}}),
    {.tile = {64, 32, 128}},
    swapped({.tile = {64, 64, 128}, .widest = 64}),
    {.tile = {64, 64, 128}, .widest = 64},
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 2}}),
    swapped(up_to(64, 128)),
    swapped(up_to(64, 192)),
    swapped(up_to(128, 128)),
    swapped(up_to(128, 192)),
    swapped(up_to(192, 128)),
    swapped(up_to(192, 192)),
    swapped(up_to(256, 128)),
    swapped(up_to(128, 128, {1, 2}, kPingpong)),
    swapped(up_to(128, 192, {2, 1}, kPingpong)),
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
};

constexpr Config kOccasional[] = {
    {.tile = {64, 16, 64}},
    {.tile = {64, 32, 64}},
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    {.tile = {192, 64, 64}},
    swapped(up_to(64, 128, {1, 2})),
    swapped(up_to(64, 192, {1, 2})),
    up_to(64, 128),
    up_to(128, 128),
    swapped(up_to(128, 128, {4, 1})),
    swapped(up_to(128, 256)),
    swapped(up_to(192, 128, {1, 2})),
    // Little of D and a deep K.
    {.tile = {128, 160, 64}, .cluster = {1, 1, 2}},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 4}}),
    swapped({.tile = {64, 16, 128}, .cluster = {1, 1, 8}}),
};

// For a K of up to 48 steps, where the epilogue counts. Deeper ones need the multicast that these lack.
constexpr Config kShallow[] = {
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
};

// For a K of one step and a narrow D, where all the time goes to memory.
constexpr Config kThin[] = {
    {.tile = {256, 16, 32}, .schedule = kPingpong}, {.tile = {256, 32, 32}, .schedule = kPingpong},
    {.tile = {256, 64, 32}, .schedule = kPingpong}, {.tile = {256, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 256, 32}, .schedule = kPingpong}, {.tile = {128, 128, 32}, .schedule = kPingpong},
};

// For FP8 whose sums are promoted.
constexpr Config kCommonFp8[] = {
    swapped({.tile = {64, 16, 128}}),
    swapped({.tile = {64, 32, 128}}),
    swapped({.tile = {64, 64, 128}}),
    {.tile = {64, 32, 128}},
    up_to(64, 128),
    up_to(128, 128),
    swapped(up_to(128, 128)),
    up_to(128, 192),
    swapped(up_to(128, 192)),
    swapped(up_to(128, 256)),
    swapped(up_to(256, 128)),
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {192, 160, 64}},
    swapped(up_to(128, 192, {2, 1})),
    swapped(up_to(192, 128, {1, 2})),
};

constexpr Config kOccasionalFp8[] = {
    swapped({.tile = {64, 48, 128}}),
    swapped(up_to(64, 128)),
    swapped(up_to(192, 128)),
    {.tile = {128, 256, 64}},
    {.tile = {128, 160, 64}, .cluster = {1, 1, 2}},
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 2}}),
    swapped({.tile = {64, 16, 128}, .cluster = {1, 1, 8}}),
};

// After a swap, the scales of A's rows run along a lane's accumulators, and cost far more.
constexpr Config kBlockScaled[] = {
    {.tile = {128, 256, 64}},
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {128, 192, 64}, .cluster = {2, 1}},
    {.tile = {128, 128, 64}, .cluster = {2, 1}},
    {.tile = {128, 128, 64}, .cluster = {1, 2}},
    {.tile = {192, 64, 64}},
    {.tile = {64, 160, 64}, .cluster = {2, 1}},
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 32, 128}},
    swapped({.tile = {64, 32, 128}}),
    {.tile = {128, 112, 64}, .cluster = {1, 1, 2}},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 4}}),
};

constexpr Config kFixedWidths[] = {
    // Large problems. The sizes differ so that one of them fills the last wave.
    {.tile = {128, 256, 64}},
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {128, 224, 64}, .cluster = {2, 1}},
    {.tile = {192, 192, 64}, .cluster = {2, 1}},
    {.tile = {192, 160, 64}},
    {.tile = {128, 192, 64}, .cluster = {2, 1}},
    {.tile = {192, 128, 64}, .cluster = {1, 2}},
    {.tile = {128, 176, 64}, .cluster = {2, 1}},
    {.tile = {128, 160, 64}},
    {.tile = {192, 96, 64}, .cluster = {1, 2}},
    {.tile = {128, 128, 64}, .cluster = {1, 2}},
    {.tile = {128, 112, 64}, .cluster = {2, 2}},
    {.tile = {128, 104, 64}},
    {.tile = {192, 64, 64}},
    // Short K, where the epilogue counts.
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 144, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    // A few hundred rows, in pairs of blocks that read B once between them.
    {.tile = {128, 160, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {128, 144, 64}, .swap = true},
    {.tile = {128, 112, 64}, .swap = true},
    {.tile = {192, 80, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {128, 80, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {64, 160, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {64, 112, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {64, 160, 64}, .cluster = {2, 1}},
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    {.tile = {64, 64, 128}, .cluster = {1, 2}, .swap = true},
    // Few rows, or few columns.
    {.tile = {64, 96, 64}, .swap = true},
    {.tile = {64, 64, 128}, .swap = true},
    {.tile = {64, 32, 128}},
    {.tile = {64, 32, 128}, .swap = true},
    {.tile = {64, 8, 128}, .swap = true},
    {.tile = {64, 32, 64}},
    {.tile = {64, 16, 64}},
    // Little of D and a deep K.
    {.tile = {128, 160, 64}, .cluster = {1, 1, 2}},
    {.tile = {128, 144, 64}, .cluster = {1, 1, 2}, .swap = true},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
    {.tile = {64, 32, 128}, .cluster = {1, 1, 2}, .swap = true},
    {.tile = {64, 32, 128}, .cluster = {1, 1, 4}, .swap = true},
    {.tile = {64, 16, 128}, .cluster = {1, 1, 8}, .swap = true},
};

// A small product, or a large operand that is read once.
constexpr Config kUnaligned[] = {
    {.tile = {64, 32, 32}, .stages = 4, .unaligned = true},
    {.tile = {64, 64, 32}, .stages = 4, .unaligned = true},
    {.tile = {64, 128, 32}, .stages = 4, .unaligned = true},
    {.tile = {128, 256, 32}, .stages = 4, .unaligned = true},
    {.tile = {64, 16, 64}, .stages = 4, .unaligned = true},
    {.tile = {64, 32, 64}, .stages = 4, .unaligned = true},
    {.tile = {64, 64, 64}, .stages = 4, .unaligned = true},
    {.tile = {64, 128, 64}, .stages = 3, .unaligned = true},
    {.tile = {64, 16, 128}, .stages = 4, .swap = true, .unaligned = true},
    {.tile = {64, 48, 64}, .stages = 5, .swap = true, .unaligned = true},
};

// The weights are the kernel's A, so tile.n runs along M.
constexpr Config kPacked[] = {
    {.tile = {256, 128, 128}, .swap = true},
    {.tile = {128, 192, 128}, .cluster = {2, 1}, .swap = true},
    {.tile = {128, 160, 128}, .swap = true},
    {.tile = {128, 128, 128}, .swap = true},
    {.tile = {128, 96, 128}, .swap = true},
    {.tile = {64, 128, 128}, .swap = true},
    {.tile = {256, 64, 128}, .swap = true},
    {.tile = {128, 64, 256}, .swap = true},
    {.tile = {64, 64, 256}, .swap = true},
    {.tile = {128, 32, 256}, .swap = true},
    {.tile = {256, 16, 256}, .swap = true},
    {.tile = {256, 8, 256}, .swap = true},
    {.tile = {64, 16, 256}, .swap = true},
    {.tile = {64, 8, 256}, .swap = true},
    {.tile = {128, 128, 128}, .cluster = {1, 1, 2}, .swap = true},
    {.tile = {64, 128, 128}, .cluster = {1, 1, 2}, .swap = true},
    {.tile = {64, 64, 256}, .cluster = {1, 1, 2}, .swap = true},
    {.tile = {64, 16, 256}, .cluster = {1, 1, 2}, .swap = true},
    {.tile = {64, 8, 256}, .cluster = {1, 1, 2}, .swap = true},
};

// Multicast A only: a cluster along M could straddle two experts and leave one block idle.
constexpr Config kGrouped[] = {
    {.tile = {128, 256, 64}, .cluster = {1, 2}},
    {.tile = {128, 192, 64}, .cluster = {1, 2}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .cluster = {1, 2}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}},
    {.tile = {64, 64, 64}},
    {.tile = {128, 32, 64}, .swap = true},
    {.tile = {64, 32, 128}, .swap = true},
    {.tile = {64, 32, 128}, .cluster = {1, 1, 2}, .swap = true},
};

constexpr Config kExtras[] = {
    // A costly functor, or a large D, hides under the other consumer's products.
    {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    // This one only gains for int8.
    {.tile = {128, 208, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    // Only the kernel's A can be read without being transposed or split first.
    {.tile = {128, 256, 64}, .cluster = {2, 1}, .swap = true},
    {.tile = {128, 128, 64}, .cluster = {2, 1}, .swap = true},
};

// Once they are adapted, one gives a gated kernel a tile of 64 x 16, whatever the orders of B and D.
constexpr Config kLastResorts[] = {
    {.tile = {64, 32, 64}},
    {.tile = {128, 16, 64}},
    {.tile = {128, 16, 64}, .swap = true},
};

constexpr Config kSplit[] = {
    {.tile = {128, 128, 64}, .cluster = {2, 1}},
    {.tile = {128, 128, 64}},
    {.tile = {128, 96, 64}},
    {.tile = {192, 96, 64}},
    {.tile = {128, 64, 64}},
    {.tile = {128, 32, 64}},
    {.tile = {128, 128, 64}, .swap = true},
    {.tile = {128, 96, 64}, .swap = true},
    {.tile = {128, 64, 64}, .swap = true},
    {.tile = {128, 32, 64}, .swap = true},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
};

constexpr Config kComplex[] = {
    {.tile = {128, 96, 64}},
    {.tile = {128, 64, 64}},
    {.tile = {128, 32, 64}},
    {.tile = {128, 96, 64}, .swap = true},
    {.tile = {128, 64, 64}, .swap = true},
    {.tile = {128, 32, 64}, .swap = true},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
};

constexpr Config kHopperF64[] = {
    {.tile = {128, 128, 64}},         {.tile = {128, 96, 64}},          {.tile = {128, 64, 128}},
    {.tile = {64, 96, 128}},          {.tile = {64, 64, 128}},          {.tile = {64, 32, 128}},
    swapped({.tile = {64, 96, 128}}), swapped({.tile = {128, 96, 64}}), swapped({.tile = {64, 32, 128}}),
};

constexpr Config kHopperC128[] = {
    swapped({.tile = {64, 128, 128}}), swapped({.tile = {64, 96, 128}}), swapped({.tile = {64, 64, 128}}),
    swapped({.tile = {64, 32, 128}}),  {.tile = {64, 32, 128}},          {.tile = {64, 96, 128}},
};

std::span<const Config> heavy_candidates(DataType type) {
  if (type == DataType::f32) return kSplit;
  if (type == DataType::c64) return kComplex;
  return type == DataType::f64 ? std::span<const Config>(kHopperF64) : kHopperC128;
}

}  // namespace

std::span<const Config> fixed_width_candidates() { return kFixedWidths; }

std::span<const Config> last_resorts() { return kLastResorts; }

Candidates hopper_candidates(const gemm::detail::Problem& problem, Precision precision) {
  Candidates all;
  const auto add = [](std::vector<Config>& to, std::span<const Config> listed) {
    to.insert(to.end(), listed.begin(), listed.end());
  };
  const auto only = [&](std::span<const Config> listed) { return Candidates{{listed.begin(), listed.end()}}; };
  const DataType type = problem.a.type;
  const Options& options = problem.options;
  if (problem.packed()) return only(kPacked);
  if (problem.groups_rows()) return only(kGrouped);
  if (precision == Precision::f32x3 || size_of(type) > 4) return only(heavy_candidates(type));
  if (!is_plain_layer(problem)) {
    add(all.common, kFixedWidths);
  } else if (options.scale_a.in_blocks() || options.scale_b.in_blocks()) {
    add(all.common, kBlockScaled);
  } else if (is_fp8(type)) {
    add(all.common, kCommonFp8);
    add(all.occasional, kOccasionalFp8);
  } else {
    add(all.common, kCommon);
    add(all.occasional, kOccasional);
    if (problem.depth() <= 3072) add(all.common, kShallow);
    if (problem.depth() <= 64 && problem.d.batch_count == 1) add(all.common, kThin);
  }
  if (has_unaligned_operand(problem)) add(all.common, kUnaligned);
  const bool costly = options.activation > Activation::relu || options.epilogue.text != nullptr;
  for (const Config& config : kExtras) {
    const bool hides = is_int8(type) || (costly && config.tile.n == 128);
    if (config.swap ? type == DataType::f32 : hides) all.common.push_back(config);
  }
  return all;
}

}  // namespace kukri::runtime
