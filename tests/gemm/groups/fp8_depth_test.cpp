// Groups along K in FP8, whose K-major lines a group may enter and leave at any byte.
#include "calls.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using gemm::Backend;
using gemm::Config;

constexpr Size kDeep{75, 80, 701, 6};

/// Each main loop of the Hopper kernel, and the multistage kernel with and without its mask.
std::vector<GroupedCall> fp8_calls_by_depth() {
  const Call calls[] = {
      {.name = "line scales",
       .config = Config{.tile = {128, 64, 128}, .cluster = {1, 2}, .stages = 3},
       .a = {e5m2, kRows, 32},
       .b = {e4m3, kColumns},
       .d = {bf16},
       .scale_a = {Per::row},
       .scale_b = {Per::column}},
      {.name = "fast sums",
       .config = Config{.tile = {64, 64, 64}, .cluster = {2, 1}, .stages = 4, .precision = Precision::fast_sums},
       .a = {e4m3},
       .b = {e5m2, kColumns, 16},
       .scale_a = {Per::tensor},
       .beta = {1}},
      {.name = "ping-pong",
       .config = Config{.tile = {64, 16, 256}, .schedule = gemm::Schedule::pingpong, .swap = true},
       .a = {e5m2},
       .alpha = {1.0 / 16},
       .activation = Activation::swiglu},
      {.name = "split in a cluster", .config = Config{.tile = {64, 32, 128}, .cluster = {1, 1, 3}}, .a = {e4m3}},
      {.name = "ampere",
       .config = Config{.tile = {64, 64, 128}, .backend = Backend::ampere},
       .a = {e5m2},
       .b = {e4m3, kColumns},
       .scale_a = {Per::row}},
      {.name = "ampere, other orders",
       .config = Config{.tile = {64, 64, 64}, .backend = Backend::ampere},
       .a = {e4m3, kColumns}}};
  std::vector<GroupedCall> grouped;
  for (Call call : calls) {
    call.size = kDeep;
    grouped.push_back({call, Grouping::depth});
  }
  return grouped;
}

using Fp8ByDepth = GroupedTest;
RUN_ON(Fp8ByDepth, kGpu, kEmulator);

TEST_P(Fp8ByDepth, GroupsEndAtAnyByteAndKeepTheirNans) {
  for_each_trial(fp8_calls_by_depth(), [](GroupedTrial& trial, const GroupedCall&) {
    trial.problem.options.max_sms = 3;  // The ring goes round, with edges in any of its stages.
    EXPECT_OK(trial.verify({3, 9, 9, 143, 160, 695}, 1));
    EXPECT_OK(trial.verify({128, 257, 271, 272, 528, 701}, 2));
    EXPECT_OK(trial.verify({-7, 0, 415, INT32_MIN, 702, INT32_MAX}));
  });
}

TEST_P(Fp8ByDepth, AnyKNeedsNoCopy) {
  for (const int depth : {0, 1, 17, 130}) {
    GroupedCall call = fp8_calls_by_depth().front();
    call.call.size = {75, 80, depth, 3};
    if (thorough()) call.call.config.reset();
    GroupedTrial trial(device(), call);
    EXPECT_OK(trial.verify({depth / 3, depth / 3, depth})) << call;

    Config planned;
    ASSERT_OK(runtime::choose_config(trial.problem, info, planned));
    EXPECT_EQ(planned.backend, Backend::hopper);
    runtime::Requirements needed;
    ASSERT_OK(runtime::find_requirements<runtime::Matmul>(trial.problem, planned, info, needed));
    EXPECT_EQ(needed.workspace.bytes(), 0U);
  }
}

TEST_P(Fp8ByDepth, UnalignedLinesAndOtherOrders) {
  std::vector<GroupedCall> calls{fp8_calls_by_depth()[3], fp8_calls_by_depth()[4]};
  for (GroupedCall& call : calls) call.call.a.gap = call.call.a.offset = 1;
  calls[0].call.b.order = kRows;
  verify(calls);
}

TEST_P(Fp8ByDepth, OnEachCandidateOfThePlanner) {
  if (!thorough()) GTEST_SKIP() << "set KUKRI_TEST_EVERYTHING";
  std::vector<GroupedCall> calls;
  for (const Precision precision : {Precision::full, Precision::fast_sums}) {
    GroupedCall call = fp8_calls_by_depth().front();
    call.call.size.m = call.call.size.n = 272;
    call.call.precision = precision;
    for (const Config& config : runtime::candidate_configs(GroupedTrial(device(), call).problem, info)) {
      call.call.config = config;
      calls.push_back(call);
    }
  }
  for_each_trial(calls,
                 [](GroupedTrial& trial, const GroupedCall&) { EXPECT_OK(trial.verify({3, 9, 9, 143, 160, 695}, 1)); });
}

}  // namespace
}  // namespace kukri::test
