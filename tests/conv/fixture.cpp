#include "fixture.hpp"

#include "support/dice.hpp"
#include "support/parallel.hpp"

namespace kukri::test {

void fill_to_cancel(ConvTrial& trial) {
  const Pass pass = trial.call.pass;
  const auto mirror = [](testing::GuardedTensor& tensor, bool along_images, double sign, uint64_t seed) {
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

void expect_contained(ConvTrial& trial, testing::GuardedTensor& input,
                      const std::function<bool(int64_t, int64_t, int64_t)>& bad) {
  // A kernel multiplies the filters by the padding too, which would turn an infinity into a NaN.
  const bool infinities = &input == &trial.a;
  input.fill([&](int64_t image, int64_t pixel, int64_t channel) {
    if (!bad(image, pixel, channel)) return input.get(image, pixel, channel);
    return infinities && channel % 2 == 1 ? double{INFINITY} : double{NAN};
  });
  const testing::Outputs outputs = trial.expected();
  const auto finite = [](const testing::Expected& expected) { return std::isfinite(expected.value); };
  EXPECT_TRUE(std::ranges::any_of(outputs.d, finite)) << "the data could show no leak";
  ASSERT_OK(trial.run());
  EXPECT_OK(trial.check(outputs));
}

ConvTest::Calls ConvTest::in_every_pass(const Calls& calls) {
  Calls all;
  for (const Pass pass : kPasses) {
    for (const ConvCall& call : calls) all.emplace_back(call).pass = pass;
  }
  return all;
}

ConvTest::Calls ConvTest::on_every_route(const Calls& calls) {
  Calls all;
  for (const ConvCall& call : calls) {
    for (const runtime::ConvConfig& plan : {kByTma, kByThreads}) all.emplace_back(call).plan = plan;
    if (call.outline().sums()) all.emplace_back(call).plan = kDirect;
    if (exhaustive()) all.emplace_back(call).plan.reset();
  }
  return all;
}

ConvTest::Calls ConvTest::thinned(Calls calls, int share) const {
  Dice dice(0);
  if (!thorough()) std::erase_if(calls, [&](const ConvCall&) { return dice.below(share) != 0; });
  return calls;
}

void ConvTest::for_each_trial(const Calls& calls, const std::function<void(ConvTrial&)>& test) const {
  for_each_in_parallel(calls, [&](const ConvCall& call) {
    SCOPED_TRACE(call);
    ConvTrial trial(device(), call);
    test(trial);
  });
}

void ConvTest::verify(const Calls& calls) const {
  for_each_trial(calls, [](ConvTrial& trial) { EXPECT_OK(trial.verify()); });
}

}  // namespace kukri::test
