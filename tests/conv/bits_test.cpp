// Sums are kept in f32, and their bits depend on nothing but the call.
#include <span>

#include "fixture.hpp"

namespace kukri::test {
namespace {

using testing::GuardedTensor;

using ConvBits = ConvTest;
RUN_ON(ConvBits, kGpu, kEmulator);

/// Normal data whose products cancel: the second half of the sum undoes the first. What reaches d is then the rounding
/// errors, so even bf16 shows any change in their order. The channels, the filters and the images are even in number.
void fill_to_cancel(ConvTrial& trial) {
  const Pass pass = trial.call.pass;
  const auto mirror = [](GuardedTensor& tensor, bool along_images, double sign, uint64_t seed) {
    testing::fill_normal(tensor, seed);
    const TensorGeometry& shape = tensor.geometry();
    tensor.fill([&](int64_t image, int64_t pixel, int64_t channel) {
      if (along_images && 2 * image >= shape.count) return sign * tensor.get(shape.count - 1 - image, pixel, channel);
      if (along_images || 2 * channel < shape.channels) return tensor.get(image, pixel, channel);
      return sign * tensor.get(image, pixel, shape.channels - 1 - channel);
    });
  };
  mirror(trial.a, pass == Pass::weight_gradient, -1, 1);
  mirror(trial.b, pass != Pass::forward, 1, 2);
}

/// Poison among them is unequal to everything.
std::vector<double> result_of(ConvTrial& trial, const conv::detail::Problem& problem) {
  trial.d.reset();
  EXPECT_OK(trial.run(problem));
  EXPECT_OK(trial.d.check_guards());
  return testing::detail::elements_of(trial.d);
}

TEST_P(ConvBits, PartialSumsAreKeptInF32) {
  // Each sum climbs far past what bf16 holds exactly, and falls back to a small odd number.
  Calls calls = everywhere({{.shape = {2, 160, 8, 8}}});
  for (ConvCall& call : calls) {
    if (call.pass == Pass::forward) call.shape = {1, 4, 320, 8};
    if (call.pass == Pass::data_gradient) call.shape = {1, 4, 8, 320};
  }
  for (const ConvCall& call : Calls(calls)) {
    if (call.plan == kByTma) calls.emplace_back(call).plan = kByTmaSliced;
  }
  for_each_trial(calls, [](ConvTrial& trial) {
    const bool by_image = trial.call.pass == Pass::weight_gradient;
    trial.a.fill([&](int64_t image, int64_t pixel, int64_t channel) {
      const int64_t k = by_image ? (image * 160) + pixel : channel;
      return k == 5 ? 128 : k < 160 ? 127 : -127;
    });
    testing::fill_with(trial.b, 1);
    EXPECT_OK(trial.verify());
  });
}

TEST_P(ConvBits, AreTheSameOnEveryRun) {
  const ConvShape shape{.images = on_gpu() ? 32 : 4, .size = {7, 9}, .channels = 32, .filters = 32};
  Calls calls = on_every_route({{.shape = shape}});
  for (const runtime::ConvConfig& plan : {kByTmaSliced, kByTmaStreamed})
    calls.push_back({.shape = shape, .plan = plan});
  for_each_trial(in_every_pass(calls), [&](ConvTrial& trial) {
    fill_to_cancel(trial);
    const std::vector<double> first = result_of(trial, trial.problem());
    const testing::Outputs close =
        testing::reference_convolution(trial.call.pass, trial.a, trial.b, trial.d, shape.convolution);
    EXPECT_OK(testing::check_close(trial.d, close.d));
    EXPECT_TRUE(std::ranges::any_of(first, [](double error) { return error != 0; })) << "the data shows no order";
    for (int run = 1; run < (on_gpu() ? 20 : 2); ++run) {
      ASSERT_TRUE(result_of(trial, trial.problem()) == first) << "run " << run;
    }
  });
}

TEST_P(ConvBits, OfABatchInvariantImageDoNotDependOnTheOtherImages) {
  const int images = on_gpu() ? 150 : 5;
  Calls calls;
  for (const Pass pass : {Pass::forward, Pass::data_gradient}) {
    if (thorough() || pass == Pass::forward) calls.push_back({pass, {images, {5, 6}, 128, 64}});
    if (thorough()) calls.push_back({pass, {images, {5, 6}, 128, 64, 3, {.stride = 2, .padding = 1}}});
    if (thorough()) calls.push_back({pass, {images, {5, 6}, 512, 512, 1, {}}});
  }
  for_each_trial(calls, [&](ConvTrial& trial) {
    fill_to_cancel(trial);
    trial.options.batch_invariant = true;
    const std::vector<double> all = result_of(trial, trial.problem());
    // The last images, so that each pixel comes to lie elsewhere in its tile.
    for (const int count : {1, 2, 9, 40}) {
      if (count > images) break;
      conv::detail::Problem last = trial.problem();
      last.a.data = static_cast<const bfloat16_t*>(last.a.data) + ((images - count) * last.a.count_stride);
      last.a.count = last.d.count = count;
      const auto length = static_cast<size_t>(count * last.d.count_stride);
      const std::vector<double> some = result_of(trial, last);
      EXPECT_TRUE(std::ranges::equal(std::span(some).first(length), std::span(all).last(length))) << count << " images";
    }
  });
}

}  // namespace
}  // namespace kukri::test
