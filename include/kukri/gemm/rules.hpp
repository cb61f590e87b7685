// What makes a Spec possible on any back end. Each has more rules in its own folder.
#pragma once

#include <kukri/gemm/backends.hpp>

namespace kukri::gemm::detail {

#define KUKRI_TYPE_RULES(RULE)                                                                                        \
  RULE(input_types, true,                                                                                             \
       (in == spec.b.type && in != DataType::s32) || (is_fp8(in) && is_fp8(spec.b.type)) ||                           \
           (is_int8(in) && is_int8(spec.b.type)),                                                                     \
       "A and B must have one type, which is not s32, or both be FP8, or both be int8")                               \
  RULE(output_type, true, size_of(in) > 4 ? out == in : size_of(out) <= 4 && (out != DataType::s32 || is_int8(in)),   \
       "D must have the inputs' type for f64 and complex. For others it may be f16, bf16, f32, FP8 or int8, and s32 " \
       "for int8")                                                                                                    \
  RULE(precision, config.precision != Precision::full,                                                                \
       suits(config.precision, in) && (config.precision != Precision::f16_sums || backend == Backend::half2),         \
       "Config::precision may be tf32 for f32, f32x3 or fma for f32 and c64, fast_sums for FP8, and f16_sums on "     \
       "Backend::half2")                                                                                              \
  RULE(core_types, backend == Backend::cuda_cores,                                                                    \
       suits(Precision::fma, in) && is_one_of(config.precision, Precision::full, Precision::fma),                     \
       "Config::backend cuda_cores takes only f32 and c64, at Precision::full or fma")                                \
  RULE(fma_backend, config.precision == Precision::fma, is_one_of(backend, Backend::cuda_cores, Backend::batched),    \
       "Config::backend must be cuda_cores or batched for Precision::fma")                                            \
  RULE(wgmma_floats, backend == Backend::hopper && suits(Precision::fma, in), config.precision != Precision::full,    \
       "Config::backend must be cuda_cores or ampere for f32 and c64 unless Config::precision is tf32 or f32x3")      \
  RULE(f16_backend, is_one_of(backend, Backend::volta, Backend::half2), in == DataType::f16,                          \
       "Config::backend volta and half2 take only f16; bf16 needs ampere or hopper")                                  \
  RULE(fp8_backend, is_fp8(in), is_one_of(backend, Backend::hopper, Backend::ampere),                                 \
       "Config::backend must be hopper or ampere for FP8")                                                            \
  RULE(block_scales, spec.has_block_scales(), is_fp8(in), "scales that are per_strip or per_block need FP8")          \
  RULE(depth_groups, spec.grouping == Grouping::depth && backend == Backend::hopper, size_of(in) == 2 || is_fp8(in),  \
       "Grouping::depth on Backend::hopper takes only f16, bf16 and FP8")                                             \
  RULE(depth_scales, spec.grouping == Grouping::depth, !spec.has_block_scales(),                                      \
       "Grouping::depth takes no scales in blocks along K: give one for each tensor, row of A or column of B")        \
  RULE(one_maximum, true, spec.operands.count_of(epilogue::Role::maximum) <= 1, "a functor may declare one Maximum")  \
  RULE(im2col_outputs, spec.im2col,                                                                                   \
       spec.operands.count_stored() <= 1 && spec.operands.find(epilogue::Role::extra_output) < 0 &&                   \
           spec.operands.count_reductions() == 0,                                                                     \
       "a convolution's functor may declare one SecondOutput, and no ExtraOutput, sums or maxima")

#define KUKRI_CONFIG_RULES(RULE)                                                                           \
  RULE(stage_count, true, config.stages == 0 || (config.stages >= 2 && config.stages <= 32),               \
       "Config::stages must be from 2 to 32, or 0 to leave the choice open")                               \
  RULE(im2col_sides, spec.im2col,                                                                          \
       !config.swap && !spec.gated && !is_one_of(backend, Backend::half2, Backend::batched) &&             \
           (config.precision != Precision::f32x3 || backend == Backend::ampere),                           \
       "a convolution takes no Config::swap, gated functor, Backend::half2 or batched, and f32x3 only on " \
       "Backend::ampere")                                                                                  \
  RULE(scale_depth, spec.has_block_scales(), tile.k >= 128,                                                \
       "Config::tile.k must be at least 128 with scales in blocks")                                        \
  RULE(widest_backend, config.widest != 0, backend == Backend::hopper,                                     \
       "Config::widest must be 0 except on Backend::hopper")                                               \
  RULE(slice_count, true, config.slices >= 0 && config.slices <= 256,                                      \
       "Config::slices must be from 1 to 256, or kStreamK")                                                \
  RULE(grouped_slices, spec.grouping != Grouping::none, config.slices == 1,                                \
       "Config::slices must be 1 with groups, whose K only Config::cluster.k can split")                   \
  RULE(triangular_tiles, spec.triangular_a,                                                                \
       cluster.m* cluster.n == 1 && config.slices == 1 && backend != Backend::batched,                     \
       "a triangular A needs a Config::cluster.m, cluster.n and slices of 1, and not Backend::batched")

struct TypeRules : RuleSet {
  KUKRI_RULES(TypeRules, KUKRI_TYPE_RULES)
};

struct ConfigRules : RuleSet {
  KUKRI_RULES(ConfigRules, KUKRI_CONFIG_RULES)
};

#undef KUKRI_TYPE_RULES
#undef KUKRI_CONFIG_RULES

/// The message of the first rule that a Spec of possible types breaks, or null.
constexpr const char* broken_config_rule(const Spec& spec) {
  if (const char* const message = ConfigRules{{spec}}.first_broken().message) return message;
  return with_backend(spec.config.backend,
                      [&]<class Of>(Of /*backend*/) { return typename Of::Rules{{spec}}.first_broken().message; });
}

constexpr bool is_possible(const Spec& spec) {
  return TypeRules{{spec}}.first_broken().message == nullptr && broken_config_rule(spec) == nullptr;
}

/// True for a possible Spec. For any other it raises one compile error, and is false so that no more follow.
template <Spec spec>
constexpr bool assert_rules() {
  if constexpr (TypeRules::assert_kept<spec>()) {
    if constexpr (ConfigRules::assert_kept<spec>())
      return BackendOf<spec.config.backend>::Rules::template assert_kept<spec>();
  }
  return false;
}

}  // namespace kukri::gemm::detail
