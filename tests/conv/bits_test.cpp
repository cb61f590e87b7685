// With Options::batch_invariant, an image's bits depend on no other image.
#include <span>

#include "fixture.hpp"

namespace kukri::test {
namespace {

using ConvBits = ConvTest;
RUN_ON(ConvBits, kGpu, kEmulator);

/// Poison among them is unequal to everything.
std::vector<double> result_of(ConvTrial& trial, const conv::detail::Problem& problem) {
  trial.d.reset();
  EXPECT_OK(trial.run(problem));
  EXPECT_OK(trial.d.check_guards());
  return testing::detail::elements_of(trial.d);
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
