// Split-K and the loaders, in the combinations that their parts allow.
#include <kukri/gemm/launch.hpp>

#include "calls.hpp"

namespace kukri::test {
namespace {

using SplitK = GroupedTest;
RUN_ON(SplitK, kGpu, kEmulator);

constexpr gemm::Config on(gemm::Backend backend, int depth, int slices) {
  return {.tile = {64, 64, depth}, .backend = backend, .slices = slices};
}

Call gated(const gemm::Config& config, DataType type = DataType::bf16) {
  return {.name = "gated",
          .config = config,
          .size = {141, 48, 523, 1},
          .a = {type},
          .alpha = {1.0 / 16},
          .bias = {Per::column},
          .activation = Activation::swiglu};
}

void verify_dense(Device& device, const std::vector<Call>& calls) {
  for_each_in_parallel(calls, [&](const Call& call) {
    Trial trial(device, call);
    runtime::Requirements needed;
    ASSERT_OK(trial.needs({}, needed));
    EXPECT_EQ(needed.workspace.bytes() > 0, call.config->slices != 1) << call;
    EXPECT_OK(trial.verify()) << call;
  });
}

TEST_P(SplitK, OfGatedProducts) {
  verify_dense(
      device(),
      {gated({.tile = {128, 32, 64}, .slices = 3}),
       gated({.tile = {256, 16, 64}, .cluster = {1, 2}, .slices = gemm::kStreamK}),
       gated({.tile = {128, 24, 64}, .schedule = gemm::Schedule::pingpong, .swap = true, .slices = 2}),
       gated({.tile = {128, 24, 64}, .swap = true, .slices = 2}), gated({.tile = {128, 32, 64}, .cluster = {1, 1, 3}}),
       gated({.tile = {64, 16, 64}, .cluster = {1, 1, 2}, .swap = true}), gated(on(gemm::Backend::ampere, 32, 2))});
}

TEST_P(SplitK, OfTheMultistageKernel) {
  using enum DataType;
  using enum gemm::Backend;
  constexpr Size kFewTiles{141, 75, 523, 1};
  std::vector<Call> calls{{.config = on(ampere, 32, 3), .d = {bf16, kColumns}, .beta = {2}},
                          {.config = on(ampere, 64, gemm::kStreamK), .a = {s8}},
                          {.config = on(ampere, 16, 2), .a = {f64}},
                          {.config = on(ampere, 8, 2), .a = {.type = c128, .conjugate = true}},
                          {.config = on(cuda_cores, 16, 5), .a = {f32}},
                          {.config = on(cuda_cores, 8, 2), .a = {c64}},
                          {.config = on(volta, 32, 2), .a = {f16}}};
  for (Call& call : calls) call.size = kFewTiles;
  calls.push_back({.config = on(ampere, 128, 2), .size = {5, 3, 70000}, .a = {u8}, .d = {f32}});
  verify_dense(device(), calls);
}

/// Three blocks leave some with no step at all.
TEST_P(SplitK, OfGroupsInAClusterEvenWithEmptySlices) {
  const auto in_cluster = [](GroupedCall call, gemm::Config config, bool reorders = false) {
    call.call.config = config;
    call.gather = call.scatter = reorders;
    return call;
  };
  const GroupedCall rows = calls_by_rows().front();
  GroupedCall slots = rows;
  slots.kind = Grouping::slots;
  GroupedCall deep = rows;
  deep.call.size.k = 400;
  constexpr gemm::Config kTall{.tile = {128, 32, 64}, .cluster = {1, 1, 2}};
  verify({in_cluster(rows, kTall), in_cluster(slots, kTall), in_cluster(deep, kTall, true),
          in_cluster(calls_by_rows()[1], {.tile = {64, 16, 128}, .cluster = {1, 1, 3}, .swap = true}),
          in_cluster(calls_by_rows()[3], {.tile = {64, 64, 128}, .cluster = {1, 1, 3}}),
          in_cluster(calls_by_depth().front(), {.tile = {64, 64, 32}, .cluster = {1, 1, 3}})});
}

TEST_P(SplitK, GroupsRefuseSlices) {
  GroupedCall call = calls_by_rows().front();
  call.call.config->slices = 2;
  EXPECT_TRUE(refused(GroupedTrial(device(), call).run(), StatusCode::unsupported, "only Config::cluster.k can split"));
}

using GatheredBlockScales = GroupedTest;
RUN_ON(GatheredBlockScales, kGpu, kEmulator);

TEST_P(GatheredBlockScales, NeedNoCopy) {
  std::vector<GroupedCall> calls;
  for (const gemm::Config config : {gemm::Config{.tile = {128, 128, 128}},
                                    {.tile = {64, 64, 256}, .schedule = gemm::Schedule::pingpong},
                                    {.tile = {64, 32, 128}, .cluster = {1, 2}, .swap = true}}) {
    calls.push_back({calls_by_rows()[3].call, Grouping::rows, true, config.swap});
    calls.back().call.config = config;
    calls.back().call.size = {150, 144, config.swap ? 144 : 1168, 6};
    if (config.tile.k == 256) calls.back().call.beta = {1};  // The stages of C pass the helpers too.
  }
  for_each_trial(calls, [](GroupedTrial& trial, const GroupedCall& call) {
    runtime::Requirements needed;
    ASSERT_OK(runtime::find_requirements<runtime::Matmul>(trial.problem, *call.call.config, {}, needed));
    EXPECT_EQ(needed.kernels.size(), 1U);
    EXPECT_EQ(needed.workspace.bytes(), 0U);
    trial.problem.options.max_sms = 2;
    EXPECT_OK(trial.verify());
  });
}

}  // namespace
}  // namespace kukri::test
