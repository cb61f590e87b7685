// Sizes and values at which convolutions tend to go wrong.
#include <gmock/gmock.h>

#include <cmath>

#include "fixture.hpp"

namespace kukri::test {
namespace {

using testing::GuardedTensor;

class ConvEdges : public ConvTest {
 protected:
  /// Through kukri::convolve, and when exhaustive on every route.
  static Calls in_f16(const ConvShape& shape) {
    const Calls calls{{.shape = shape, .input = DataType::f16}};
    return exhaustive() ? on_every_route(calls) : calls;
  }
};
RUN_ON(ConvEdges, kGpu, kEmulator);

TEST_P(ConvEdges, DilationShrinksTheOutputUnlessThereIsOneTap) {
  for (const auto& [taps, stride, dilation, side] : {std::array{3, 1, 2, 4}, {3, 2, 2, 2}, {1, 1, 3, 8}}) {
    const int pixels = side * side;
    for_each_trial(in_f16({1, {8, 8}, 8, 8, taps, {.stride = stride, .dilation = dilation}}), [&](ConvTrial& trial) {
      EXPECT_EQ(trial.d.geometry().pixels(), pixels);
      EXPECT_OK(trial.verify());
    });
  }
}

TEST_P(ConvEdges, PaddingMayDifferOnEachSide) {
  testing::Reference expected(32, {4});
  expected[0].value = expected[30].value = 3;
  expected[31].value = 2;
  for_each_trial(in_f16({1, {1, 32}, 1, 1, {1, 4}, {.padding = {0, 1}, .padding_after = {0, 2}}}),
                 [&](ConvTrial& trial) {
                   testing::fill_with(trial.a, 1);
                   testing::fill_with(trial.b, 1);
                   ASSERT_OK(trial.run());
                   EXPECT_OK(testing::check_exact(trial.d, expected));
                 });
}

TEST_P(ConvEdges, DepthwiseKeepsEachChannelToItself) {
  const auto taps = [](int at) { return at == 0 || at == 11 ? 2 : 3; };
  testing::Reference expected;
  for (int i = 0; i < 144 * 256; ++i) expected.push_back({1.0 * (i % 8) * taps(i / 256 % 12) * taps(i / 256 / 12)});
  for_each_trial(in_f16({1, {12, 12}, 1, 1, 3, {.padding = 1, .groups = 256}}), [&](ConvTrial& trial) {
    trial.a.fill([](int64_t, int64_t, int64_t channel) { return channel % 8; });
    testing::fill_with(trial.b, 1);
    ASSERT_OK(trial.run());
    EXPECT_OK(testing::check_exact(trial.d, expected));
  });
}

TEST_P(ConvEdges, AnEmptyTensorMayBeNull) {
  for_each_trial(everywhere({{.shape = {.images = 0}}, {.shape = {.channels = 0}}, {.shape = {.filters = 0}}}),
                 [](ConvTrial& trial) {
                   conv::detail::Problem problem = trial.problem();
                   problem.a.data = problem.b.data = nullptr;
                   if (problem.d.empty()) problem.d.data = nullptr;
                   ASSERT_OK(trial.run(problem));
                   EXPECT_OK(trial.check(trial.expected()));
                 });
}

TEST_P(ConvEdges, FiltersStridesAndPaddingMayExceedTheImage) {
  verify(everywhere({
      {.shape = {1, 1, 1, 1, 1, {}}},
      {.shape = {.size = {1, 1}}},
      {.shape = {.size = {4, 9}, .taps = 5, .convolution = {}}},  // y is empty.
      {.shape = {.size = {2, 3}, .taps = {5, 7}, .convolution = {.padding = 3}}},
      {.shape = {.size = {3, 2}, .taps = 2, .convolution = {.padding = 5}}},
      {.shape = {.size = {3, 4}, .taps = 1, .convolution = {.padding = 2}}},
      {.shape = {.size = {3, 5}, .convolution = {.stride = 7, .padding = 1}}},
      {.shape = {.size = {11, 12}, .taps = 1, .convolution = {.stride = {2, 3}}}},  // Most of dx is zero.
      {.shape = {.size = {13, 12}, .convolution = {.stride = 2, .padding = 1, .dilation = 2}}},
      {.shape = {.size = 2, .taps = 2, .convolution = {.padding = 3, .dilation = 7}}},  // No tap meets x.
      {.shape = {.size = {6, 8}, .taps = {6, 8}, .convolution = {}}},
  }));
}

TEST_P(ConvEdges, StridesPaddingAndDilationMayBeAsLargeAsAnExtent) {
  constexpr int64_t kHalf = (kMaxExtent / 2) - 8;
  Calls calls;
  for (const ConvCall& call : everywhere({
           {.shape = {.convolution = {.stride = kMaxExtent}}},
           {.shape = {.size = {4, 5, 6}, .convolution = {.stride = {100000, 1, 70000}, .padding = 1}}},
           {.shape = {.taps = 1, .convolution = {.dilation = kMaxExtent}}},
           {.shape = {.convolution = {.padding = {kHalf, 1}, .dilation = {kHalf, 1}}}},
           {.shape = {.convolution = {.stride = {1, kHalf}, .padding = {1, kHalf}}}},
       })) {
    if (call.plan != kByTma) calls.push_back(call);
  }
  for_each_trial(calls, [](ConvTrial& trial) {
    if (trial.call.pass == Pass::data_gradient && trial.call.shape.convolution.stride[1] == kHalf) {
      EXPECT_TRUE(refused(trial.run(), StatusCode::unsupported, "a stride above 32768"));
    } else {
      EXPECT_OK(trial.verify());
    }
  });
}

TEST_P(ConvEdges, AZeroCoefficientLeavesItsOperandsUnread) {
  const ConvShape strided{.convolution = {.stride = 2, .groups = 2}};
  for_each_trial(everywhere({{.terms = {.alpha = 0}}, {.shape = strided, .a = Storage::first, .terms = {.alpha = 0}}}),
                 [](ConvTrial& trial) {
                   conv::detail::Problem problem = trial.problem();
                   problem.a.data = problem.b.data = nullptr;
                   problem.options.c = AnyConstView(nullptr, problem.d.type, {problem.rows(), problem.cols(), 1, 1});
                   ASSERT_OK(trial.run(problem));
                   EXPECT_OK(trial.check(trial.expected()));
                 });
  // C is d, which starts as NaNs.
  for_each_trial(everywhere({{}}), [](ConvTrial& trial) {
    AnyView c;
    ASSERT_TRUE(detail::as_matrix(trial.d.view(), trial.call.pass == Pass::weight_gradient, c));
    trial.options.c = c;
    EXPECT_OK(trial.verify());
  });
}

// The channels fill no step of K, so a load that ran on would bring in those of the next group.
TEST_P(ConvEdges, NanStaysInItsGroup) {
  const Calls calls =
      everywhere({{.shape = {.size = {4, 5}, .convolution = {.groups = 3}}},
                  {.shape = {.channels = 3, .filters = 5, .convolution = {.groups = 3}}},
                  {.shape = {.size = {4, 5}, .channels = 72, .filters = 8, .convolution = {.groups = 3}}}});
  for (const bool in_a : {true, false}) {
    for_each_trial(calls, [&](ConvTrial& trial) {
      GuardedTensor& input = in_a ? trial.a : trial.b;
      const bool filters = !in_a && trial.call.pass != Pass::weight_gradient;
      const int64_t run = (filters ? input.geometry().count : input.geometry().channels) / 3;
      expect_contained(trial, input,
                       [&](int64_t image, int64_t, int64_t channel) { return (filters ? image : channel) / run == 1; });
    });
  }
}

TEST_P(ConvEdges, NanStaysInItsImageAndReceptiveField) {
  Calls calls;
  for (const ConvShape& shape : {ConvShape{.images = 3}, ConvShape{.images = 3, .channels = 3, .filters = 3},
                                 ConvShape{3, {11, 12}, 8, 8, 3, {.stride = 2, .padding = 2, .dilation = {1, 3}}}}) {
    for (const Pass pass : {Pass::forward, Pass::data_gradient}) calls.push_back({pass, shape});
  }
  for_each_trial(on_every_route(calls), [](ConvTrial& trial) {
    const int64_t last = trial.a.geometry().pixels() - 1;
    expect_contained(trial, trial.a, [&](int64_t image, int64_t pixel, int64_t) {
      return image == 1 || (image == 0 && (pixel == last || pixel == 2 * trial.a.geometry().size[1]));
    });
  });
}

// A stride of 3 and two taps pass over every third line and column of x, and never reach the last.
TEST_P(ConvEdges, NanThatNoTapMeetsHasNoEffect) {
  Calls calls;
  for (const int channels : {3, 24}) {
    for (const Pass pass : {Pass::forward, Pass::weight_gradient}) {
      calls.push_back({pass, {.size = {10, 10}, .channels = channels, .taps = 2, .convolution = {.stride = 3}}});
    }
  }
  for_each_trial(on_every_route(calls), [](ConvTrial& trial) {
    const auto unmet = [](int64_t at) { return at % 3 == 2 || at == 9; };
    expect_contained(trial, trial.a,
                     [&](int64_t, int64_t pixel, int64_t) { return unmet(pixel / 10) || unmet(pixel % 10); });
  });
}

}  // namespace
}  // namespace kukri::test
