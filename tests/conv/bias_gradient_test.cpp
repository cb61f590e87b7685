// Options::bias_gradient, on every kernel that makes a weight gradient.
#include <gmock/gmock.h>

#include "fixture.hpp"

namespace kukri::test {
namespace {

using ConvBiasGradient = ConvTest;
RUN_ON(ConvBiasGradient, kGpu, kEmulator);

ConvCall with_bias_gradient(const ConvShape& shape, std::optional<runtime::ConvConfig> plan = {}) {
  return {.pass = Pass::weight_gradient, .shape = shape, .plan = plan, .terms = {.alpha = -2, .bias_gradient = true}};
}

TEST_P(ConvBiasGradient, ComesFromTiles) {
  Calls calls;
  for (const ConvShape& shape : {kDeepShape,
                                 {.images = 5, .channels = 3, .filters = 139, .convolution = {.stride = 2}},
                                 {.channels = 16, .filters = 21, .convolution = {.padding = 1, .groups = 3}},
                                 {.images = 0}}) {
    for (const auto& plan : {kByTma, kByTmaSliced, kByTmaStreamed, kByThreads}) {
      calls.push_back(with_bias_gradient(shape, plan));
      calls.emplace_back(calls.back()).b = Storage::first;
    }
  }
  calls.push_back(with_bias_gradient({.filters = 500}, implicit({.tile = {128, 256, 64}, .cluster = {2, 1}})));
  ConvCall& tf32 = calls.emplace_back(with_bias_gradient({.filters = 12, .convolution = {.groups = 2}}));
  tf32.input = tf32.output = DataType::f32;
  tf32.precision = Precision::tf32;
  verify(calls);
}

TEST_P(ConvBiasGradient, ComesFromTheOtherKernels) {
  constexpr ConvShape kDepthwise{3, {19, 11}, 1, 1, 3, {.padding = 1, .groups = 24}};
  Calls calls{with_bias_gradient(kDepthwise), with_bias_gradient(kDepthwise, kDirect),
              with_bias_gradient({2, {3, 5, 4}, 8, 8, {2, 2, 4}, {.padding = 1, .groups = 2}}, kDirect),
              with_bias_gradient({.channels = 5, .filters = 7, .convolution = {.stride = 2, .groups = 3}}, kDirect),
              with_bias_gradient({.images = 7, .taps = 1, .convolution = {}})};
  ConvCall& planes = calls.emplace_back(with_bias_gradient(kDepthwise));
  planes.a = planes.b = Storage::first;
  verify(calls);
}

TEST_P(ConvBiasGradient, IsRefusedWhereItCannotBeMade) {
  ConvTrial trial(device(), with_bias_gradient({.channels = 40}, kByTma));
  const auto refusal = [&](const auto& change) {
    conv::detail::Problem problem = trial.problem();
    change(problem);
    return std::string(trial.run(problem).message());
  };
  using ::testing::HasSubstr;
  EXPECT_THAT(refusal([](auto& call) { call.options.bias_gradient.cols = 39; }), HasSubstr("must be 1 x 40"));
  EXPECT_THAT(refusal([](auto& call) { call.options.alpha = 0; }), HasSubstr("reads B"));
  EXPECT_THAT(refusal([](auto& call) { call.options.bias_gradient.data = const_cast<void*>(call.b.data); }),
              HasSubstr("overlaps"));
  ConvTrial forward(device(), {.plan = kByTma});
  forward.options.bias_gradient = trial.options.bias_gradient;
  EXPECT_THAT(forward.run().message(), HasSubstr("needs weight_gradient"));
}

}  // namespace
}  // namespace kukri::test
