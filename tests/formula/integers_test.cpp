// Integer sums never wrap, and an integer result saturates on its true value.
#include <kukri/runtime.hpp>

#include "calls.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using gemm::Config;

using Integers = FormulaTest;
RUN_ON(Integers, kGpu, kEmulator);

TEST_P(Integers, ASumPast32BitsIsRoundedOnce) {
  Call call{.name = "deep", .size = {1, 1, 33100}, .a = {u8}, .d = {f32}};
  if (!thorough()) call.config = {.tile = {64, 8, 256}};
  Trial trial(device(), call);
  fill_with(trial["A"], 255);
  fill_with(trial["B"], 255);
  ASSERT_OK(trial.verify());
  EXPECT_EQ(trial["D"].get(0, 0), static_cast<float>(2152327500.0));
}

/// Each K is the first at which its types can leave 32 bits, or several runs deep.
TEST_P(Integers, DeepSumsAreTrueInEveryKernel) {
  constexpr auto kPingpong = gemm::Schedule::pingpong;
  constexpr Config kAmpere{.tile = {64, 64, 128}, .backend = gemm::Backend::ampere};
  std::vector<Call> calls{
      {.name = "signed", .config = Config{.tile = {64, 8, 256}}, .size = {5, 3, 131072}, .a = {s8}},
      {.name = "mixed", .config = kAmpere, .size = {5, 3, 65794}, .a = {s8}, .b = {u8, kRows}, .d = {f32}},
      {.name = "sliced",
       .config = Config{.tile = {64, 16, 128}, .schedule = kPingpong, .slices = 2},
       .size = {5, 11, 70000},
       .a = {u8},
       .alpha = {-2147483648.0},
       .beta = {2147483647}},
      {.name = "gated",
       .config = Config{.tile = {64, 8, 128}},
       .size = {3, 5, 33026},
       .a = {u8},
       .d = {f32},
       .scale_a = {Per::row},
       .activation = Activation::swiglu}};
  if (thorough()) {
    calls.push_back({.name = "bytes", .size = {130, 140, 33026}, .a = {u8}, .d = {s8}});
    calls.push_back({.name = "skinny", .size = {16, 24, 400000}, .a = {s8}, .b = {u8, kRows}, .d = {bf16}});
    calls.push_back({.name = "pairs",
                     .config = Config{.tile = {128, 64, 128}, .cluster = {1, 2}},
                     .size = {130, 140, 66000},
                     .a = {u8},
                     .d = {f32}});
  }
  for_each_in_parallel(calls, [&](const Call& call) {
    Trial trial(device(), call);
    // The first row and column have the extreme value throughout. The others fall short of it in places.
    const auto value = [](DataType type, int64_t line, int64_t k) {
      const double extreme = type == u8 ? 255 : -128;
      return line > 0 && k % (line + 1) == 0 ? static_cast<double>(k % 100) : extreme;
    };
    trial["A"].fill([&](int64_t row, int64_t k, int64_t) { return value(call.a.type, row, k); });
    trial["B"].fill([&](int64_t k, int64_t col, int64_t) { return value(call.b.type, col, k); });
    EXPECT_OK(trial.verify()) << call;
  });
}

TEST_P(Integers, OnlyTheResultOfTheFormulaSaturates) {
  struct Case {
    double alpha, beta, c, scale_d, result;
  };
  constexpr double kLeast = -0x1p31;
  constexpr double kMost = 0x1p31 - 1;
  // The sum is 2^14.
  for (const auto& [alpha, beta, c, scale_d, result] : {Case{0x1p17, 1, 0, 2, kMost},
                                                        {0x1p17, 1, 0, -1, kLeast},
                                                        {0x1p20, -0x1p10, 0x1p24 - 1, 3, 3072},
                                                        {kLeast, kLeast, kMost, -5, kMost},
                                                        {kMost, kLeast, kLeast, kLeast, kLeast}}) {
    Trial trial(
        device(),
        {.name = "formula", .size = {2, 2, 1}, .a = {s8}, .alpha = {alpha}, .beta = {beta}, .scale_d = {scale_d}});
    fill_with(trial["A"], -128);
    fill_with(trial["B"], -128);
    fill_with(trial["D"], c);
    ASSERT_OK(trial.verify());
    EXPECT_EQ(trial["D"].get(1, 1), result) << alpha << ", " << beta;
  }
}

}  // namespace
}  // namespace kukri::test
