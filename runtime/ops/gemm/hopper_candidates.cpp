#include "runtime/ops/gemm/hopper_candidates.hpp"

#include "runtime/ops/gemm/cost_model.hpp"

namespace kukri::runtime {
namespace {

using gemm::Config;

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
    {.tile = {64, 32, 32}, .stages = 4, .swap = true, .unaligned = true},
    {.tile = {64, 32, 64}, .stages = 4, .swap = true, .unaligned = true},
    {.tile = {64, 48, 64}, .stages = 5, .swap = true, .unaligned = true},
    {.tile = {64, 128, 64}, .stages = 4, .swap = true, .unaligned = true},
};

// For groups and gates. The weights are the kernel's A, so tile.n runs along M.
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

// Packed weights with an A of e4m3 or s8. Expanding 64 columns takes nearly as long as multiplying them by 128 rows, so
// the large tiles are as long along M as the registers allow. At the rate of 8-bit products they need multicast.
constexpr Config kPackedToBytes[] = {
    swapped({.tile = {64, 16, 128}}),
    swapped({.tile = {64, 16, 128}, .cluster = {1, 1, 2}}),
    swapped({.tile = {64, 64, 128}}),
    swapped({.tile = {128, 32, 128}}),
    swapped({.tile = {128, 64, 128}}),
    swapped({.tile = {128, 128, 64}}),
    swapped({.tile = {128, 128, 64}, .cluster = {1, 1, 2}}),
    swapped({.tile = {128, 160, 64}, .cluster = {2, 1}}),
    swapped({.tile = {128, 192, 64}, .cluster = {2, 1}}),
    swapped({.tile = {128, 256, 64}, .cluster = {2, 1}}),
    swapped({.tile = {128, 256, 64}, .cluster = {1, 1, 2}}),
    swapped({.tile = {128, 192, 64}, .cluster = {1, 1, 2}}),
};

// The same under a gate, where each consumer has 64 gates and 64 values.
constexpr Config kGatedPackedToBytes[] = {
    swapped({.tile = {128, 16, 128}}), swapped({.tile = {128, 64, 64}}),
    swapped({.tile = {256, 32, 64}}),  swapped({.tile = {256, 64, 64}}),
    swapped({.tile = {256, 96, 64}}),  swapped({.tile = {256, 128, 64}, .cluster = {2, 1}}),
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

// Its gather and its scatter are slower than the others', which only a deep K makes up for.
constexpr Config kSwappedGroups{.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong, .swap = true};
constexpr int64_t kLeastReorderedDepth = 8192;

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

// The same for packed weights, with steps of 128 of K: the first for an A of 8 bits, and the second for one of 16.
constexpr Config kPackedLastResorts[] = {swapped({.tile = {128, 16, 64}}), swapped({.tile = {128, 16, 128}})};

// For sums and maxima, whose blocks may rule out the other tiles. Their sides stay multiples of 64 under a gate.
constexpr Config kWholeRuns[] = {
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {128, 128, 64}},
    {.tile = {64, 128, 64}},
    {.tile = {128, 128, 64}, .swap = true},
    {.tile = {64, 128, 64}, .swap = true},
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

std::span<const Config> last_resorts(const gemm::detail::Problem& problem) {
  return problem.packed() ? std::span<const Config>(kPackedLastResorts) : kLastResorts;
}

std::vector<Config> hopper_candidates(const gemm::detail::Problem& problem, Precision precision) {
  const auto all_of = [](std::span<const Config> listed) { return std::vector(listed.begin(), listed.end()); };
  const DataType type = problem.a.type;
  const bool plain = is_plain_layer(problem);
  if (problem.packed() && size_of(type) == 1)
    return problem.gated() ? all_of(kGatedPackedToBytes) : all_of(kPackedToBytes);
  if (problem.packed()) return plain && !problem.gated() ? layer_candidates(problem) : all_of(kPacked);
  if (problem.groups_rows()) {
    std::vector<Config> all = all_of(kGrouped);
    if (!problem.reorders_rows() || problem.depth() >= kLeastReorderedDepth) all.push_back(kSwappedGroups);
    return all;
  }
  if (precision == Precision::f32x3 || size_of(type) > 4) return all_of(heavy_candidates(type));
  std::vector<Config> all = plain ? layer_candidates(problem) : all_of(kFixedWidths);
  if (has_unaligned_operand(problem)) all.insert(all.end(), std::begin(kUnaligned), std::end(kUnaligned));
  if (problem.reduces()) all.insert(all.end(), std::begin(kWholeRuns), std::end(kWholeRuns));
  if (plain) return all;
  const bool costly = problem.options.activation > Activation::relu || problem.options.epilogue.text != nullptr;
  for (const Config& config : kExtras) {
    const bool hides = is_int8(type) || (costly && config.tile.n == 128);
    if (config.swap ? type == DataType::f32 : hides) all.push_back(config);
  }
  return all;
}

}  // namespace kukri::runtime
