// The halo kernels against the reference, on tiles that the planner would and would not choose.
#include "fixture.hpp"
#include "support/dice.hpp"

namespace kukri::test {
namespace {

class ConvHalo : public ConvTest {
 protected:
  /// Each call on a random one of its candidates. Few rows and warps keep the kernels few.
  [[nodiscard]] Calls on_halos(const Calls& calls, uint64_t stream) const {
    Dice dice(stream);
    Calls chosen;
    for (ConvCall call : in_every_pass(calls)) {
      std::vector<runtime::ConvConfig> plans = runtime::Convolve::candidates(call.outline(), info);
      std::erase_if(plans, [](const auto& plan) { return plan.algorithm != runtime::ConvAlgorithm::halo; });
      EXPECT_FALSE(plans.empty()) << call;
      if (plans.empty()) continue;
      call.plan = plans[dice.below(static_cast<int>(plans.size()))];
      call.seed = chosen.size();
      chosen.push_back(call);
    }
    return chosen;
  }
};
RUN_ON(ConvHalo, kGpu, kEmulator);

ConvShape random_halo_shape(Dice& dice) {
  const auto [channels, filters, groups] = dice.one_of<std::array<int, 3>>({{1, 1, 8},
                                                                            {1, 1, 72},
                                                                            {2, 2, 12},
                                                                            {4, 4, 10},
                                                                            {8, 8, 3},
                                                                            {16, 8, 4},
                                                                            {8, 24, 2},
                                                                            {16, 16, 5},
                                                                            {24, 40, 1},
                                                                            {48, 72, 1},
                                                                            {32, 32, 2},
                                                                            {56, 8, 1},
                                                                            {8, 120, 1}});
  const bool has_lines = dice.below(5) > 0;
  int64_t size[2], taps[2], stride[2], before[2], after[2], dilation[2];
  for (int i = 0; i < 2; ++i) {
    taps[i] = dice.one_of({1, 2, 3, 3, 3, channels == 1 ? 5 : 3, channels == 1 ? 7 : 1, channels == 1 ? 9 : 3});
    stride[i] = dice.one_of({1, 1, 1, 2, 2, 3});
    dilation[i] = dice.one_of({1, 1, 1, 1, 2});
    before[i] = dice.below(static_cast<int>(taps[i]) + 1);
    after[i] = dice.below(3);
    size[i] = std::max<int64_t>(((taps[i] - 1) * dilation[i]) + 1 - before[i] - after[i], 1) +
              dice.below(has_lines ? 24 : 90);
  }
  const auto all = [&](const int64_t* values) { return PerAxis::of(values, has_lines ? 2 : 1); };
  return {1 + dice.below(5), all(size), channels,
          filters,           all(taps), {all(stride), all(before), all(after), all(dilation), groups}};
}

TEST_P(ConvHalo, TakesRandomShapes) {
  Dice dice(11);
  Calls calls(thorough() ? 40 : 6);
  for (ConvCall& call : calls) {
    using enum Storage;
    call.shape = random_halo_shape(dice);
    for (Storage* const storage : {&call.a, &call.b, &call.d})
      *storage = dice.one_of({packed, packed, packed, first, spaced, sliced, shifted});
    if (dice.below(4) == 0) call.input = call.output = DataType::f16;
    if (dice.below(6) == 0) call.output = DataType::f32;
    call.terms.bias_gradient = dice.below(2) == 0;
  }
  verify(on_halos(calls, 12));
}

TEST_P(ConvHalo, MultipliesWideTeamsByWgmma) {
  // The team has a chunk more than the result, and the tile's six places leave two warps idle.
  const runtime::ConvConfig plan{
      runtime::ConvAlgorithm::halo, {}, {.rows = 2, .chunks = 6, .width = 11, .bands = 3, .images = 2}};
  verify({{Pass::forward, {3, {13, 21}, 32, 88}, plan},
          {Pass::data_gradient, {3, {13, 21}, 40, 16, 3, {.stride = 2, .padding = 1, .groups = 2}}, plan}});
}

TEST_P(ConvHalo, AppliesTheFormula) {
  const ConvTerms terms{
      .alpha = 0.5, .beta = 2, .in_place = true, .bias = Covers::column, .activation = Activation::relu, .amax = true};
  verify(
      on_halos({{.shape = {3, {9, 21}, 4, 4, 3, {.stride = {2, 1}, .padding = 1, .groups = 6}}, .terms = terms}}, 13));
}

/// Narrow groups share an mma, and a tile reaches past the result. Neither may spread a NaN.
TEST_P(ConvHalo, KeepsNanToItsGroupAndItsTaps) {
  Calls calls;
  for (const int width : {1, 4, 8}) {
    if (width == 1 || thorough())
      calls.push_back({.shape = {3, {11, 13}, width, width, 3, {.padding = 1, .groups = 24 / width}}});
  }
  for_each_trial(on_halos(calls, 14), [](ConvTrial& trial) {
    const int64_t last = trial.a.geometry().pixels() - 1;
    expect_contained(trial, trial.a, [&](int64_t image, int64_t pixel, int64_t channel) {
      return (image == 2 && pixel == last && channel % 9 == 2) || (image == 0 && pixel == 30 && channel == 5);
    });
  });
}

}  // namespace
}  // namespace kukri::test
