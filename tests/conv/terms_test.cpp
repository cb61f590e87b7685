// The terms of Options, in every pass and on every route.
#include "fixture.hpp"

namespace kukri::test {
namespace {

using ConvFormula = ConvTest;
RUN_ON(ConvFormula, kGpu, kEmulator);

constexpr ConvTerms kAll{.alpha = 0.5,
                         .scales = true,
                         .beta = -2,
                         .bias = Covers::column,
                         .pre_activation = true,
                         .activation = Activation::relu,
                         .expression = true,
                         .amax = true,
                         .scale_d = 2};

/// Each takes its own way from a tile to the rows and columns of d.
constexpr ConvShape kShapes[] = {
    {.images = 3, .filters = 72},
    {.convolution = {.stride = {2, 3}, .padding = 1}},
    {.taps = 1, .convolution = {.stride = 2}},  // No tap reaches most of dx, which still gets the other terms.
    {.channels = 16, .filters = 24, .convolution = {.padding = 1, .groups = 3}},
    {2, {3, 5, 4}, 8, 8, 2, {.stride = 2, .groups = 2}},
    {.channels = 3, .filters = 13},
    {.size = 19, .channels = 5, .filters = 7, .convolution = {.stride = 2, .groups = 3}},
    {.channels = 1, .filters = 1, .convolution = {.padding = 1, .groups = 16}},
    {.taps = 1, .convolution = {.groups = 2}},
    {.images = 0},
    {.channels = 0},
    {.filters = 0, .convolution = {.stride = 2}},
};

TEST_P(ConvFormula, AllAtOnce) {
  Calls calls;
  for (const ConvShape& shape : kShapes) {
    ConvCall call{.shape = shape, .terms = kAll};
    calls.push_back(call);
    for (const Storage storage : {Storage::first, Storage::spaced}) calls.emplace_back(call).d = storage;
    calls.emplace_back(call).terms.alpha = 0;
    call.terms.in_place = true;
    for (const Storage storage : {Storage::packed, Storage::shifted}) calls.emplace_back(call).d = storage;
  }
  Calls all;
  for (const ConvCall& call : everywhere(calls)) {
    // Each pair of a pass and a route is several kernels.
    const bool spared =
        call.plan == kByThreads ? call.pass != Pass::data_gradient : call.plan == kDirect && call.shape.channels == 1;
    if (!call.plan || (spared && !thorough())) continue;
    all.push_back(call);
    const bool strided = call.pass == Pass::data_gradient && call.shape.convolution.stride[0] > 1;
    if (call.plan == kByTma && call.d == Storage::packed && !strided) all.emplace_back(call).plan = kByTmaSliced;
  }
  verify(thinned(all, 4));
}

TEST_P(ConvFormula, ABiasAndASmoothActivationOnThePlannersPlan) {
  const ConvTerms terms{.bias = Covers::column, .activation = Activation::gelu};
  const ConvCall pointwise{.shape = {.taps = 1, .convolution = {}}, .terms = terms};  // It is a plain product.
  Calls calls = in_every_pass({pointwise});
  for (const Pass pass : kPasses) {
    if (exhaustive() || pass == Pass::forward) calls.push_back({.pass = pass, .terms = terms});
  }
  verify(calls);
}

/// Channels in multiples of 16 that fill no panel: the kernel's rows are runs of the weight gradient's, with gaps.
TEST_P(ConvFormula, RowsOfAWeightGradientMayBePadded) {
  const ConvTerms terms{.scales = true, .beta = 2, .in_place = true};
  Calls calls;
  for (const runtime::ConvConfig& plan : {kByTma, kByTmaSliced, kByThreads}) {
    calls.push_back({.pass = Pass::weight_gradient, .shape = {3, {7, 9}, 80, 40}, .plan = plan, .terms = terms});
  }
  calls.push_back({.pass = Pass::weight_gradient, .shape = {2, {7, 9}, 16, 24, 3, {.groups = 3}}, .plan = kByTma});
  verify(calls);
}

TEST_P(ConvFormula, MatricesMayRunEitherWay) {
  if (!thorough()) GTEST_SKIP() << "KUKRI_TEST_EVERYTHING is not set";
  Calls calls;
  for (const ConvShape& shape : kShapes) {
    calls.push_back({.shape = shape,
                     .plan = kByTma,
                     .output = DataType::f32,
                     .terms = {.beta = 1, .bias = Covers::row, .pre_activation = true, .crosswise = true}});
  }
  verify(in_every_pass(calls));
}

}  // namespace
}  // namespace kukri::test
