// Hopper's candidates for the products that are is_plain_layer(). A layer's menu does not depend on its number of rows,
// and has at most kLongestMenu entries. Each list is the subset of a larger pool that loses least on drawn cases.
#include "runtime/ops/gemm/cost_model.hpp"
#include "runtime/ops/gemm/hopper_candidates.hpp"

namespace kukri::runtime {
namespace {

using gemm::Config;

constexpr size_t kLongestMenu = 18;  ///< With the two kernels that add up slices of K, a layer needs 20.

/// The planner fits its tile.n to the problem. A swap lets that run along M, which changes from call to call.
constexpr Config up_to(int rows, int widest, gemm::Extent cluster = {},
                       gemm::Schedule schedule = gemm::Schedule::cooperative) {
  return {.tile = {rows, widest, widest == 64 ? 128 : 64}, .cluster = cluster, .schedule = schedule, .widest = widest};
}

// For 16-bit operands that both run along K, together with one of the next four.
constexpr Config kForward[] = {
    swapped({.tile = {64, 8, 128}}),
    swapped({.tile = {64, 48, 128}}),
    {.tile = {64, 32, 128}},
    up_to(64, 64),
    swapped(up_to(64, 128)),
    up_to(128, 128),
    swapped(up_to(192, 128, {1, 2})),
    swapped(up_to(128, 128, {1, 2}, kPingpong)),
    swapped(up_to(128, 192, {2, 1}, kPingpong)),
};

// The epilogue counts.
constexpr Config kShallow[] = {
    swapped({.tile = {64, 16, 128}}),
    swapped({.tile = {64, 16, 128}, .cluster = {1, 1, 2}}),
    swapped(up_to(64, 192)),
    up_to(128, 192),
    swapped(up_to(128, 192)),
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
};

// Few tiles, so K is split.
constexpr Config kNarrow[] = {
    swapped({.tile = {64, 16, 128}}),
    swapped({.tile = {64, 16, 128}, .cluster = {1, 1, 8}}),
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 2}}),
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 4}}),
    swapped(up_to(64, 64)),
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    swapped(up_to(128, 128, {1, 2})),
    swapped(up_to(128, 128, {2, 2})),
    up_to(128, 256, {2, 1}),
};

// L2 is the limit, so all but one multicast.
constexpr Config kMiddling[] = {
    swapped(up_to(64, 128, {1, 2})),
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    up_to(128, 128, {2, 1}),
    swapped(up_to(128, 128, {2, 2})),
    swapped(up_to(128, 192)),
    swapped(up_to(128, 256, {2, 1})),
    swapped(up_to(192, 192, {2, 1})),
    up_to(128, 192, {2, 1}, kPingpong),
    swapped(up_to(128, 192, {1, 2}, kPingpong)),
};

constexpr Config kWide[] = {
    up_to(64, 128),
    up_to(64, 128, {2, 1}),
    up_to(128, 192),
    swapped(up_to(128, 256)),
    up_to(128, 256, {2, 1}),
    swapped(up_to(192, 192, {1, 2})),
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    up_to(128, 192, {2, 1}, kPingpong),
    swapped(up_to(128, 192, {1, 2}, kPingpong)),
};

// B runs along N, as for the gradient of a layer's input. Its tile is slow at most widths, so those run along M.
constexpr Config kTransposedB[] = {
    swapped({.tile = {64, 8, 128}}),
    swapped({.tile = {64, 48, 128}}),
    swapped({.tile = {64, 16, 128}, .cluster = {1, 1, 8}}),
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 4}}),
    swapped(up_to(64, 64)),
    swapped(up_to(64, 128)),
    swapped(up_to(128, 128, {2, 1})),
    swapped(up_to(128, 128, {1, 2})),
    swapped(up_to(128, 192)),
    swapped(up_to(128, 256)),
    swapped(up_to(192, 128, {1, 2})),
    swapped(up_to(192, 192, {1, 2})),
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {128, 256, 64}, .cluster = {1, 2}},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    swapped(up_to(128, 192, {2, 1}, kPingpong)),
};

