// FP8 by mma.sync, which serves Ada and Blackwell and runs on Hopper too. fp8_depth_test.cpp has its groups along K.
#include "calls.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using enum Per;
using gemm::Config;

constexpr Config on_ampere(Config config) {
  config.backend = gemm::Backend::ampere;
  return config;
}

class Fp8OnAmpere : public GroupedTest {
 protected:
  void verify_dense(const std::vector<Call>& calls) const {
    for_each_in_parallel(calls, [&](const Call& call) { EXPECT_OK(Trial(device(), call).verify()) << call; });
  }
};
RUN_ON(Fp8OnAmpere, kGpu, kEmulator);

TEST_P(Fp8OnAmpere, TakesEachMixLayoutAndScale) {
  verify_dense({{.name = "line scales",
                 .config = on_ampere({.tile = {64, 64, 64}}),
                 .a = {e4m3, kRows, 1},
                 .b = {e5m2, kRows},
                 .d = {bf16},
                 .scale_a = {row},
                 .scale_b = {column}},
                {.name = "fast sums",
                 .config = on_ampere({.tile = {64, 64, 128}, .precision = Precision::fast_sums}),
                 .a = {e5m2, kColumns},
                 .scale_b = {tensor}},
                {.name = "strips, transposed",
                 .config = on_ampere({.tile = {64, 64, 256}, .stages = 2, .slices = 2}),
                 .a = {e5m2, kColumns},
                 .b = {e4m3, kRows},
                 .scale_a = {strip, {f32, kColumns}},
                 .scale_b = {strip}},
                {.name = "blocks, warps along K",
                 .config = on_ampere({.tile = {32, 32, 256}, .swap = true, .warps = {1, 1, 4}}),
                 .size = {141, 139, 523, 2},
                 .a = {e4m3},
                 .scale_a = {block},
                 .scale_b = {block}},
                {.name = "blocks, gated",
                 .config = on_ampere({.tile = {16, 256, 128}, .precision = Precision::fast_sums, .warps = {1, 8, 1}}),
                 .size = {21, 384, 300, 1},
                 .a = {e4m3},
                 .alpha = {1.0 / 16},
                 .scale_b = {block},
                 .activation = Activation::swiglu}});
}

TEST_P(Fp8OnAmpere, TakesGroupsOfRowsWithBlockScales) {
  Call call = calls_by_rows()[3].call;
  call.config = on_ampere({.tile = {128, 128, 128}});
  Call gated = call;
  gated.config = on_ampere({.tile = {64, 32, 128}, .swap = true});
  gated.scale_a.per = block;
  gated.alpha = {1.0 / 16};
  gated.activation = Activation::swiglu;
  verify(
      {{call, Grouping::rows}, {call, Grouping::slots}, {call, Grouping::rows, true, true}, {gated, Grouping::rows}});
}

TEST_P(Fp8OnAmpere, SumsDoNotStallAtFourteenBits) {
  constexpr int kDepth = 40000;
  Trial trial(
      device(),
      {.config = on_ampere({.tile = {16, 16, 128}, .warps = {1, 1, 1}}), .size = {16, 16, kDepth}, .a = {e4m3}});
  for (const char* name : {"A", "B"}) fill_with(trial[name], 1);
  ASSERT_OK(trial.run());
  EXPECT_OK(testing::check_exact(trial["D"], testing::Reference(size_t{16} * 16, {kDepth})));
}

TEST_P(Fp8OnAmpere, OnEachCandidateForAda) {
  if (!thorough()) GTEST_SKIP() << "set KUKRI_TEST_EVERYTHING";
  std::vector<Call> calls;
  for (Call call : {Call{.a = {e4m3}, .d = {bf16}, .scale_a = {row}, .scale_b = {column}},
                    {.a = {e5m2, kColumns}, .b = {e4m3, kRows}, .precision = Precision::fast_sums},
                    {.a = {e4m3}, .scale_a = {strip}, .scale_b = {block}}}) {
    call.size.n = 272;
    const DeviceInfo ada{.capability = 89, .shared_bytes = 99 << 10};
    for (const Config& config : runtime::candidate_configs(Trial(device(), call).problem(), ada)) {
      call.config = config;
      if (config.slices == 1) calls.push_back(call);
    }
  }
  ASSERT_FALSE(calls.empty());
  verify_dense(calls);
}

}  // namespace
}  // namespace kukri::test
