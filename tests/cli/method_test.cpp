// What gets measured, and the arithmetic of measuring it.
#include "cli/harness/bench.hpp"
#include "cli/ops/gemm/selection.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

TEST(Plan, AnImpossibleConfigurationIsARowThatFailsTheRunOnlyIfNoOtherRuns) {
  const Job alone = planned({"--cta_n=100"});
  EXPECT_THAT(alone.measurements.at(0).note, HasSubstr("tile.n"));
  EXPECT_FALSE(all_are({alone}, Outcome::planned));

  const Job among = planned({"--cta_n=100,128", "--config={.precision = tf32}"});
  EXPECT_EQ(among.measurements.at(0).outcome, Outcome::refused);
  EXPECT_EQ(among.measurements.at(1).outcome, Outcome::planned);
  EXPECT_THAT(among.measurements.at(2).note, HasSubstr("needs --precision=tf32"));
  EXPECT_TRUE(all_are({among}, Outcome::planned));
}

TEST(Plan, AForcedConfigurationTakesThePrecisionOfTheCase) {
  EXPECT_EQ(planned({"--A=f32", "--precision=tf32", "--config={}"}).measurements.at(0).config,
            any_config({.precision = Precision::tf32}));
}

TEST(Plan, SweepsThePlannersFirstCandidatesOnceEach) {
  const std::vector<gemm::Config> candidates = runtime::Matmul::candidates(problem_of(GemmShape{}), {});
  const Job job = planned({"--config=" + runtime::initializer(candidates.at(1)), "--sweep=3"});
  ASSERT_EQ(job.measurements.size(), 3U);
  EXPECT_EQ(job.measurements[2].config, any_config(candidates.at(2)));
  EXPECT_EQ(job.first_choice, any_config(candidates.at(0)));
  EXPECT_TRUE(job.measurements[2].forced);
}

TEST(Plan, GivesTheReasonWhenACaseCannotRun) {
  const Job job = planned({"--precision=f16_sums"});
  EXPECT_FALSE(job.runnable());
  EXPECT_THAT(job.measurements.at(0).note, HasSubstr("f16 inputs"));
}

TEST(Operands, AreAlignedApartAndLargerThanTheCache) {
  for (const GemmShape& shape :
       {GemmShape{}, GemmShape{.m = 1, .n = 1, .k = 1}, GemmShape{.m = 8192, .n = 8192, .k = 128},
        GemmShape{.m = 197, .n = 197, .k = 63, .batch_count = 768, .beta = 1, .epilogue = {.bias = true}}}) {
    SCOPED_TRACE(label(shape));
    constexpr uintptr_t kBase = 1 << 20;
    Arena arena(reinterpret_cast<void*>(kBase));
    const Operands operands = place(arrays_of(shape), arena, {});
    uintptr_t end = kBase;
    int64_t input_bytes = 0;
    for (const RotatingBuffer* buffer : {&operands.a, &operands.b, &operands.c, &operands.bias, &operands.d}) {
      const int64_t bytes = buffer->elements() * size_of(buffer->first.type);
      for (int copy = 0; copy < buffer->count && bytes > 0; ++copy) {
        const auto start = reinterpret_cast<uintptr_t>(buffer->at(copy).data);
        EXPECT_GE(start, end);
        EXPECT_EQ(start % 256, 0U);
        end = start + bytes;
        if (buffer != &operands.d && buffer != &operands.bias) input_bytes += bytes;
      }
    }
    EXPECT_GE(reinterpret_cast<uintptr_t>(operands.reference.data), end);
    EXPECT_EQ(operands.eviction == nullptr, input_bytes >= kRotationBytes);
    EXPECT_LE(operands.d.count, operands.a.count);
    EXPECT_GT(arena.bytes(), static_cast<double>(end - kBase));
    EXPECT_STREQ(runtime::Matmul::check(problem_of(shape)).message(), "success");
  }
}

double bytes_for(const Words& flags) { return bytes_needed({cases_of(flags).at(0)}); }

TEST(Operands, APlainBaselineHasItsOwn) {
  Words flags{"--A=e4m3", "--B=e4m3:row", "--epilogue=bias_residual_swiglu", "--scales=block"};
  EXPECT_EQ(plain_of(shape_of<GemmShape>(flags)), shape_of<GemmShape>({"--A=e4m3"}));
  const double alone = bytes_for(flags);
  flags.emplace_back("--peer=plain");
  EXPECT_EQ(bytes_for(flags), alone + bytes_for({"--A=e4m3"}));
}

TEST(Operands, TheLargestSizesDoNotOverflow) {
  EXPECT_GT(bytes_for({"--m=2147483647", "--n=2147483647", "--k=2147483647", "--batch_count=2147483647"}), 0x1p96);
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
