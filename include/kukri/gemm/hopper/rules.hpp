// What makes a Spec possible for the Hopper kernel.
#pragma once

#include <kukri/gemm/hopper/traits.hpp>
#include <kukri/gemm/rule_set.hpp>

namespace kukri::gemm::detail {

#define KUKRI_HOPPER_RULES(RULE)                                                                                       \
  RULE(im2col_depth, spec.im2col&& spec.a.order == Order::row_major, int64_t{tile.k} * size_of(in) <= 128,             \
       "Config::tile.k must be 32 or 64 in a convolution, or half that for tf32, except in the weight gradient")       \
  RULE(mapped_rows, spec.maps_rows&& second() >= 0, spec.operands[second()].order == Order::row_major,                 \
       "a SecondOutput of a convolution's gradient must be row-major on Backend::hopper")                              \
  RULE(whole_tiles, spec.operands.count_reductions() > 0, config.slices == 1,                                          \
       "Config::slices must be 1 for sums or maxima on Backend::hopper: Config::cluster.k can split K")                \
  RULE(tile_m, true, is_one_of(tile.m, 64, 128, 192, 256), "Config::tile.m must be 64, 128, 192 or 256")               \
  RULE(tile_n, true, tile.n >= 8 && tile.n <= 256 && tile.n % 8 == 0, "Config::tile.n must be one of 8, 16, ... 256")  \
  RULE(tile_k, true,                                                                                                   \
       is_one_of(int64_t{tile.k} * size_of(in), 64, 128, 256, 512) &&                                                  \
           (config.precision != Precision::f32x3 || tile.k * size_of(in) >= 128),                                      \
       "Config::tile.k must be 32, 64, 128 or 256 for 16-bit types, twice that for 8-bit ones, half for tf32, and "    \
       "32, 64 or 128 for f32x3, or half that for c64")                                                                \
  RULE(widest_range, config.widest != 0, config.widest == round_up(tile.n, 64) && tile.n % spec.width_step() == 0,     \
       "Config::widest must be 0, or tile.n rounded up to a multiple of 64. For 8-bit inputs tile.n is then a "        \
       "multiple of 16")                                                                                               \
  RULE(widest_types, config.widest != 0, size_of(in) <= 4 && config.precision != Precision::f32x3,                     \
       "Config::widest must be 0 for f32x3, f64 and complex types")                                                    \
  RULE(widest_use, config.widest != 0, is_plain(spec),                                                                 \
       "Config::widest must be 0 with groups, triangles, block scales, packed weights, convolutions and integer sums " \
       "that may leave 32 bits")                                                                                       \
  RULE(widest_gate, config.widest != 0 && spec.gated, config.swap,                                                     \
       "Config::widest needs Config::swap with a gated functor")                                                       \
  RULE(widest_stages, config.widest != 0,                                                                              \
       tile.k * size_of(in) >= 128 && config.stages == 0 && !config.unaligned && is_one_of(cluster.m, 1, 2, 4),        \
       "Config::widest needs a tile.k of 128 bytes or more, stages of 0, a cluster.m of 1, 2 or 4, and no "            \
       "Config::unaligned")                                                                                            \
  RULE(doubles_tile, is_one_of(in, DataType::f64, DataType::c128),                                                     \
       tile.m <= 128 && tile.n % 32 == 0 && tile.m * tile.n * size_of(in) <= 128 << 10 && tile.k * size_of(in) >= 128, \
       "for f64 and c128 on Backend::hopper, Config::tile.m must be 64 or 128, tile.n a multiple of 32, and tile.k "   \
       "16, 32 or 64, or half that for c128. The tile may reach 128 x 128, or 128 x 64 for c128")                      \
  RULE(doubles_use, is_one_of(in, DataType::f64, DataType::c128),                                                      \
       !spec.gated && spec.grouping == Grouping::none && cluster.k == 1 && config.schedule == Schedule::cooperative,   \
       "f64 and c128 need Backend::ampere for a gated functor, groups or Config::cluster.k, and take no "              \
       "Schedule::pingpong")                                                                                           \
  RULE(complex_rows, in == DataType::c64,                                                                              \
       tile.m <= 192 && (tile.m == 64 || config.schedule == Schedule::cooperative) && spec.grouping == Grouping::none, \
       "c64 on Backend::hopper takes no groups, and 64 of Config::tile.m for each consumer: up to 192, or 64 under "   \
       "Schedule::pingpong")                                                                                           \
  RULE(wide_whole, spec.wide_sums, cluster.k == 1,                                                                     \
       "Config::cluster.k must be 1 where K is so deep that integer sums may leave 32 bits")                           \
  RULE(packed_tile, spec.packed.bits != 0, config.swap && cluster.n == 1 && is_one_of(tile.k, 128, 256),               \
       "packed weights need Config::swap, a cluster.n of 1, and a tile.k of 128 or 256")                               \
  RULE(gated_width, spec.gated && !config.swap,                                                                        \
       tile.n <= 128 && (spec.b.order == Order::column_major || tile.n % 32 == 0),                                     \
       "Config::tile.n must be at most 128 in a gated kernel, which multiplies twice that, and a multiple of 32 for "  \
       "a row-major B")                                                                                                \
  RULE(gated_height, spec.gated&& config.swap, tile.m <= 128,                                                          \
       "Config::tile.m must be 64 or 128 in a gated kernel with Config::swap, which multiplies twice that")            \
  RULE(integer_width, is_int8(in) && (!spec.gated || config.swap), tile.n <= 32 || tile.n % 16 == 0,                   \
       "Config::tile.n must be 8, 16, 24 or a multiple of 16 for int8")                                                \
  RULE(byte_rows, stores_bytes_in_rows(spec.as_computed()), tile.n % 16 == 0,                                          \
       "Config::tile.n must be a multiple of 16 where it runs along the lines of an 8-bit output")                     \
  RULE(cluster, true,                                                                                                  \
       lesser(cluster.m, lesser(cluster.n, cluster.k)) >= 1 &&                                                         \
           greater(cluster.m, greater(cluster.n, cluster.k)) <= 8 && cluster.m * cluster.n * cluster.k <= 8,           \
       "Config::cluster must have from 1 to 8 blocks")                                                                 \
  RULE(no_warps, true, config.warps == Config{}.warps, "Config::warps must be zeros on Backend::hopper")               \
  RULE(one_split, cluster.k > 1,                                                                                       \
       cluster.m * cluster.n == 1 && config.slices == 1 && config.schedule == Schedule::cooperative,                   \
       "Config::cluster.k above 1 needs a cluster.m, cluster.n and slices of 1, and Schedule::cooperative")            \
  RULE(unaligned_use, config.unaligned,                                                                                \
       size_of(in) == 2 && spec.grouping == Grouping::none && spec.packed.bits == 0 && !spec.gated && !spec.im2col,    \
       "Config::unaligned is for f16 and bf16 on Backend::hopper, without groups, packed weights, a gated functor or " \
       "a convolution")                                                                                                \
  RULE(unaligned_tile, config.unaligned,                                                                               \
       traits().cluster == 1 && traits().consumers <= 2 && traits().main_loop.accumulator_registers() <= 128,          \
       "Config::unaligned needs a cluster of one block, and a tile whose consumers are at most two, with 64 x 256 "    \
       "sums each")                                                                                                    \
  RULE(registers, true,                                                                                                \
       traits().spare_registers() >= (traits().consumers == 3 ? 64 - lesser(traits().scratch_registers(), 32) : 24) && \
           traits().main_loop.accumulator_registers() <= 208,                                                          \
       "Config::tile has more sums than fit in registers: tile.n may reach 256, 256, 192 and 208 for tile.m of 64, "   \
       "128, 192 and 256, or under Schedule::pingpong 256, 208, 136 and 104, and less for FP8, f32x3, vector "         \
       "operands and integer sums that may leave 32 bits. A gated kernel has twice the sums, and Config::widest "      \
       "counts in place of tile.n")                                                                                    \
  RULE(widest_order, config.widest != 0, !traits().main_loop.a_in_registers(),                                         \
       "Config::widest needs a row-major A for tf32, or under Config::swap a column-major B")                          \
  RULE(widest_chunks, config.widest != 0, traits().finisher.has_whole_chunks(),                                        \
       "Config::widest cannot be 192 with an 8-bit output")                                                            \
  RULE(widest_split, config.widest != 0 && cluster.k > 1,                                                              \
       traits().consumers <= 2 && traits().main_loop.accumulator_registers() <= 128,                                   \
       "Config::widest with a cluster.k above 1 allows two consumers, with 64 x 256 sums each")                        \
  RULE(stages_fit, true, config.stages == 0 || traits().spare_bytes() >= 0,                                            \
       "Config::stages is more than shared memory holds: lower it, or leave it 0 for as many as fit")                  \
  RULE(tile_fits, true, traits().stages >= 2,                                                                          \
       "Config::tile is too large for two stages in shared memory: lower tile.k")                                      \
  RULE(gather_stages, spec.gathers, traits().stages >= 3,                                                              \
       "a gather needs Config::stages of 3 or more, and a tile that leaves room for them")                             \
  RULE(                                                                                                                \
      operands_fit, true, traits().finisher.staging.stages() <= traits().stages,                                       \
      "Config::stages cannot hold a tile of C and the other matrix operands: use more, or a smaller tile.m or tile.n") \
  RULE(reduction_fits, cluster.k > 1, traits().reduction.bytes() <= traits().output_offset(),                          \
       "Config::stages cannot hold the sums that Config::cluster.k blocks exchange: use more, or a smaller tile")

struct HopperRules : RuleSet {
  HopperTraits made{};

  /// They make sense only once the earlier rules hold.
  constexpr const HopperTraits& traits() {
    if (made.consumers == 0) made = HopperTraits(spec);
    return made;
  }
  [[nodiscard]] constexpr int second() const { return spec.operands.find(epilogue::Role::second_output); }

  static constexpr bool is_plain(const Spec& spec) {
    return spec.grouping == Grouping::none && !spec.lower && !spec.triangular_a && !spec.im2col && !spec.wide_sums &&
           spec.packed.bits == 0 && !spec.has_block_scales();
  }
  static constexpr bool stores_bytes_in_rows(const Spec& spec) {
    for (int i = 0; i < spec.operands.count; ++i) {
      const epilogue::Declared operand = spec.operands[i];
      if (is_stored(operand.role) && size_of(operand.type) == 1 && operand.order == Order::row_major) return true;
    }
    return size_of(spec.d.type) == 1 && spec.d.order == Order::row_major;
  }

  KUKRI_RULES(HopperRules, KUKRI_HOPPER_RULES)
};

#undef KUKRI_HOPPER_RULES

}  // namespace kukri::gemm::detail