// A runs along M, as for the gradient of weights. There the tokens are K, so a layer needs few of these.
constexpr Config kTransposedA[] = {
    swapped({.tile = {64, 48, 128}}),
    swapped({.tile = {64, 16, 128}, .cluster = {1, 1, 8}}),
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 4}}),
    {.tile = {64, 32, 128}},
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    up_to(64, 64),
    up_to(64, 128),
    swapped(up_to(64, 192)),
    {.tile = {64, 192, 64}, .cluster = {2, 1}},
    {.tile = {128, 128, 64}, .cluster = {1, 2}},
    swapped(up_to(128, 128, {4, 1})),
    {.tile = {128, 256, 64}},
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    swapped(up_to(128, 256, {2, 1})),
    {.tile = {192, 128, 64}, .cluster = {1, 2}},
    swapped(up_to(192, 128, {1, 2})),
    {.tile = {192, 192, 64}, .cluster = {2, 1}},
    swapped(up_to(192, 192, {1, 2})),
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    swapped(up_to(128, 192, {2, 1}, kPingpong)),
};

// For a K of a few steps, where the time goes to memory.
constexpr Config kShortK[] = {
    swapped({.tile = {64, 8, 128}}),
    swapped({.tile = {64, 16, 128}}),
    {.tile = {64, 16, 64}},
    {.tile = {64, 32, 64}},
    {.tile = {64, 32, 128}},
    swapped(up_to(64, 128)),
    {.tile = {192, 64, 64}},
    {.tile = {192, 192, 64}, .cluster = {2, 1}},
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
};

// Beside those, for very many rows.
constexpr Config kThin[] = {
    {.tile = {256, 16, 32}, .schedule = kPingpong},
    {.tile = {256, 32, 32}, .schedule = kPingpong},
    {.tile = {256, 64, 32}, .schedule = kPingpong},
    {.tile = {256, 64, 64}, .schedule = kPingpong},
};

// For an operand that is repacked, or a D that TMA cannot reach.
constexpr Config kRagged[] = {
    swapped({.tile = {64, 8, 128}}),
    swapped({.tile = {64, 48, 128}}),
    swapped({.tile = {64, 16, 128}, .cluster = {1, 1, 8}}),
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 4}}),
    {.tile = {64, 32, 64}},
    {.tile = {64, 32, 128}},
    swapped(up_to(64, 128)),
    up_to(128, 128),
    swapped(up_to(128, 192)),
    swapped(up_to(192, 192)),
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    swapped(up_to(128, 128, {1, 2}, kPingpong)),
    swapped(up_to(128, 192, {2, 1}, kPingpong)),
};

// The planner halves the side that holds both gates and values.
constexpr Config kGated[] = {
    swapped({.tile = {128, 16, 128}}),
    swapped({.tile = {128, 64, 64}, .widest = 64}),
    {.tile = {64, 32, 128}},
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
    {.tile = {128, 160, 64}},
    {.tile = {128, 256, 64}},
    swapped(up_to(128, 128)),
    swapped(up_to(128, 192, {1, 2})),
    swapped(up_to(256, 128)),
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 208, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    swapped(up_to(128, 128, {1, 2}, kPingpong)),
    swapped(up_to(128, 192, {2, 1}, kPingpong)),
};

// For int8, and FP8 under Precision::fast_sums.
constexpr Config kBytes[] = {
    swapped({.tile = {64, 8, 128}}),
    swapped({.tile = {64, 48, 128}}),
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 4}}),
    {.tile = {64, 32, 128}},
    up_to(64, 64),
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    {.tile = {128, 160, 64}},
    swapped(up_to(128, 128, {1, 2})),
    swapped(up_to(128, 192)),
    swapped(up_to(128, 192, {1, 2})),
    swapped(up_to(128, 256, {2, 1})),
    swapped(up_to(192, 192)),
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 208, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    swapped(up_to(128, 192, {2, 1}, kPingpong)),
};

// For FP8 whose sums are promoted.
constexpr Config kPromoted[] = {
    swapped({.tile = {64, 16, 128}}),
    swapped({.tile = {64, 32, 128}}),
    swapped({.tile = {64, 48, 128}}),
    swapped({.tile = {64, 16, 128}, .cluster = {1, 1, 8}}),
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 2}}),
    {.tile = {64, 32, 128}},
    {.tile = {64, 64, 128}},
    up_to(64, 128),
    swapped(up_to(64, 128)),
    up_to(128, 128),
    swapped(up_to(128, 128)),
    swapped(up_to(128, 128, {1, 2})),
    up_to(128, 192),
    up_to(128, 192, {2, 1}),
    swapped(up_to(128, 192)),
    {.tile = {128, 256, 64}},
    {.tile = {192, 160, 64}},
    swapped(up_to(192, 128, {1, 2})),
};

