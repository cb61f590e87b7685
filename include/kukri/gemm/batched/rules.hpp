// What makes a Spec possible for the batched kernel.
#pragma once

#include <kukri/gemm/batched/traits.hpp>
#include <kukri/gemm/rule_set.hpp>

namespace kukri::gemm::detail {

#define KUKRI_BATCHED_RULES(RULE)                                                                                     \
  RULE(plain_product, true,                                                                                           \
       !spec.gated && spec.grouping == Grouping::none && !spec.wide_sums && config.precision != Precision::f32x3,     \
       "Backend::batched takes no gated functor, groups or Precision::f32x3")                                         \
  RULE(tile_size, true,                                                                                               \
       is_one_of(tile.m, 16, 32) && is_one_of(tile.n, 16, 32, 64) && tile.k == 1 &&                                   \
           BatchedTraits(spec).sums.bytes() <= 6144,                                                                  \
       "Config::tile is a warp's on Backend::batched: {16, 16}, or for sums of up to 8 bytes {16, 32} or {32, 16}, "  \
       "or for sums of 4 bytes {32, 32} or {16, 64}. Its k is 1")                                                     \
  RULE(warp_count, config.warps != Config{}.warps,                                                                    \
       is_one_of(config.warps.m, 2, 4, 8, 16) && config.warps.n == 1 && config.warps.k == 1,                          \
       "Config::warps must be {2}, {4}, {8}, {16} or zeros on Backend::batched")                                      \
  RULE(no_pipeline, true,                                                                                             \
       cluster == Extent{} && config.stages == 0 && config.schedule == Schedule::cooperative && config.slices == 1 && \
           !config.unaligned,                                                                                         \
       "Config::cluster, stages, schedule, slices and unaligned must keep their defaults on Backend::batched")

struct BatchedRules : RuleSet {
  KUKRI_RULES(BatchedRules, KUKRI_BATCHED_RULES)
};

#undef KUKRI_BATCHED_RULES

}  // namespace kukri::gemm::detail
