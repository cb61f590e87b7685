// Planning and preparing, on a device that compiles and runs nothing.
#include <kukri/runtime.hpp>

#include "conv_trial.hpp"
#include "support/fake_platform.hpp"

namespace kukri::test {
namespace {

class ConvPlanning : public FakePlatformTest {
 protected:
  /// A square bf16 layer that keeps its size but for the stride, at addresses that hold nothing.
  static conv::detail::Problem layer(Pass pass, int images, int side, int channels, int filters, int taps,
                                     int stride = 1, int groups = 1) {
    const Convolution convolution{.stride = stride, .padding = taps / 2, .groups = groups};
    const int64_t out = convolution.output_size(0, side, taps);
    const AnyTensor x = channels_last(nowhere(1), images, {side, side}, channels);
    const AnyTensor w = channels_last(nowhere(2), filters, {taps, taps}, channels / groups);
    const AnyTensor y = channels_last(nowhere(3), images, {out, out}, filters);
    if (pass == Pass::forward) return {pass, x, w, y, convolution, {}};
    return pass == Pass::data_gradient ? conv::detail::Problem{pass, y, w, x, convolution, {}}
                                       : conv::detail::Problem{pass, x, y, w, convolution, {}};
  }

  static std::vector<conv::detail::Problem> layers() {
    std::vector<conv::detail::Problem> all;
    for (const Pass pass : kPasses) {
      all.insert(all.end(), {layer(pass, 64, 224, 3, 64, 7, 2), layer(pass, 64, 56, 64, 64, 3),
                             layer(pass, 64, 56, 64, 256, 1), layer(pass, 64, 28, 256, 256, 3, 2),
                             layer(pass, 1, 7, 512, 512, 3), layer(pass, 8, 56, 256, 256, 3, 1, 32),
                             layer(pass, 8, 56, 96, 96, 7, 1, 96), layer(pass, 8, 224, 3, 768, 16, 16)});
    }
    return all;
  }

  static Status run(const conv::detail::Problem& p) {
    return convolve(p.pass, p.a, p.b, p.d, p.convolution, p.options);
  }
};

TEST_F(ConvPlanning, APreparedCallCompilesNothing) {
  for (conv::detail::Problem problem : layers()) {
    auto [pass, a, b, d, convolution, options] = problem;
    a.data = b.data = d.data = nullptr;
    fake.compiles = fake.launches = 0;
    size_t asked = 1;
    ASSERT_OK(convolve_workspace(pass, a, b, d, convolution, options, asked));
    EXPECT_EQ(fake.compiles, 0);

    size_t prepared = 1;
    forbid_compiling(false);
    ASSERT_OK(prepare_convolve(pass, a, b, d, convolution, options, prepared));
    EXPECT_EQ(prepared, asked);
    EXPECT_EQ(fake.launches, 0);

    forbid_compiling(true);
    problem.options.workspace = {nowhere(4), prepared};
    EXPECT_OK(run(problem));
    EXPECT_GT(fake.launches, 0);
  }
}

TEST_F(ConvPlanning, ACallThatMayNotCompileLaunchesNothing) {
  forbid_compiling(true);
  for (const conv::detail::Problem& problem : layers()) {
    EXPECT_TRUE(refused(run(problem), StatusCode::compile_failed, "forbid_compiling"));
  }
  EXPECT_EQ(fake.compiles + fake.launches, 0);
}

TEST_F(ConvPlanning, AForwardPassUnfoldsNothingInMemory) {
  const auto& [pass, a, b, d, convolution, options] = layer(Pass::forward, 256, 56, 64, 64, 3);
  size_t bytes = 0;
  ASSERT_OK(convolve_workspace(pass, a, b, d, convolution, options, bytes));
  EXPECT_LT(bytes, a.count * a.count_stride * sizeof(bfloat16_t) / 4);
}

TEST_F(ConvPlanning, EveryGpuHasAPlanForEveryType) {
  for (const auto& [capability, shared_bytes] :
       {std::pair{70, 98304}, {75, 65536}, {80, 166912}, {86, 101376}, {90, 232448}, {120, 101376}}) {
    fake.info = {.capability = capability, .shared_bytes = shared_bytes};
    restart();
    for (conv::detail::Problem problem : layers()) {
      for (const DataType type : {DataType::f16, DataType::bf16, DataType::f32}) {
        if (type == DataType::bf16 && capability < 80) continue;
        problem.a.type = problem.b.type = problem.d.type = type;
        EXPECT_OK(run(problem)) << name_of(problem.pass) << " in " << name_of(type) << " on sm_" << capability;
      }
    }
  }
}

}  // namespace
}  // namespace kukri::test
