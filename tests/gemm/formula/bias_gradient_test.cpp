// Options::bias_gradient: the sums of B's columns, from the product's own kernel or beside it.
#include <gmock/gmock.h>

#include <kukri/gemm/launch.hpp>

#include "calls.hpp"

namespace kukri::test {
namespace {

using gemm::Config;

class BiasGradient : public FormulaTest {};
RUN_ON(BiasGradient, kGpu, kEmulator);

/// As for the weights of a layer: both operands have a row in memory for each token.
Call weight_gradient(std::optional<Config> config, Size size) {
  return {.config = config,
          .size = size,
          .a = {DataType::bf16, kColumns},
          .b = {DataType::bf16, kRows},
          .alpha = {2},
          .bias_gradient = Place{}};
}

TEST_P(BiasGradient, ComesFromHoppersStages) {
  constexpr auto kPingpong = gemm::Schedule::pingpong;
  const std::vector<Config> configs{
      {.tile = {64, 32, 128}},
      {.tile = {192, 192, 64}, .cluster = {1, 2}, .slices = gemm::kStreamK},
      {.tile = {128, 104, 64}, .cluster = {2, 1}, .schedule = kPingpong, .widest = 128},
      {.tile = {128, 208, 64}, .cluster = {2, 1}, .swap = true, .slices = 2, .widest = 256},
  };
  for_each_in_parallel(configs, [&](const Config& config) {
    for (const Size size : {Size{333, 419, 523, 1}, {5, 3, 1, 1}, {700, 21, 130, 1}}) {
      Call call = weight_gradient(config, size);
      if (config.schedule == kPingpong) call.beta = {1};  // C takes stages of its own.
      Trial trial(device(), call);
      trial.options.max_sms = size.m == 700 ? 2 : 0;
      EXPECT_TRUE(gemm::detail::spec_of(trial.problem(), config).sums_b) << call;
      EXPECT_OK(trial.verify()) << call;
    }
  });
}

TEST_P(BiasGradient, ComesFromBItselfBesideOtherKernels) {
  std::vector<Call> calls;
  for (const Size size : {Size{9, 75, 9000, 1}, {9, 1, 70000, 1}, {9, 75, 0, 1}}) {
    for (const Order order : {kRows, kColumns}) {
      Call& call =
          calls.emplace_back(weight_gradient(Config{.tile = {64, 64, 64}, .backend = gemm::Backend::ampere}, size));
      call.a.type = DataType::f16;
      call.b = {DataType::f16, order, 3, 1};
      call.bias_gradient = {order == kRows ? DataType::bf16 : DataType::f16, order};
    }
  }
  calls.push_back(weight_gradient(Config{.tile = {64, 64, 64}, .cluster = {1, 1, 2}}, {70, 75, 523, 1}));
  for_each_in_parallel(calls, [&](const Call& call) { EXPECT_OK(Trial(device(), call).verify()) << call; });
}

TEST_P(BiasGradient, IsRefusedInBatchesAndForIntegers) {
  EXPECT_THAT(Trial(device(), weight_gradient({}, {9, 8, 8, 2})).run().message(),
              ::testing::HasSubstr("bias_gradient"));
  Call integers = weight_gradient({}, {9, 8, 16, 1});
  integers.a.type = integers.b.type = DataType::s8;
  EXPECT_THAT(Trial(device(), integers).run().message(), ::testing::HasSubstr("f16, bf16 or f32"));
}

TEST_P(BiasGradient, NeedsMemoryOfItsOwn) {
  Trial trial(device(), weight_gradient({}, {9, 8, 8, 1}));
  const Options plain = trial.options;
  const AnyView& sums = plain.bias_gradient;
  std::vector<Options> mistakes(4, plain);
  mistakes[0].bias = sums;
  mistakes[1].amax = static_cast<float*>(sums.data) + 3;
  mistakes[2].workspace = {sums.data, 32};
  mistakes[3].workspace = {trial.problem().d.data, 256};
  for (const Options& options : mistakes) {
    trial.options = options;
    EXPECT_THAT(trial.run().message(), ::testing::HasSubstr("overlaps"));
  }
}

}  // namespace
}  // namespace kukri::test
