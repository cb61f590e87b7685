// What makes a Spec possible for the multistage kernel.
#pragma once

#include <kukri/gemm/multistage/traits.hpp>
#include <kukri/gemm/rule_set.hpp>

namespace kukri::gemm::detail {

#define KUKRI_MULTISTAGE_RULES(RULE)                                                                                   \
  RULE(tile_size, true, is_side(tile.m) && (is_side(tile.n) || (tile.n == 96 && in == DataType::f64)),                 \
       "Config::tile.m and tile.n must each be 16, 32, 64, 128 or 256 except on Backend::hopper. For f64, tile.n may " \
       "be 96")                                                                                                        \
  RULE(two_stages, is_one_of(backend, Backend::volta, Backend::half2), config.stages <= 2,                             \
       "Config::stages must be 2 or 0 for Backend::volta and Backend::half2")                                          \
  RULE(whole_warps, !async(), lesser(tile.m, tile.n) >= 64 && config.warps == Config{}.warps && cluster.k == 1,        \
       "a Config::tile under 64, Config::warps and Config::cluster need Backend::ampere, or Backend::cuda_cores with " \
       "3 stages or more")                                                                                             \
  RULE(async_depth, async(),                                                                                           \
       is_one_of(int64_t{tile.k} * size_of(in), 64, 128, 256, 512, 1024) &&                                            \
           (tile.k >= 8 || backend != Backend::ampere),                                                                \
       "Config::tile.k must be 32, 64, 128, 256 or 512 for 16-bit types, or as many bytes of others, and at least 8 "  \
       "for c128")                                                                                                     \
  RULE(f16_depth, is_one_of(backend, Backend::volta, Backend::half2), tile.k == 32,                                    \
       "Config::tile.k must be 32 for Backend::volta and Backend::half2")                                              \
  RULE(core_depth, backend == Backend::cuda_cores && !async(), is_one_of(int64_t{tile.k} * size_of(in), 32, 64),       \
       "Config::tile.k must be 8 or 16 for Backend::cuda_cores with two stages, but 4 or 8 for c64")                   \
  RULE(                                                                                                                \
      warp_counts, config.warps != Config{}.warps,                                                                     \
      is_count(config.warps.m) && is_count(config.warps.n) && is_count(config.warps.k) && traits().warp_count() <= 16, \
      "Config::warps must be three powers of two that come to 16 warps at most, or three zeros")                       \
  RULE(warp_size, async(),                                                                                             \
       traits().warp_tile().m % 16 == 0 && traits().warp_tile().n % 16 == 0 &&                                         \
           traits().warp_tile().k >= traits().depth,                                                                   \
       "Config::warps must leave each a multiple of 16 of tile.m and tile.n, and of tile.k 32 bytes, or 64 for "       \
       "f32x3, f64 and c128, or 16 on the CUDA cores")                                                                 \
  RULE(registers, true,                                                                                                \
       traits().accumulator_registers() <= 128 && traits().accumulator_registers() * traits().warp_count() <= 1024 &&  \
           (config.warps.m != 0 || traits().warp_count() <= 8),                                                        \
       "Config::tile has more sums than fit in registers: tile.m x tile.n may reach 128 x 256, or 128 x 128 for "      \
       "f64, c64, widened f32 and promoted FP8, or 128 x 64 for f32x3, c128, widened c64 and integer sums that may "   \
       "leave 32 bits, "                                                                                               \
       "and half that in a gated "                                                                                     \
       "kernel")                                                                                                       \
  RULE(line_length, async(),                                                                                           \
       greater(traits().a.storage().inner, traits().b.storage().inner) * size_of(in) <= 16 * traits().threads(),       \
       "Config::warps are too few to copy a line of the tile at once: each copies 512 bytes")                          \
  RULE(cluster_size, true, cluster.m == 1 && cluster.n == 1 && is_one_of(cluster.k, 1, 2, 4, 8),                       \
       "Config::cluster must be {1, 1} except on Backend::hopper, with a k of 1, 2, 4 or 8")                           \
  RULE(one_split, cluster.k > 1, config.slices == 1 && !spec.im2col,                                                   \
       "Config::cluster.k above 1 needs slices of 1, and in a convolution Backend::hopper")                            \
  RULE(no_schedule, true, config.schedule == Schedule::cooperative,                                                    \
       "Config::schedule must be cooperative except on Backend::hopper")                                               \
  RULE(unaligned_use, config.unaligned,                                                                                \
       async() && is_one_of(size_of(in), 4, 8) && !spec.im2col &&                                                      \
           lesser(tile.m, tile.n) * tile.k >= traits().threads(),                                                      \
       "Config::unaligned is for f16 and bf16 on Backend::hopper, and for f32, f64 and c64 in a product whose tiles "  \
       "cp.async copies")                                                                                              \
  RULE(stages_fit, true, traits().launch().shared_bytes <= kMaxSharedBytes,                                            \
       "Config::stages is more than shared memory holds on any GPU: lower it")

struct MultistageRules : RuleSet {
  /// They make sense only once the earlier rules hold.
  [[nodiscard]] constexpr MultistageTraits traits() const { return MultistageTraits(spec); }
  [[nodiscard]] constexpr bool async() const { return MultistageTraits::is_async(config); }
  static constexpr bool is_side(int side) { return is_one_of(side, 16, 32, 64, 128, 256); }
  static constexpr bool is_count(int warps) { return is_one_of(warps, 1, 2, 4, 8, 16); }

  KUKRI_RULES(MultistageRules, KUKRI_MULTISTAGE_RULES)
};

#undef KUKRI_MULTISTAGE_RULES

}  // namespace kukri::gemm::detail
