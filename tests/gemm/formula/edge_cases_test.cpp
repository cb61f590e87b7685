// 8-bit inputs that GEMM libraries are known to get wrong.
#include <kukri/runtime.hpp>

#include "calls.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::test {
namespace {

using enum DataType;

using EdgeCases = FormulaTest;
RUN_ON(EdgeCases, kGpu, kEmulator);

TEST_P(EdgeCases, Fp8TimesBf16IsRefusedByEveryConfiguration) {
  for (const double beta : {0, 1}) {
    const Call mixed{.name = "mixed", .size = {128, 256, 512}, .a = {e4m3}, .b = {bf16, kColumns}, .beta = {beta}};
    Trial trial(device(), mixed);
    EXPECT_TRUE(refused(trial.run(), StatusCode::unsupported, "e4m3"));
    for (const DataType type : {e4m3, bf16}) {
      const Trial unmixed(device(), {.name = "unmixed", .size = mixed.size, .a = {type}});
      for (const gemm::Config& config : runtime::candidate_configs(unmixed.problem(), info)) {
        EXPECT_EQ(runtime::run<runtime::Matmul>(trial.problem(), config).code(), StatusCode::unsupported);
      }
    }
    EXPECT_OK(trial["D"].check_unchanged());
  }
}

TEST_P(EdgeCases, StreamKForASingleColumnOfFp8) {
  for_each_in_parallel(thorough() ? std::vector{3072, 3088, 3200, 3584} : std::vector{3088}, [&](int rows) {
    Call call{.name = "one column", .size = {rows, 1, 4736}, .a = {e4m3}, .d = {bf16}};
    if (thorough()) {
      EXPECT_OK(Trial(device(), call).verify()) << call;
    }
    call.config = {.tile = {64, 8, 128}, .slices = gemm::kStreamK};
    EXPECT_OK(Trial(device(), call).verify()) << call;
  });
}

TEST_P(EdgeCases, Fp8SumsDoNotStallAtFourteenBits) {
  Call call = core_call("tensor scales");
  call.size = {64, 64, 65536};
  Trial trial(device(), call);
  for (const char* name : {"A", "B", "scale_a", "scale_b"}) fill_with(trial[name], 1);
  ASSERT_OK(trial.run());
  EXPECT_OK(testing::check_exact(trial["D"], testing::Reference(size_t{64} * 64, {65536})));
}

/// A guard would hide a read past the end from AddressSanitizer and compute-sanitizer.
TEST_P(EdgeCases, ScalesMayFillTheirAllocationsExactly) {
  Call call = core_call("line scales");
  call.size = {300, 144, 128};
  if (thorough()) call.config.reset();
  Trial trial(device(), call);
  const DeviceVector<float> rows(device(), 300, 0.5);
  const DeviceVector<float> columns(device(), 144, 3);
  fill_with(trial["scale_a"], 0.5);
  fill_with(trial["scale_b"], 3);
  trial.options.scale_a = per_row(rows.data(), 300);
  trial.options.scale_b = per_column(columns.data(), 144);
  EXPECT_OK(trial.verify());
}

TEST_P(EdgeCases, Int8SaturatesInEveryColumn) {
  Call call = core_call("s8 output");
  call.size = {4, 17, 8};
  call.a.gap = call.b.gap = -8;
  call.d.gap = -15;  // Packed.
  if (thorough()) call.config.reset();
  for (const auto& [b, saturated] : {std::pair{5, 127.0}, {-5, -128}}) {
    Trial trial(device(), call);
    fill_with(trial["A"], 5);
    fill_with(trial["B"], b);
    ASSERT_OK(trial.run());
    EXPECT_OK(testing::check_exact(trial["D"], testing::Reference(size_t{4} * 17, {saturated})));
  }
}

}  // namespace
}  // namespace kukri::test
