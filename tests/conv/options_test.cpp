// What a call asks of the device under max_sms and workspace, and that a refused call asks nothing.
#include <gmock/gmock.h>

#include <kukri/runtime.hpp>

#include "fixture.hpp"
#include "support/spy.hpp"

namespace kukri::test {
namespace {

using ::testing::IsEmpty;

class ConvWatched : public ConvTest {
 protected:
  /// Each tensor goes through a copy, and a data gradient has several parts.
  static constexpr ConvCall kAwkward{.shape = {2, {7, 8}, 21, 35, 3, {.stride = 2, .padding = 1}},
                                     .a = Storage::first,
                                     .b = Storage::shifted,
                                     .d = Storage::first};

  void SetUp() override {
    ConvTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    ASSERT_OK(start_spying(GetParam()));
  }

  static Calls calls_with_workspaces() {
    Calls calls = everywhere({kAwkward});
    if (!exhaustive()) calls.push_back(kAwkward);
    for (const Pass pass : kPasses) {
      calls.push_back({pass, kDeepShape, pass == Pass::data_gradient ? kByTmaStreamed : kByTmaSliced});
    }
    return calls;
  }

  static void expect_refused(ConvTrial& trial, const Status& status, StatusCode code, const std::string& text) {
    EXPECT_TRUE(refused(status, code, text));
    EXPECT_THAT(spy.grids, IsEmpty()) << text;
    EXPECT_OK(trial.d.check_unchanged());
  }
};
RUN_ON(ConvWatched, kGpu, kEmulator);

TEST_P(ConvWatched, NoLaunchHasMoreBlocksThanMaxSms) {
  for (const ConvCall& call : calls_with_workspaces()) {
    for (const int sms : {1, 3}) {
      ConvTrial trial(device(), call);
      trial.options.max_sms = sms;
      spy.forget();
      EXPECT_OK(trial.verify()) << call;
      EXPECT_THAT(spy.grids, ::testing::AllOf(::testing::Not(IsEmpty()), ::testing::Each(::testing::Le(sms)))) << call;
    }
  }
}

TEST_P(ConvWatched, TheSizeOfTheWorkspaceIsExact) {
  for (const ConvCall& call : calls_with_workspaces()) {
    SCOPED_TRACE(call);
    ConvTrial trial(device(), call);
    runtime::Requirements needs;
    const auto& [pass, a, b, d, convolution, options] = trial.problem();
    size_t asked = 0;
    ASSERT_OK(call.plan ? runtime::find_requirements<runtime::Convolve>(trial.problem(), *call.plan, info, needs)
                        : convolve_workspace(pass, a, b, d, convolution, options, asked));
    if (call.plan) asked = needs.workspace.bytes();
    const auto bytes = static_cast<int64_t>(asked);
    spy.forget();
    ASSERT_OK(trial.verify());
    if (bytes == 0) {
      EXPECT_THAT(spy.borrowed, IsEmpty());
      continue;
    }
    EXPECT_THAT(spy.borrowed, ::testing::ElementsAre(bytes));
    EXPECT_EQ(spy.unreturned, 0);

    // Aligned to 16 bytes and no more, and full of NaNs.
    testing::Matrix memory(device(), {.type = DataType::e4m3, .rows = 1, .cols = bytes, .offset = 16});
    auto* const data = static_cast<char*>(memory.view().data);
    trial.d.reset();
    spy.forget();
    for (const Workspace bad : {Workspace{data, asked - 1}, {data + 8, asked}}) {
      trial.options.workspace = bad;
      expect_refused(trial, trial.run(), StatusCode::invalid_argument, "needs " + std::to_string(bytes));
    }
    trial.options.workspace = {data, asked};
    EXPECT_OK(trial.verify());
    EXPECT_THAT(spy.borrowed, IsEmpty());
    EXPECT_OK(memory.check_guards());
  }
}

TEST_P(ConvWatched, BadInputIsRefusedBeforeAnyLaunch) {
  for (const ConvCall& call : in_every_pass({kAwkward})) {
    SCOPED_TRACE(call);
    ConvTrial trial(device(), call);
    const auto expect = [&](StatusCode code, const char* text, auto spoil) {
      conv::detail::Problem problem = trial.problem();
      spoil(problem);
      expect_refused(trial, trial.run(problem), code, text);
    };
    using enum StatusCode;
    using P = conv::detail::Problem&;
    expect(invalid_argument, "the pass is 3", [](P p) { p.pass = Pass{3}; });
    expect(invalid_argument, "has 4 spatial dimensions", [](P p) { p.b.dimensions = 4; });
    expect(invalid_argument, "they need the same number", [](P p) { p.a.dimensions = 1; });
    expect(invalid_argument, "has an extent of -1", [](P p) { p.d.count = -1; });
    expect(unsupported, "so split the call", [](P p) { p.a.count = kMaxExtent; });
    expect(invalid_argument, "pixels along axis 1: it needs", [](P p) { p.convolution.stride = {2, 1}; });
    expect(invalid_argument, "convolution.stride is 0", [](P p) { p.convolution.stride = 0; });
    expect(invalid_argument, "convolution.dilation has 3 numbers", [](P p) { p.convolution.dilation = {1, 1, 1}; });
    expect(invalid_argument, "convolution.padding is -1", [](P p) { p.convolution.padding = -1; });
    expect(invalid_argument, "convolution.padding_after is -2", [](P p) { p.convolution.padding_after = -2; });
    expect(invalid_argument, "divide the 35 filters", [](P p) { p.convolution.groups = 2; });
    expect(invalid_argument, "has 21 channels: it needs 147", [](P p) { p.convolution.groups = 7; });
    expect(invalid_argument, "it needs the", [](P p) { ++p.a.count; });
    expect(invalid_argument, "is a null pointer", [](P p) { p.b.data = nullptr; });
    expect(invalid_argument, "a multiple of 2", [](P p) { p.a.data = static_cast<const char*>(p.a.data) + 1; });
    expect(invalid_argument, "overlaps itself", [](P p) { p.d.stride[0] = 0; });
    expect(invalid_argument, "memory of its own", [](P p) { p.a.data = p.d.data; });
    expect(unsupported, "the first two the same", [](P p) { p.b.type = DataType::f16; });
    expect(unsupported, "must be f16, bf16 or f32", [](P p) { p.d.type = DataType::s8; });
    expect(unsupported, "no gated activation", [](P p) { p.options.activation = Activation::swiglu; });
    expect(invalid_argument, "needs f32 inputs", [](P p) { p.options.precision = Precision::tf32; });
    expect(invalid_argument, "options.c must be", [](P p) { p.options.beta = 1; });
    expect(invalid_argument, "bias", [](P p) { p.options.bias = AnyConstView(p.b.data, p.b.type, {1, 2, 2, 1}); });
    expect(invalid_argument, "options.max_sms is -1", [](P p) { p.options.max_sms = -1; });
    if (call.pass != Pass::data_gradient) continue;
    expect(compile_failed, "nonsense", [](P p) { p.options.epilogue = {"x + nonsense"}; });
  }
}

}  // namespace
}  // namespace kukri::test