// After a swap, the scales of A's rows run along a lane's accumulators, and cost far more.
constexpr Config kBlockScaled[] = {
    swapped({.tile = {64, 16, 128}}),
    swapped({.tile = {64, 32, 128}}),
    swapped({.tile = {64, 32, 128}, .cluster = {1, 1, 4}}),
    {.tile = {64, 32, 128}},
    {.tile = {64, 64, 128}},
    {.tile = {64, 64, 128}, .cluster = {1, 1, 2}},
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    {.tile = {64, 128, 64}},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
    {.tile = {128, 96, 64}},
    {.tile = {128, 112, 64}, .cluster = {1, 1, 2}},
    {.tile = {128, 128, 64}},
    {.tile = {128, 128, 64}, .cluster = {1, 2}},
    {.tile = {128, 160, 64}},
    {.tile = {128, 192, 64}, .cluster = {2, 1}},
    {.tile = {128, 256, 64}},
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
};

// The weights are the kernel's A, so tile.n runs along M.
constexpr Config kPackedWeights[] = {
    swapped({.tile = {64, 8, 256}}),    swapped({.tile = {64, 8, 256}, .cluster = {1, 1, 2}}),
    swapped({.tile = {64, 16, 256}}),   swapped({.tile = {64, 16, 256}, .cluster = {1, 1, 2}}),
    swapped({.tile = {64, 32, 256}}),   swapped({.tile = {64, 32, 256}, .cluster = {1, 1, 2}}),
    swapped({.tile = {64, 64, 256}}),   swapped({.tile = {64, 64, 256}, .cluster = {1, 1, 2}}),
    swapped({.tile = {64, 48, 256}}),   swapped({.tile = {128, 48, 256}}),
    swapped({.tile = {64, 96, 128}}),   swapped({.tile = {64, 128, 128}}),
    swapped({.tile = {128, 96, 128}}),  swapped({.tile = {128, 128, 128}}),
    swapped({.tile = {128, 160, 128}}), swapped({.tile = {192, 64, 128}}),
    swapped({.tile = {192, 96, 128}}),  swapped({.tile = {192, 128, 128}}),
};

template <size_t... sizes>
std::vector<Config> menu(const Config (&... lists)[sizes]) {
  static_assert((sizes + ...) <= kLongestMenu);
  std::vector<Config> all;
  (all.insert(all.end(), lists, lists + sizes), ...);
  return all;
}

std::vector<Config> of_16_bits(const gemm::detail::Problem& problem) {
  // With a column-major D, the planner turns the lists to suit the transposed product.
  const Order order = detail::order_of(problem.d);
  const bool by_rows = order == Order::row_major;
  const int64_t width = by_rows ? problem.d.cols : problem.d.rows;
  const int64_t depth = problem.depth();
  if (depth < 256) return depth <= 128 && problem.d.batch_count == 1 ? menu(kShortK, kThin) : menu(kShortK);
  if (has_unaligned_operand(problem) || !tma_reaches(problem.d, order)) return menu(kRagged);
  if (detail::order_of(by_rows ? problem.a : problem.b) != order)
    return {std::begin(kTransposedA), std::end(kTransposedA)};
  if (detail::order_of(by_rows ? problem.b : problem.a) == order) return menu(kTransposedB);
  if (depth <= 1536) return menu(kForward, kShallow);
  return menu(kForward, width <= 1536 ? kNarrow : (width <= 6144 ? kMiddling : kWide));
}

}  // namespace

std::vector<Config> layer_candidates(const gemm::detail::Problem& problem) {
  const Options& options = problem.options;
  if (problem.packed()) return menu(kPackedWeights);
  if (options.scale_a.in_blocks() || options.scale_b.in_blocks()) return menu(kBlockScaled);
  if (is_fp8(problem.a.type) && options.precision != Precision::fast_sums) return menu(kPromoted);
  if (problem.gated()) return menu(kGated);
  return size_of(problem.a.type) == 1 ? menu(kBytes) : of_16_bits(problem);
}

}  // namespace kukri::runtime
