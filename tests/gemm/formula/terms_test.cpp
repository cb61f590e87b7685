// What single terms promise beyond the formula's value.
#include <gmock/gmock.h>

#include <cmath>

#include "calls.hpp"
#include "support/late_writer.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

using Terms = FormulaTest;
RUN_ON(Terms, kGpu, kEmulator);

TEST_P(Terms, AZeroOnTheDeviceKeepsNansOut) {
  Trial without_c(device(), core_call("device scalars"));
  fill_with(without_c["beta"], 0);
  without_c["c"].reset();
  EXPECT_OK(without_c.verify());

  Trial without_product(device(), core_call("device scalars"));
  fill_with(without_product["alpha"], 0);
  for (const char* name : {"A", "B"}) without_product[name].reset();
  EXPECT_OK(without_product.verify());
}

TEST_P(Terms, AmaxIsRaisedAndNeverLowered) {
  for (const float start : {1.F, 1e6F}) {
    Trial trial(device(), core_call("FP8 output"));
    fill_with(trial["amax"], start);
    EXPECT_OK(trial.verify());
    EXPECT_EQ(trial["amax"].get(0, 0) == start, start > 1);
  }
}

/// Outside D the sums are 0, so there the bias stands alone.
TEST_P(Terms, AmaxIgnoresWhatLiesOutsideD) {
  Trial trial(device(), core_call("FP8 output"));
  fill_with(trial["A"], 1);
  fill_with(trial["B"], 1);
  fill_with(trial["bias"], -trial.call.size.k - 2);
  EXPECT_OK(trial.verify());
  EXPECT_EQ(trial["amax"].get(0, 0), 2);
}

TEST_P(Terms, ANanPassesThroughActivationsAndClampsIntoAmax) {
  for (const char* name : {"FP8 output", "all terms", "device scalars", "gated", "all terms on ampere", "f64"}) {
    Trial trial(device(), core_call(name));
    trial["A"].set(trial.call.size.m - 1, 3, 1, NAN);
    trial["A"].upload();
    EXPECT_OK(trial.verify()) << name;
    EXPECT_TRUE(std::isnan(trial["amax"].get(0, 0))) << name;
  }
}

TEST_P(Terms, AMistakeInAnExpressionComesBackInTheCompilersWords) {
  const Epilogue misspelt{"x * gian", {{"gain", {Per::column}}}, nullptr};
  Trial trial(device(), {.name = "misspelt", .size = {8, 8, 8}, .epilogue = &misspelt});
  const Status status = trial.run();
  EXPECT_EQ(status.code(), StatusCode::compile_failed);
  EXPECT_THAT(status.message(), AllOf(HasSubstr("options.epilogue does not compile"), HasSubstr("gian")));
  EXPECT_LT(std::string(status.message()).size(), 1500U) << status.message();
  EXPECT_OK(trial["D"].check_unchanged());
}

using GpuTerms = FormulaTest;
RUN_ON(GpuTerms, kGpu);

TEST_P(GpuTerms, AReplayedGraphSeesNewScalars) {
  Trial trial(device(), core_call("device scalars"));
  const Stream stream;
  trial.options.stream = stream;
  Graph graph;
  ASSERT_OK(graph.capture(stream, [&] { return trial.run(); }));
  for (const double value : {0.125, 0.0, -0.5}) {
    for (const char* name : {"alpha", "beta", "scale_d"}) fill_with(trial[name], value);
    const testing::Outputs expected = trial.expected();
    ASSERT_OK(graph.replay(stream));
    ASSERT_OK(stream.wait());
    EXPECT_OK(trial.check(expected)) << value;
  }
}

/// The kernel ahead has let the call start, and the term is still a NaN.
TEST_P(GpuTerms, ACallWaitsForTermsThatAreWrittenLate) {
  Kernel writer{.launch = {.threads = 1024}};
  ASSERT_OK(load(kLateWriter, writer));
  const Stream stream;
  const testing::Buffer workspace(device(), 16 << 20);  // An allocation would stand between the kernels.
  const std::pair<const char*, std::vector<const char*>> cases[] = {
      {"line scales", {"A", "B", "scale_a", "scale_b"}},
      {"block scales", {"scale_a", "scale_b"}},
      {"f32x3", {"B"}},
      {"device scalars", {"alpha", "beta", "c", "bias", "scale_d", "amax"}},
      {"all terms on ampere", {"scale_a", "bias", "gate"}}};
  for (const auto& [name, terms] : cases) {
    for (const char* term : terms) {
      Trial trial(device(), core_call(name));
      trial.options.stream = stream;
      trial.options.workspace = {workspace.data(), workspace.bytes()};
      const testing::Outputs expected = trial.expected();
      // Whole vectors, which the guards leave room for.
      const AnyView late = trial[term].view();
      char* to = static_cast<char*>(late.data) - (reinterpret_cast<uintptr_t>(late.data) % 16);
      const char* const last = static_cast<char*>(late.address(late.rows - 1, late.cols - 1, late.batch_count - 1));
      auto count = static_cast<int>((last - to) / 16) + 1;
      const testing::Buffer saved(device(), size_t{16} * count);
      void* from = saved.data();
      void* arguments[] = {static_cast<void*>(&to), static_cast<void*>(&from), &count};

      ASSERT_OK(cuda(cudaMemcpyAsync(from, to, saved.bytes(), cudaMemcpyDefault, stream)));
      ASSERT_OK(cuda(cudaMemsetAsync(to, 0xff, saved.bytes(), stream)));
      ASSERT_OK(device().launch(writer, 1, arguments, stream));
      ASSERT_OK(trial.run());
      ASSERT_OK(stream.wait());
      EXPECT_OK(trial.check(expected)) << term << " was late in " << name;
    }
  }
}

}  // namespace
}  // namespace kukri::test
