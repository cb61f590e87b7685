// The f32 activations beside their definitions in f64.
#include <cfloat>
#include <cmath>

#include <kukri/epilogue/activations.hpp>
#include <kukri/host/launch.hpp>
#include <kukri/testing/formula.hpp>

#include "support/device.hpp"

namespace kukri::test {
namespace {

using Activations = DeviceTest<default_device, arch::Target::sm_80>;

constexpr Activation kSloped[] = {Activation::relu, Activation::silu, Activation::gelu, Activation::gelu_tanh};

struct Results {
  float sigmoid;
  float silu;
  float gelu;
  float gelu_tanh;
  float relu;
  float clamp;
  float gradients[4];  ///< Of kSloped, for a dy of 2.
};

struct Evaluate {
  static constexpr arch::Launch kLaunch{.target = arch::Target::sm_80, .threads = 128};
  static KUKRI_DEVICE void run(const float* inputs, Results* results, int count) {
    using namespace epilogue;
    for (int i = arch::thread_index(); i < count; i += kLaunch.threads) {
      const float x = inputs[i];
      results[i] = {sigmoid(x),
                    silu(x),
                    gelu(x),
                    gelu_tanh(x),
                    relu(x),
                    clamp(x, -1.F, 6.F),
                    {relu_backward(2.F, x), silu_backward(2.F, x), gelu_backward(2.F, x), gelu_tanh_backward(2.F, x)}};
    }
  }
};

std::vector<Results> evaluate(Device& device, const std::vector<float>& values) {
  const DeviceVector<float> inputs(device, values);
  const DeviceVector<Results> results(device, values.size(), {});
  EXPECT_OK(launch<Evaluate>(1, nullptr, inputs.data(), results.data(), static_cast<int>(values.size())));
  return results.download();
}

TEST_F(Activations, AreAsExactAsTheyClaim) {
  // Every binade in which half of x is a normal number, and densely where the functions bend.
  std::vector<float> inputs;
  const auto bits = [](float x) { return kukri::bit_cast<uint32_t>(x); };
  for (uint32_t word = bits(2 * FLT_MIN); word <= bits(FLT_MAX);) {
    const auto x = kukri::bit_cast<float>(word);
    inputs.insert(inputs.end(), {x, -x});
    word += x > 0x1p-6F && x < 32 ? 997 : 200003;
  }
  const std::vector<Results> results = evaluate(device, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    using testing::detail::activate;
    const double x = inputs[i];
    ASSERT_NEAR(results[i].sigmoid, 1 / (1 + std::exp(-x)), 3e-7) << x;
    ASSERT_NEAR(results[i].silu, activate(Activation::silu, x), 3e-7 * std::abs(x)) << x;
    ASSERT_NEAR(results[i].gelu, activate(Activation::gelu, x), 3e-7 * std::abs(x)) << x;
    ASSERT_NEAR(results[i].gelu_tanh, activate(Activation::gelu_tanh, x), 3e-7 * std::abs(x)) << x;
    for (size_t f = 0; f < std::size(kSloped); ++f) {
      const double step = 1e-6 * std::abs(x);
      const double slope = (activate(kSloped[f], x + step) - activate(kSloped[f], x - step)) / (2 * step);
      ASSERT_NEAR(results[i].gradients[f] / 2, slope, 4e-6) << name_of(kSloped[f]) << " at " << x;
    }
  }
}

TEST_F(Activations, KeepNanAndPositiveInfinity) {
  const std::vector<Results> results = evaluate(device, {NAN, INFINITY, -INFINITY});
  for (const auto smooth : {&Results::silu, &Results::gelu, &Results::gelu_tanh}) {
    EXPECT_TRUE(std::isnan(results[0].*smooth));
    EXPECT_EQ(results[1].*smooth, INFINITY);
    EXPECT_TRUE(std::isnan(results[2].*smooth));
  }
  for (const auto other : {&Results::sigmoid, &Results::relu, &Results::clamp}) {
    EXPECT_TRUE(std::isnan(results[0].*other));
  }
}

}  // namespace
}  // namespace kukri::test
