// What kukri::convolve makes of a tuning file's entries.
#include "fixture.hpp"
#include "support/tuned.hpp"

namespace kukri::test {
namespace {

using ConvTuning = Tuned<ConvTest>;
RUN_ON(ConvTuning, kGpu, kEmulator);

TEST_P(ConvTuning, AnEntryChoosesTheAlgorithmAndTheKernel) {
  for (const Pass pass : kPasses) {
    ConvTrial trial(device(), {pass, kDeepShape});
    const auto call = [&] {
      trial.d.reset();
      return trial.verify();
    };
    EXPECT_NE(expect_to_follow<runtime::Convolve>(trial.problem(), kByThreads, call),
              expect_to_follow<runtime::Convolve>(trial.problem(), kDirect, call));
  }
}

TEST_P(ConvTuning, AnEntryServesOnlyItsOwnCall) {
  const auto is_direct = [&](const ConvCall& call, const Options& options = {}) {
    conv::detail::Problem problem = call.outline();
    problem.options = options;
    runtime::ConvConfig config;
    EXPECT_OK(runtime::choose<runtime::Convolve>(problem, info, config));
    return config == kDirect;
  };
  ASSERT_OK(load_entry<runtime::Convolve>(ConvCall{}.outline(), kDirect, info));
  EXPECT_TRUE(is_direct({}));
  EXPECT_TRUE(is_direct({}, {.alpha = 2}));
  for (const ConvCall& other : Calls{{.pass = Pass::data_gradient},
                                     {.shape = {.images = 3}},
                                     {.shape = {.size = {7, 9}}},
                                     {.shape = {.convolution = {.stride = {1, 2}, .padding = 1}}},
                                     {.shape = {.convolution = {.padding = 1, .padding_after = 0}}},
                                     {.output = DataType::f32},
                                     {.a = Storage::first}}) {
    EXPECT_FALSE(is_direct(other)) << other;
  }
  EXPECT_FALSE(is_direct({}, {.batch_invariant = true}));
  EXPECT_FALSE(is_direct({}, {.max_sms = 1}));
}

TEST_P(ConvTuning, AnEntryThatCannotRunItsCallIsPassedOver) {
  ConvTrial trial(device(), {.shape = kDeepShape});
  const runtime::ConvConfig plain{runtime::ConvAlgorithm::plain, kByTma.kernel};
  EXPECT_TRUE(refused(runtime::run<runtime::Convolve>(trial.problem(), plain), StatusCode::unsupported, "one tap"));
  ASSERT_OK(load_entry<runtime::Convolve>(trial.problem(), plain, info));
  EXPECT_OK(trial.verify());
}

}  // namespace
}  // namespace kukri::test
