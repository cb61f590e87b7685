// What makes a Spec possible. The one list serves the template front's compile errors and the runtime's messages.
#pragma once

#include <kukri/gemm/hopper_shape.hpp>
#include <kukri/gemm/portable_shape.hpp>
#include <kukri/gemm/spec.hpp>

namespace kukri::gemm::detail {

template <class T, class... Choices>
KUKRI_HOST_DEVICE constexpr bool is_one_of(T value, Choices... choices) {
  return ((value == choices) || ...);
}

KUKRI_HOST_DEVICE constexpr bool stores_bytes_in_rows(const Spec& spec) {
  const int i = spec.operands.find(epilogue::Role::second_output);
  return (size_of(spec.d.type) == 1 && spec.d.order == Order::row_major) ||
         (i >= 0 && size_of(spec.operands[i].type) == 1 && spec.operands[i].order == Order::row_major);
}

/// A HopperShape makes sense only once the earlier rules hold.
struct LazyShape {
  const Spec& spec;
  HopperShape shape{};

  KUKRI_HOST_DEVICE constexpr const HopperShape& operator()() {
    if (shape.consumers == 0) shape = HopperShape(spec);
    return shape;
  }
};

// RULE(name, when it applies, what must then hold, message). A rule may rely on those above it.
#define KUKRI_FOR_EACH_GEMM_RULE(RULE)                                                                                 \
  RULE(input_types, true,                                                                                              \
       (in == spec.b.type && in != DataType::s32) || (is_fp8(in) && is_fp8(spec.b.type)) ||                            \
           (is_int8(in) && is_int8(spec.b.type)),                                                                      \
       "A and B must have one type, which is not s32, or both be FP8, or both be int8")                                \
  RULE(output_type, true, size_of(in) > 4 ? out == in : size_of(out) <= 4 && (out != DataType::s32 || is_int8(in)),    \
       "D must have the inputs' type for f64 and complex. For others it may be f16, bf16, f32, FP8 or int8, and s32 "  \
       "for int8")                                                                                                     \
  RULE(precision, config.precision != Precision::full,                                                                 \
       config.precision == Precision::fast_sums                                                                        \
           ? is_fp8(in)                                                                                                \
           : (config.precision == Precision::f16_sums ? backend == Backend::half2 : in == DataType::f32),              \
       "Config::precision may be tf32 or f32x3 for f32, fast_sums for FP8, and f16_sums on Backend::half2")            \
  RULE(core_backend, true,                                                                                             \
       (in == DataType::c64 || (in == DataType::f32 && config.precision == Precision::full)) ==                        \
           (backend == Backend::cuda_cores),                                                                           \
       "Config::backend must be cuda_cores for c64, and for f32 unless Config::precision is tf32 or f32x3, and for "   \
       "nothing else")                                                                                                 \
  RULE(f16_backend, is_one_of(backend, Backend::volta, Backend::half2), in == DataType::f16,                           \
       "Config::backend volta and half2 take only f16; bf16 needs ampere or hopper")                                   \
  RULE(f64_backend, is_one_of(in, DataType::f64, DataType::c128), backend == Backend::ampere,                          \
       "Config::backend must be ampere for f64 and c128, which wgmma lacks")                                           \
  RULE(fp8_backend, is_fp8(in), hopper, "Config::backend must be hopper for FP8")                                      \
  RULE(block_scales, spec.a.scales != epilogue::Role::none || spec.b.scales != epilogue::Role::none, is_fp8(in),       \
       "scales that are per_strip or per_block need FP8")                                                              \
  RULE(depth_groups, hopper&& spec.grouping == Grouping::depth, size_of(in) == 2,                                      \
       "Grouping::depth takes no FP8, and on Backend::hopper only f16 and bf16")                                       \
  RULE(outputs, true,                                                                                                  \
       spec.operands.count_of(epilogue::Role::second_output) <= 1 &&                                                   \
           spec.operands.count_of(epilogue::Role::maximum) <= 1,                                                       \
       "a functor may declare one SecondOutput and one Maximum")                                                       \
  RULE(stage_count, true, config.stages == 0 || (config.stages >= 2 && config.stages <= HopperShape::kMaxStages),      \
       "Config::stages must be from 2 to 32, or 0 to leave the choice open")                                           \
  RULE(unfolded_sides, spec.unfolds, !config.swap && !spec.gated && backend != Backend::half2 && !spec.splits_b(),     \
       "a convolution takes no Config::swap, gated functor or Backend::half2, and f32x3 only on Backend::ampere")      \
  RULE(unfolded_depth, hopper&& spec.unfolds&& spec.a.order == Order::row_major, int64_t{tile.k} * size_of(in) <= 128, \
       "Config::tile.k must be 32 or 64 in a convolution, or half that for tf32, except in the weight gradient")       \
  RULE(renumbered_rows, hopper&& spec.renumbers&& second >= 0, spec.operands[second].order == Order::row_major,        \
       "a SecondOutput of a convolution's gradient must be row-major on Backend::hopper")                              \
  RULE(tile_m, hopper, is_one_of(tile.m, 64, 128, 192, 256), "Config::tile.m must be 64, 128, 192 or 256")             \
  RULE(tile_n, hopper, tile.n >= 8 && tile.n <= 256 && tile.n % 8 == 0,                                                \
       "Config::tile.n must be one of 8, 16, ... 256")                                                                 \
  RULE(tile_k, hopper,                                                                                                 \
       is_one_of(int64_t{tile.k} * size_of(in), 64, 128, 256, 512) && (!spec.splits_b() || tile.k >= 32),              \
       "Config::tile.k must be 32, 64, 128 or 256 for 16-bit types, twice that for 8-bit ones, half for tf32, and "    \
       "32, 64 or 128 for f32x3")                                                                                      \
  RULE(scale_depth, spec.a.scales != epilogue::Role::none || spec.b.scales != epilogue::Role::none, tile.k >= 128,     \
       "Config::tile.k must be at least 128 with scales in blocks")                                                    \
  RULE(whole_groups, spec.grouping != Grouping::none, cluster.k == 1 && config.slices == 1,                            \
       "Config::cluster.k and slices must be 1 with groups")                                                           \
  RULE(wide_whole, spec.wide_sums, cluster.k == 1,                                                                     \
       "Config::cluster.k must be 1 where K is so deep that integer sums may leave 32 bits")                           \
  RULE(packed_tile, spec.packed.bits != 0, config.swap && cluster.n == 1 && tile.k >= 128,                             \
       "packed weights need Config::swap, a cluster.n of 1, and a tile.k of 128 or 256")                               \
  RULE(gated_width, hopper&& spec.gated && !config.swap,                                                               \
       tile.n <= 128 && (spec.b.order == Order::column_major || tile.n % 32 == 0),                                     \
       "Config::tile.n must be at most 128 in a gated kernel, which multiplies twice that, and a multiple of 32 for "  \
       "a row-major B")                                                                                                \
  RULE(gated_height, hopper&& spec.gated&& config.swap, tile.m <= 128,                                                 \
       "Config::tile.m must be 64 or 128 in a gated kernel with Config::swap, which multiplies twice that")            \
  RULE(gated_whole, spec.gated, cluster.k == 1 && config.slices == 1,                                                  \
       "Config::cluster.k and slices must be 1 in a gated kernel")                                                     \
  RULE(integer_width, hopper&& is_int8(in) && (!spec.gated || config.swap), tile.n <= 32 || tile.n % 16 == 0,          \
       "Config::tile.n must be 8, 16, 24 or a multiple of 16 for int8")                                                \
  RULE(byte_rows, hopper&& stores_bytes_in_rows(spec.as_computed()), tile.n % 16 == 0,                                 \
       "Config::tile.n must be a multiple of 16 where it runs along the lines of an 8-bit output")                     \
  RULE(cluster, hopper,                                                                                                \
       lesser(cluster.m, lesser(cluster.n, cluster.k)) >= 1 &&                                                         \
           greater(cluster.m, greater(cluster.n, cluster.k)) <= 8 && cluster.m * cluster.n * cluster.k <= 8,           \
       "Config::cluster must have from 1 to 8 blocks")                                                                 \
  RULE(slice_count, true, config.slices >= 0 && config.slices <= 256,                                                  \
       "Config::slices must be from 1 to 256, or kStreamK")                                                            \
  RULE(one_split, hopper&& cluster.k > 1,                                                                              \
       cluster.m * cluster.n == 1 && config.slices == 1 && config.schedule == Schedule::cooperative,                   \
       "Config::cluster.k above 1 needs a cluster.m, cluster.n and slices of 1, and Schedule::cooperative")            \
  RULE(unaligned_use, config.unaligned,                                                                                \
       hopper&& size_of(in) == 2 && spec.grouping == Grouping::none && spec.packed.bits == 0 && !spec.gated &&         \
           !spec.unfolds,                                                                                              \
       "Config::unaligned is for f16 and bf16 on Backend::hopper, without groups, packed weights, a gated functor or " \
       "a convolution")                                                                                                \
  RULE(unaligned_tile, config.unaligned,                                                                               \
       shape().cluster == 1 && shape().consumers <= 2 && shape().product.sum_registers() <= 128,                       \
       "Config::unaligned needs a cluster of one block, and a tile whose consumers are at most two, with 64 x 256 "    \
       "sums each")                                                                                                    \
  RULE(registers, hopper,                                                                                              \
       shape().spare_registers() >=                                                                                    \
               (shape().consumers == 3                                                                                 \
                    ? 64 - lesser(shape().product.scratch_registers() + shape().finisher.vector_registers(), 32)       \
                    : 24) &&                                                                                           \
           shape().product.sum_registers() <= 208,                                                                     \
       "Config::tile has more sums than fit in registers: tile.n may reach 256, 256, 192 and 208 for tile.m of 64, "   \
       "128, 192 and 256, or under Schedule::pingpong 256, 208, 136 and 104, and less for FP8, f32x3, vector "         \
       "operands and integer sums that may leave 32 bits")                                                             \
  RULE(stages_fit, hopper, config.stages == 0 || shape().spare_bytes() >= 0,                                           \
       "Config::stages is more than shared memory holds: lower it, or leave it 0 for as many as fit")                  \
  RULE(tile_fits, hopper, shape().stages >= 2,                                                                         \
       "Config::tile is too large for two stages in shared memory: lower tile.k")                                      \
  RULE(gather_stages, spec.gathers, shape().stages >= 3,                                                               \
       "a gather needs Config::stages of 3 or more, and a tile that leaves room for them")                             \
  RULE(                                                                                                                \
      operands_fit, hopper, shape().finisher.staging.stages() <= shape().stages,                                       \
      "Config::stages cannot hold a tile of C and the other matrix operands: use more, or a smaller tile.m or tile.n") \
  RULE(exchange_fits, hopper&& cluster.k > 1, shape().exchange.bytes() <= shape().output_offset(),                     \
       "Config::stages cannot hold the sums that Config::cluster.k blocks exchange: use more, or a smaller tile")      \
  RULE(no_slices, !hopper && !spec.unfolds, config.slices == 1, "Config::slices must be 1 except on Backend::hopper")  \
  RULE(portable_tile, !hopper,                                                                                         \
       is_one_of(tile.m, 64, 128, 256) && (is_one_of(tile.n, 64, 128, 256) || (tile.n == 96 && in == DataType::f64)),  \
       "Config::tile.m and tile.n must each be 64, 128 or 256 except on Backend::hopper. For f64, tile.n may be 96")   \
  RULE(ampere_depth, backend == Backend::ampere,                                                                       \
       is_one_of(int64_t{tile.k} * size_of(in), 128, size_of(in) <= 2 ? 64 : 256),                                     \
       "Config::tile.k must be 32 or 64 for Backend::ampere, but 64 or 128 for int8, 16 or 32 for f64, and 8 or 16 "   \
       "for c128")                                                                                                     \
  RULE(f16_depth, is_one_of(backend, Backend::volta, Backend::half2), tile.k == 32,                                    \
       "Config::tile.k must be 32 for Backend::volta and Backend::half2")                                              \
  RULE(core_depth, backend == Backend::cuda_cores, is_one_of(int64_t{tile.k} * size_of(in), 32, 64),                   \
       "Config::tile.k must be 8 or 16 for Backend::cuda_cores, but 4 or 8 for c64")                                   \
  RULE(portable_registers, !hopper, PortableShape(spec).warps() <= 8,                                                  \
       "Config::tile has more sums than fit in registers: tile.m x tile.n may reach 128 x 256, or 128 x 128 for "      \
       "f64 and c64, or 128 x 64 for f32x3, c128 and integer sums that may leave 32 bits, and half that in a gated "   \
       "kernel")                                                                                                       \
  RULE(no_cluster, !hopper, cluster.m == 1 && cluster.n == 1 && cluster.k == 1,                                        \
       "Config::cluster must be {1, 1} except on Backend::hopper")                                                     \
  RULE(no_schedule, !hopper, config.schedule == Schedule::cooperative,                                                 \
       "Config::schedule must be cooperative except on Backend::hopper")                                               \
  RULE(two_stages, !hopper && backend != Backend::ampere, config.stages <= 2,                                          \
       "Config::stages must be 2 or 0 except on Backend::hopper and Backend::ampere")                                  \
  RULE(portable_stages_fit, !hopper, PortableShape(spec).launch().shared_bytes <= HopperShape::kSharedBytes,           \
       "Config::stages is more than shared memory holds on any GPU: lower it")

enum class Rule : uint8_t {
  none,
#define KUKRI_RULE(name, applies, holds, message) name,
  KUKRI_FOR_EACH_GEMM_RULE(KUKRI_RULE)
#undef KUKRI_RULE
};

KUKRI_HOST_DEVICE constexpr Rule first_broken_rule(const Spec& spec) {
  const Config& config = spec.config;
  const Extent& tile = config.tile;
  const Extent& cluster = config.cluster;
  const Backend backend = config.backend;
  const bool hopper = backend == Backend::hopper;
  const DataType in = spec.a.type;
  const DataType out = spec.d.type;
  const int second = spec.operands.find(epilogue::Role::second_output);
  LazyShape shape{spec};
#define KUKRI_RULE(name, applies, holds, message) \
  if (const bool kept = !(applies) || (holds); !kept) return Rule::name;
  KUKRI_FOR_EACH_GEMM_RULE(KUKRI_RULE)
#undef KUKRI_RULE
  return Rule::none;
}

KUKRI_HOST_DEVICE constexpr const char* message_of(Rule rule) {
#define KUKRI_RULE(name, applies, holds, message) \
  if (rule == Rule::name) return message;
  KUKRI_FOR_EACH_GEMM_RULE(KUKRI_RULE)
#undef KUKRI_RULE
  return "";
}

/// What each block of a possible Spec's kernel needs.
KUKRI_HOST_DEVICE constexpr arch::Launch launch_of(const Spec& spec) {
  return spec.config.backend == Backend::hopper ? HopperShape(spec).launch() : PortableShape(spec).launch();
}

/// True for a possible Spec. For any other it raises one compile error, and is false so that no more follow.
template <Spec spec>
constexpr bool assert_rules() {
  constexpr Rule broken = first_broken_rule(spec);
#define KUKRI_RULE(name, applies, holds, message) static_assert(broken != Rule::name, message);
  KUKRI_FOR_EACH_GEMM_RULE(KUKRI_RULE)
#undef KUKRI_RULE
  return broken == Rule::none;
}

#undef KUKRI_FOR_EACH_GEMM_RULE

}  // namespace kukri::gemm::detail
