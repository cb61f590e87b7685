// The template front. The runtime's tests cover the kernels' many shapes and configurations.
#include <gmock/gmock.h>

#include <kukri/conv.hpp>
#include <kukri/testing.hpp>

#include "support/device.hpp"

namespace kukri::test {
namespace {

using ConvTemplateFront = DeviceTest<default_device>;
using testing::GuardedTensor;

constexpr gemm::Config kHopper{.tile = {128, 64, 64}};
constexpr gemm::Config kAmpere{.tile = {64, 64, 32}, .backend = gemm::Backend::ampere};

/// Two groups, and 11 x 9 pixels that become 6 x 9.
struct Layer {
  static constexpr Convolution kConvolution{.stride = {2, 1}, .padding = 1, .groups = 2};

  Layer(Device& device, Pass pass, int channels, int filters)
      : x(device, DataType::f16, channels_last<half_t>(nullptr, 3, {11, 9}, 2 * channels)),
        w(device, DataType::f16, channels_last<half_t>(nullptr, 2 * filters, {3, 3}, channels)),
        y(device, DataType::f16, channels_last<half_t>(nullptr, 3, {6, 9}, 2 * filters)),
        a(pass == Pass::data_gradient ? y : x),
        b(pass == Pass::weight_gradient ? y : w),
        d(pass == Pass::forward ? y : (pass == Pass::data_gradient ? x : w)) {
    testing::fill_integers(a, -2, 2, 1);
    testing::fill_integers(b, -2, 2, 2);
  }

  template <gemm::Config config, Pass pass, class... Rest>
  Status run(const Convolution& convolution, const Rest&... rest) const {
    return conv::run<config, pass>(a.typed<const half_t>(), b.typed<const half_t>(), d.typed<half_t>(), convolution,
                                   rest...);
  }

  GuardedTensor x;
  GuardedTensor w;
  GuardedTensor y;
  GuardedTensor& a;
  GuardedTensor& b;
  GuardedTensor& d;
};

/// Counts its calls in a matrix of d's extents, and returns a number that tells where it was called.
struct Witness {
  View<float, Order::row_major> calls;
  __device__ float operator()(float sum, epilogue::At at) const {
    calls(at.row, at.col) += 1;
    return sum + static_cast<float>((at.row % 17) - (3 * at.col) + at.batch);
  }
};

template <gemm::Config config, Pass pass>
void expect_one_call_for_each_output(Device& device) {
  for (const auto& [channels, filters] : {std::pair{24, 72}, {5, 3}}) {
    Layer layer(device, pass, channels, filters);
    const conv::detail::Problem problem{pass, layer.a.view(), layer.b.view(), layer.d.view(), Layer::kConvolution, {}};
    testing::Matrix calls(device, {.rows = problem.rows(), .cols = problem.cols()});
    testing::fill_with(calls, 0);
    const auto finish = [](double sum, int64_t row, int64_t col, int64_t /*batch*/) {
      return sum + static_cast<double>((row % 17) - (3 * col));
    };
    const testing::Outputs expected =
        testing::reference_convolution(pass, layer.a, layer.b, layer.d, Layer::kConvolution, {.finish = finish});
    ASSERT_OK(layer.run<config, pass>(Layer::kConvolution, Witness{calls.typed<float, Order::row_major>()}));
    EXPECT_OK(testing::check_exact(layer.d, expected.d)) << name_of(pass) << " with " << channels << " channels";
    EXPECT_OK(testing::check_exact(calls, testing::Reference(expected.d.size(), {1})));
  }
}

TEST_F(ConvTemplateFront, CallsAFunctorOnceForEachOutput) {
  expect_one_call_for_each_output<kHopper, Pass::forward>(device);
  expect_one_call_for_each_output<kHopper, Pass::data_gradient>(device);
  expect_one_call_for_each_output<kAmpere, Pass::weight_gradient>(device);
}

TEST_F(ConvTemplateFront, NeedsNoFunctor) {
  constexpr Pass kPass = Pass::weight_gradient;
  Layer layer(device, kPass, 24, 40);
  ASSERT_OK(layer.run<kHopper, kPass>(Layer::kConvolution));
  EXPECT_OK(testing::check_exact(
      layer.d, testing::reference_convolution(kPass, layer.a, layer.b, layer.d, Layer::kConvolution).d));
}

TEST_F(ConvTemplateFront, RefusesWhatItsKernelCannotDo) {
  Layer layer(device, Pass::forward, 8, 8);
  const auto run = [&](const Convolution& convolution, const Options& options) {
    return layer.run<kHopper, Pass::forward>(convolution, Witness{}, options);
  };
  EXPECT_TRUE(refused(run({.groups = 2}, {}), StatusCode::invalid_argument, "y has 6 pixels along axis 0: it needs 9"));
  EXPECT_TRUE(refused(run(Layer::kConvolution, {.alpha = 2}), StatusCode::invalid_argument, "alpha is 2"));
  EXPECT_TRUE(refused(run({.stride = {9, 1}, .padding = {20, 1}, .groups = 2}, {}), StatusCode::unsupported, "stride"));
  EXPECT_OK(layer.d.check_unchanged());
}

}  // namespace
}  // namespace kukri::test
