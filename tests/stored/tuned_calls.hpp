// The calls that tuning.json has entries for, on an H100. Together they use every optional field of version 1.
#pragma once

#include <vector>

#include <kukri/gemm/config.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/host/packed_weights.hpp>

namespace kukri::test {

struct TunedCall {
  gemm::detail::Problem problem;
  gemm::Config config;
};

/// Their matrices lie nowhere, and the planner would choose none of these configurations.
inline std::vector<TunedCall> tuned_calls() {
  using enum DataType;
  using enum gemm::Backend;
  uintptr_t place = 0;
  const auto rows = [&](DataType type, int64_t height, int64_t width, int64_t count = 1) {
    return AnyView(reinterpret_cast<void*>(++place << 44), type, {height, width, width, 1, count, height * width});
  };
  const auto linear = [&](DataType in, DataType out, int k, const Options& options = {}) {
    return gemm::detail::Problem{rows(in, 48, k), rows(in, 256, k).transposed(),
                                 rows(out, 48, is_gated(options.activation) ? 128 : 256), options};
  };
  const auto* const sizes = static_cast<const int32_t*>(rows(s32, 1, 4).data);
  const PackedWeights experts{rows(u8, 1, 1).data, 256, 256, 4, {.format = {4}}};
  return {
      {linear(bf16, bf16, 64), {{64, 24, 32}, {1, 2, 1}, 3, gemm::Schedule::pingpong, true}},
      {linear(f16, f16, 7001), {.tile = {128, 8, 64}, .slices = gemm::kStreamK, .unaligned = true}},
      {linear(f16, f16, 64, {.precision = Precision::f16_sums}), {.tile = {64, 256, 32}, .backend = half2}},
      {linear(f32, f32, 64,
              {.pre_activation = rows(f32, 48, 256), .activation = Activation::gelu, .precision = Precision::tf32}),
       {.tile = {64, 40, 32}, .precision = Precision::tf32}},
      {linear(e4m3, bf16, 256,
              {.scale_a = {rows(f32, 48, 2), 1, 128},
               .scale_b = {rows(f32, 2, 2), 128, 128},
               .activation = Activation::swiglu}),
       {.tile = {64, 64, 128}, .stages = 3}},
      {{rows(f16, 512, 48, 3).transposed(),
        rows(f16, 512, 256, 3),
        rows(f32, 48, 256, 3),
        {.beta = 1, .c = rows(f32, 256, 48, 3).transposed()}},
       {.tile = {64, 64, 64}, .stages = 5, .slices = 2}},
      {{rows(f16, 48, 256),
        experts.view(),
        rows(f16, 48, 256),
        {.groups = {Grouping::rows, sizes}, .packing = experts.packing}},
       {.tile = {64, 24, 128}, .swap = true}},
      {{rows(bf16, 48, 64, 4), rows(bf16, 64, 256, 4), rows(bf16, 48, 256, 4), {.groups = {Grouping::slots, sizes}}},
       {.tile = {64, 64, 32}, .backend = ampere}},
      {{rows(bf16, 512, 48).transposed(),
        rows(bf16, 512, 256),
        rows(f32, 48, 256, 4),
        {.groups = {Grouping::depth, sizes}}},
       {.tile = {64, 64, 64}, .stages = 3}},
  };
}

}  // namespace kukri::test
