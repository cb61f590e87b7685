// What makes a Spec possible for the multistage kernel.
#pragma once

#include <kukri/gemm/multistage/traits.hpp>
#include <kukri/gemm/rule_set.hpp>

namespace kukri::gemm::detail {

#define KUKRI_MULTISTAGE_RULES(RULE)                                                                                  \
  RULE(tile_size, true,                                                                                               \
       is_one_of(tile.m, 64, 128, 256) && (is_one_of(tile.n, 64, 128, 256) || (tile.n == 96 && in == DataType::f64)), \
       "Config::tile.m and tile.n must each be 64, 128 or 256 except on Backend::hopper. For f64, tile.n may be 96")  \
  RULE(ampere_depth, backend == Backend::ampere,                                                                      \
       is_one_of(int64_t{tile.k} * size_of(in), 128, size_of(in) <= 2 ? 64 : 256),                                    \
       "Config::tile.k must be 32 or 64 for Backend::ampere, but 64 or 128 for int8, 16 or 32 for f64, and 8 or 16 "  \
       "for c128")                                                                                                    \
  RULE(f16_depth, is_one_of(backend, Backend::volta, Backend::half2), tile.k == 32,                                   \
       "Config::tile.k must be 32 for Backend::volta and Backend::half2")                                             \
  RULE(core_depth, backend == Backend::cuda_cores, is_one_of(int64_t{tile.k} * size_of(in), 32, 64),                  \
       "Config::tile.k must be 8 or 16 for Backend::cuda_cores, but 4 or 8 for c64")                                  \
  RULE(registers, true, MultistageTraits(spec).warps() <= 8,                                                          \
       "Config::tile has more sums than fit in registers: tile.m x tile.n may reach 128 x 256, or 128 x 128 for "     \
       "f64 and c64, or 128 x 64 for f32x3, c128 and integer sums that may leave 32 bits, and half that in a gated "  \
       "kernel")                                                                                                      \
  RULE(no_cluster, true, cluster.m == 1 && cluster.n == 1 && cluster.k == 1,                                          \
       "Config::cluster must be {1, 1} except on Backend::hopper")                                                    \
  RULE(no_schedule, true, config.schedule == Schedule::cooperative,                                                   \
       "Config::schedule must be cooperative except on Backend::hopper")                                              \
  RULE(two_stages, backend != Backend::ampere, config.stages <= 2,                                                    \
       "Config::stages must be 2 or 0 except on Backend::hopper and Backend::ampere")                                 \
  RULE(stages_fit, true, MultistageTraits(spec).launch().shared_bytes <= kMaxSharedBytes,                             \
       "Config::stages is more than shared memory holds on any GPU: lower it")

struct MultistageRules : RuleSet {
  KUKRI_RULES(MultistageRules, KUKRI_MULTISTAGE_RULES)
};

#undef KUKRI_MULTISTAGE_RULES

}  // namespace kukri::gemm::detail
