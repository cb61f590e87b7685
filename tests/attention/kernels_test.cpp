// Every feature of attention on every back end, against the reference.
#include <kukri/attention.hpp>
#include <kukri/attention/launch.hpp>

#include "attention/trial.hpp"
#include "runtime/ops/attention/attention.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"

namespace kukri::test {
namespace {

using attention::Backend;
using runtime::AttentionChoice;

constexpr AttentionChoice kHopper{};
constexpr AttentionChoice kAmpere{Backend::ampere, 64};
constexpr AttentionChoice kDecode{Backend::decode};

class AttentionKernels : public RuntimeTest {
 protected:
  /// With 2 SMs, each block takes several tiles.
  void are_right(const std::vector<AttentionCase>& cases, const std::vector<AttentionChoice>& choices) const {
    std::vector<std::pair<AttentionCase, AttentionChoice>> runs;
    for (const AttentionChoice& choice : choices) {
      for (const AttentionCase& given : cases) runs.emplace_back(given, choice);
    }
    for_each_in_parallel(runs, [&](const auto& run) {
      const auto& [given, choice] = run;
      SCOPED_TRACE(::testing::Message() << given << " with " << runtime::initializer(choice));
      AttentionTrial trial(device(), given);
      const Execution execution{.max_sms = given.shape.queries % 2 == 0 ? 2 : 0};
      ASSERT_OK(runtime::run<runtime::AttentionOp>({.call = trial.call, .execution = execution}, choice));
      if (given.backward) {
        ASSERT_OK(runtime::run<runtime::AttentionOp>({trial.call, true, trial.gradients, execution}, choice));
      }
      EXPECT_OK(trial.check());
    });
  }
};
RUN_ON(AttentionKernels, kGpu, kEmulator);

TEST_P(AttentionKernels, TakeAnyLengthsAndBands) {
  std::vector<AttentionCase> cases;
  for (const auto& [queries, keys] : {std::pair(1, 1), {4, 2}, {128, 128}, {131, 390}, {300, 17}}) {
    const AttentionShape shape{1, 2, 1, queries, keys};
    cases.insert(cases.end(), {{.shape = shape, .backward = true},
                               {.shape = shape, .backward = true, .causal = true},
                               {.shape = shape, .backward = true, .causal = true, .bottom_right = true},
                               {.shape = shape, .backward = true, .bottom_right = true, .window = {37, 5}},
                               {.shape = shape, .backward = true, .window = {0, -1}}});
  }
  cases.push_back(
      {.shape = {3, 6, 2, 270, 270, 40}, .backward = true, .layout = HeadLayout::tokens_first, .causal = true});
  cases.push_back({.shape = {2, 2, 2, 20, 30}, .backward = true, .layout = HeadLayout::shared, .sinks = true});
  are_right(cases, {kHopper, kAmpere});
}

TEST_P(AttentionKernels, TakeAnyHeadSize) {
  std::vector<std::pair<int, int>> sizes{{8, 72}, {128, 128}, {184, 128}, {256, 248}};
  for (int size = 8; size <= 256 && (GetParam() == kGpu || tests_everything()); size += 24)
    sizes.emplace_back(size, size);
  std::vector<AttentionCase> cases;
  for (const auto& [size, v_size] : sizes) {
    cases.push_back({{1, 1, 1, 140, 290, size, v_size}, true, size % 16 == 0 ? DataType::bf16 : DataType::f16});
  }
  are_right(cases, {kHopper, kAmpere});
}

TEST_P(AttentionKernels, HaveEveryForwardTile) {
  const std::vector<AttentionCase> cases{
      {.shape = {2, 2, 1, 200, 530}},
      {.shape = {1, 2, 2, 391, 391}, .causal = true},
      {.shape = {1, 3, 1, 6, 1000}, .bottom_right = true, .window = {500, 0}, .sinks = true}};
  are_right(cases, {{Backend::hopper, 64},
                    {Backend::hopper, 64, 64},
                    {Backend::hopper, 192},
                    {Backend::hopper, 128, 176},
                    {Backend::ampere, 128},
                    {Backend::ampere, 64, 128, 3},
                    {Backend::decode, 128, 128, 1},
                    {Backend::decode, 128, 128, 5}});
}

/// A tile has all of a group's heads, some of them, or one. With 192 rows it can have three.
TEST_P(AttentionKernels, PackTheHeadsOfAnyGroup) {
  std::vector<AttentionCase> cases;
  for (const auto& [heads, queries] : {std::pair(12, 45), {14, 37}, {24, 70}, {512, 2}}) {
    cases.push_back(
        {.shape = {1, heads, 2, queries, 140}, .backward = true, .causal = true, .bottom_right = true, .sinks = true});
  }
  are_right(cases, {kHopper, {Backend::hopper, 192}});
}

/// Large heads have short steps, and then it is the first tile that is not full.
TEST_P(AttentionKernels, CutTheFirstTileOfACausalSequence) {
  are_right({{.shape = {1, 1, 1, 168, 168, 192, 184}, .backward = true, .type = DataType::bf16, .causal = true},
             {.shape = {2, 1, 1, 13, 13, 192, 184}, .backward = true, .type = DataType::bf16, .causal = true},
             {.shape = {1, 2, 1, 73, 200, 192, 184}, .type = DataType::bf16, .causal = true, .bottom_right = true}},
            {kHopper});
}

TEST(Schedule, KeepsTheTilesOfManyShortLinesTogether) {
  const auto schedule = [](int batch, int tokens) {
    const AnyTensor q = heads_first<half_t>(nullptr, batch, 16, tokens, 192);
    const Attention call{.q = q, .k = q, .v = q, .out = q, .options = {.causal = true}};
    const auto spec =
        spec_of(attention::Config{DataType::f16, 192}, attention::detail::Pass::forward, DeviceInfo{}.shared_bytes);
    return schedule_of(call, spec, attention::detail::problem_of(call, nullptr), {}, 132);
  };
  EXPECT_EQ(schedule(45, 424).section_lines[0].value(), 1);
  EXPECT_EQ(schedule(45, 424).lead, 80);
  EXPECT_EQ(schedule(45, 13).lead, 0);
  EXPECT_EQ(schedule(45, 7 * 128).blocks, 126);
  EXPECT_EQ(schedule(3, 7 * 128).blocks, 132);
  EXPECT_GT(schedule(45, 2100).section_lines[0].value(), 1);
}

TEST_P(AttentionKernels, SplitTheQueriesOfFewKeys) {
  are_right({{.shape = {2, 6, 2, 300, 77, 40}, .backward = true, .layout = HeadLayout::tokens_first},
             {.shape = {1, 4, 1, 261, 261}, .backward = true, .causal = true},
             {.shape = {1, 1, 1, 140, 20, 184, 128}, .backward = true, .type = DataType::bf16},
             {.shape = {1, 2, 1, 300, 150},
              .backward = true,
              .type = DataType::bf16,
              .q_offsets = {0, 1, 290},
              .k_offsets = {2, 9, 140}}},
            {{Backend::hopper, 128, 128, 5}, {Backend::ampere, 64, 128, 2}});
}

TEST(QuerySplits, FillTheLastWaveUnlessThereAreMany) {
  const auto splits = [](int batch, int tokens) {
    const AnyTensor q = heads_first<half_t>(nullptr, batch, 12, tokens, 128);
    const AnyTensor k = heads_first<half_t>(nullptr, batch, 1, tokens, 128);
    const DeviceInfo h100;
    const auto spec = spec_of(attention::Config{DataType::f16, 128}, attention::detail::Pass::dk_dv, h100.shared_bytes);
    return choose_query_splits(Attention{q, k, k, q}, spec, h100);
  };
  EXPECT_EQ(splits(1, 84 * 128), 3);
  EXPECT_EQ(splits(1, 66 * 128), 2);
  EXPECT_EQ(splits(1, 130 * 128), 1);
  EXPECT_EQ(splits(7, 84 * 128), 1);
}

TEST_P(AttentionKernels, KeepTheirPrecisionUnderAnyCap) {
  are_right({{.softcap = 0.5}, {.softcap = 50}, {.softcap = 1e6}, {.softcap = 1e30}}, {kHopper});
}

TEST_P(AttentionKernels, KeepTheirPrecisionWithLargeScores) {
  // Later steps have scores a little above the earlier ones, so far above that a weight overflows, or both.
  const AttentionShape shape{1, 1, 1, 70, 700, 40};
  are_right({{.shape = shape, .scale = 0.6},
             {.shape = shape, .scale = 2.5},
             {.shape = shape, .scale = 12, .bottom_right = true, .window = {400, 0}},
             {.shape = {1, 1, 1, 9, 300, 40}, .scale = 1e9}},
            {kHopper, kAmpere});
}

TEST_P(AttentionKernels, ChangeScores) {
  const AttentionShape shape{2, 4, 2, 70, 150, 32};
  are_right({{.shape = shape,
              .backward = true,
              .scale = -0.1,
              .causal = true,
              .softcap = 2,
              .alibi = true,
              .mask = DataType::u8,
              .sinks = true},
             {.shape = shape, .backward = true, .bottom_right = true, .window = {20, 3}, .mask = DataType::f32},
             {.shape = shape, .backward = true, .causal = true, .bottom_right = true, .dropout = 0.25}},
            {kHopper, kAmpere});
  are_right({{.shape = shape,
              .backward = true,
              .type = DataType::bf16,
              .mask = DataType::bf16,
              .mask_per_query = false,
              .dropout = 0.5}},
            {kHopper});
  are_right({{.shape = {2, 4, 2, 5, 600, 32}, .bottom_right = true, .alibi = true, .mask = DataType::f32}}, {kDecode});
}

TEST_P(AttentionKernels, TakeOffsets) {
  std::vector<AttentionCase> cases;
  for (const int size : GetParam() == kGpu || tests_everything() ? std::vector{64, 128, 256} : std::vector{64}) {
    cases.push_back({.shape = {1, 4, 1, 75, 233, size},
                     .backward = true,
                     .type = DataType::bf16,
                     .layout = HeadLayout::tokens_first,
                     .q_offsets = {0, 0, 70, 75, 75},
                     .k_offsets = {0, 33, 103, 103, 233}});
  }
  // Tokens lie ahead of the first sequence and after the last.
  cases.push_back({.shape = {1, 2, 1, 420, 500},
                   .backward = true,
                   .type = DataType::bf16,
                   .causal = true,
                   .bottom_right = true,
                   .sinks = true,
                   .q_offsets = {3, 4, 264, 400},
                   .k_offsets = {1, 130, 390, 481}});
  cases.push_back(
      {.shape = {1, 2, 2, 9, 9}, .backward = true, .type = DataType::bf16, .q_offsets = {0}, .k_offsets = {0}});
  are_right(cases, {kHopper, kAmpere, kDecode});
}

TEST_P(AttentionKernels, ReadOnlyWhatACacheHolds) {
  const AttentionCase contiguous{.shape = {4, 8, 2, 3, 700},
                                 .type = DataType::bf16,
                                 .layout = HeadLayout::tokens_first,
                                 .causal = true,
                                 .bottom_right = true,
                                 .lengths = {700, 0, 2, 129}};
  are_right({contiguous}, {kHopper, kAmpere, kDecode});
  std::vector<AttentionCase> cases(6, contiguous);
  for (AttentionCase& each : cases) each.page_size = 16;
  cases[1].window.left = 39;
  cases[2].page_size = 200;
  cases[2].sinks = true;
  cases[3].fp8 = DataType::e4m3;
  cases[3].shape.size = cases[3].shape.v_size = 128;
  cases[4].fp8 = DataType::e5m2;
  cases[4].layout = HeadLayout::transposed;
  cases[5].shape.size = cases[5].shape.v_size = 256;
  are_right(cases, {kDecode});
  are_right({cases[1], cases[3]}, {kAmpere});
}

TEST_P(AttentionKernels, ShareUnevenLengthsAmongBlocks) {
  AttentionCase many{.shape = {37, 4, 2, 2, 330}, .type = DataType::bf16, .causal = true, .bottom_right = true};
  for (int i = 0; i < many.shape.batch; ++i) many.lengths.push_back(i % 5 == 1 ? 0 : i * i * 7 % 331);
  AttentionCase windowed = many;
  windowed.window.left = 140;
  AttentionCase one_long = many;
  one_long.shape.batch = 3;
  one_long.shape.keys = 5000;
  one_long.lengths = {1, 4999, 64};
  are_right({many, windowed, one_long}, {{Backend::decode, 128, 128, 1},
                                         {Backend::decode, 128, 128, 3},
                                         {Backend::decode, 128, 128, 26},
                                         {Backend::ampere, 64, 128, 2}});
}

TEST_P(AttentionKernels, TakeAnyStrides) {
  are_right({{.shape = {2, 2, 1, 70, 90, 24, 32}, .backward = true, .layout = HeadLayout::transposed}}, {kAmpere});
}

TEST(AttentionReference, HasPhiloxAsPublished) {
  EXPECT_EQ(reference_philox(0, 0, 0), std::pair(0xff1dae59U, 0x6cd10df2U));
  EXPECT_EQ(reference_philox(0x243f6a88, 0x85a308d3, 0x13198a2e), std::pair(0xdd7ce038U, 0xf62a4c12U));
}

}  // namespace
}  // namespace kukri::test
