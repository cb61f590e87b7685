// What gets measured, and the arithmetic of measuring it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/case_text.hpp"
#include "cli/operands.hpp"
#include "cli/plan.hpp"
#include "cli/timing.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::cli {
namespace {

using gemm::Config;
using ::testing::HasSubstr;

constexpr Config kImpossible{.tile = {128, 100, 64}};

TEST(Plan, AnImpossibleConfigurationIsARowThatFailsTheRunOnlyIfNoOtherRuns) {
  const Job alone = plan({}, {.forced = {kImpossible}}, {});
  EXPECT_THAT(alone.trials.at(0).note, HasSubstr("tile.n"));
  EXPECT_FALSE(all_are({alone}, Outcome::planned));

  const Job among = plan({}, {.forced = {kImpossible, Config{}, {.precision = Precision::tf32}}}, {});
  EXPECT_EQ(among.trials.at(0).outcome, Outcome::refused);
  EXPECT_EQ(among.trials.at(1).outcome, Outcome::planned);
  EXPECT_THAT(among.trials.at(2).note, HasSubstr("needs --precision=tf32"));
  EXPECT_TRUE(all_are({among}, Outcome::planned));
}

TEST(Plan, AForcedConfigurationTakesThePrecisionOfTheCase) {
  const Case gemm = Draft{{.a = {DataType::f32}, .precision = Precision::tf32}}.completed();
  EXPECT_EQ(plan(gemm, {.forced = {Config{}}}, {}).trials.at(0).config, Config{.precision = Precision::tf32});
}

TEST(Plan, SweepsThePlannersFirstCandidatesOnceEach) {
  const std::vector<Config> candidates = runtime::candidate_configs(outline_of({}), {});
  const Job job = plan({}, {.forced = {candidates.at(1)}, .sweep = 3}, {});
  ASSERT_EQ(job.trials.size(), 3U);
  EXPECT_EQ(job.trials[2].config, candidates.at(2));
  EXPECT_EQ(job.first_choice, candidates.at(0));
  EXPECT_TRUE(job.forced);
  EXPECT_FALSE(plan({}, {}, {}).forced);
}

TEST(Plan, GivesTheReasonWhenACaseCannotRun) {
  const Job job = plan({.precision = Precision::f16_sums}, {}, {});
  EXPECT_FALSE(job.runnable());
  EXPECT_THAT(job.trials.at(0).note, HasSubstr("f16 inputs"));
}

TEST(Operands, AreAlignedApartAndLargerThanTheCache) {
  for (const Case& gemm :
       {Case{}, Case{.m = 1, .n = 1, .k = 1}, Case{.m = 8192, .n = 8192, .k = 128},
        Case{.m = 197, .n = 197, .k = 63, .batch_count = 768, .beta = 1, .epilogue = {.bias = true}}}) {
    SCOPED_TRACE(label(gemm));
    constexpr uintptr_t kBase = 1 << 20;
    const Operands operands = place(gemm, reinterpret_cast<void*>(kBase));
    uintptr_t end = kBase;
    int64_t input_bytes = 0;
    for (const Ring* ring : {&operands.a, &operands.b, &operands.c, &operands.bias, &operands.d}) {
      const int64_t bytes = ring->elements() * size_of(ring->first.type);
      for (int copy = 0; copy < ring->count && bytes > 0; ++copy) {
        const auto start = reinterpret_cast<uintptr_t>(ring->at(copy).data);
        EXPECT_GE(start, end);
        EXPECT_EQ(start % 256, 0U);
        end = start + bytes;
        if (ring != &operands.d && ring != &operands.bias) input_bytes += bytes;
      }
    }
    EXPECT_GE(reinterpret_cast<uintptr_t>(operands.reference.data), end);
    EXPECT_EQ(operands.eviction == nullptr, input_bytes >= kRotationBytes);
    EXPECT_LE(operands.d.count, operands.a.count);
    EXPECT_EQ(bytes_needed(gemm), operands.bytes);
    EXPECT_STREQ(gemm::detail::check(outline_of(gemm)).message(), "success");
  }
}

TEST(Operands, APlainPeerHasItsOwn) {
  const Case gemm = Draft{.gemm = {.a = {DataType::e4m3},
                                   .b = {},
                                   .epilogue = {true, true, Activation::swiglu},
                                   .peer = PeerKind::plain},
                          .scales = Scales::block}
                        .completed();
  EXPECT_EQ(plain_of(gemm), Draft{{.a = {DataType::e4m3}}}.completed());
  EXPECT_EQ(bytes_needed(gemm), place(gemm, reinterpret_cast<void*>(1024)).bytes + bytes_needed(plain_of(gemm)));
}

TEST(Operands, TheLargestSizesDoNotOverflow) {
  constexpr int kMost = kMaxExtent;
  EXPECT_GT(bytes_needed({.m = kMost, .n = kMost, .k = kMost, .batch_count = kMost}), 0x1p96);
}

TEST(Timing, AGraphIsWholeLapsOfAboutEightMilliseconds) {
  EXPECT_EQ(calls_per_graph(4, 200e-6), 40);
  EXPECT_EQ(calls_per_graph(1, 0.1), 1);
  EXPECT_EQ(calls_per_graph(1000, 1e-6), 2000);
  EXPECT_EQ(calls_per_graph(1, 0), Pace{}.most_calls);
}

TEST(Timing, Median) {
  EXPECT_EQ(median({9, 1, 2}), 2);
  EXPECT_EQ(median({9, 1, 2, 4}), 3);
}

}  // namespace
}  // namespace kukri::cli
