// The template front. The runtime's tests cover the kernel's many configurations.
#include <gmock/gmock.h>

#include "gemm/run_case.hpp"

namespace kukri::test {
namespace {

using TemplateFront = DeviceTest<default_device>;
using gemm::Config;

constexpr Size kSizes[] = {{1, 1, 1}, {5, 13, 7}, {64, 64, 0}, {300, 270, 130}, {70, 40, 200, 3}};

struct BiasRelu {
  const float* bias;
  __device__ float operator()(float sum, int /*row*/, int col) const { return fmaxf(sum + bias[col], 0.F); }
};

constexpr gemm::detail::Spec kWide{.config = {.tile = {128, 256, 64}, .cluster = {2, 1}},
                                   .b = {DataType::bf16, kColumn}};

TEST_F(TemplateFront, AppliesAFunctorOfRowAndColumn) {
  for (const Size size : kSizes) {
    GemmCase test(device, kWide, size);
    testing::Matrix bias(device, {.rows = 1, .cols = size.n});
    testing::fill_integers(bias, -9, 9, 3);
    const auto finish = [&](double sum, int64_t, int64_t col, int64_t) {
      return std::max(sum + bias.get(0, col), 0.0);
    };
    EXPECT_OK(
        test.verify([&] { return run<kWide>(test, BiasRelu{bias.typed<float, kRow>().data}); }, {.finish = finish}))
        << size;
  }
}

TEST_F(TemplateFront, RefusesAlphaAndBetaBesideAFunctor) {
  const GemmCase test(device, kWide, {8, 8, 8});
  EXPECT_TRUE(refused(run<kWide>(test, BiasRelu{}, Options{.alpha = 2}), StatusCode::invalid_argument, "alpha is 2"));
}

/// Counts its calls in a matrix of D's extents, and returns a double that tells where it was called.
struct Witness {
  View<float, kRow> calls;
  __device__ double operator()(auto sum, epilogue::At at) const {
    calls(at.row, at.col, at.batch) += 1;
    return sum + (at.row * 512.0) + at.col - at.batch;
  }
};

constexpr gemm::detail::Spec kSwapped{
    .config = {.tile = {64, 40, 32}, .schedule = gemm::Schedule::pingpong, .swap = true},
    .a = {DataType::f16, kColumn},
    .b = {DataType::f16, kRow},
    .d = {DataType::f32, kRow}};

template <gemm::detail::Spec spec>
void expect_one_call_for_each_output(Device& device, int gap = 0, int gap_of_d = 0) {
  for (const Size size : kSizes) {
    GemmCase test(device, padded(spec.a, size.m, size.k, size.batches, gap),
                  padded(spec.b, size.k, size.n, size.batches, gap),
                  padded(spec.d, size.m, size.n, size.batches, gap + gap_of_d));
    testing::Matrix calls(device, padded({DataType::f32, kRow}, size.m, size.n, size.batches));
    calls.fill([](int64_t, int64_t, int64_t) { return 0; });
    const auto finish = [](double sum, int64_t row, int64_t col, int64_t batch) {
      return sum + static_cast<double>((row * 512) + col - batch);
    };
    EXPECT_OK(test.verify([&] { return run<spec>(test, Witness{calls.typed<float, kRow>()}); }, {.finish = finish}))
        << size;
    EXPECT_OK(
        testing::check_exact(calls, testing::Reference(static_cast<size_t>(size.m) * size.n * size.batches, {1, 0})));
  }
}

constexpr gemm::detail::Spec with(gemm::detail::Spec spec, Config config, DataType inputs = DataType::f16) {
  spec.config = config;
  spec.a.type = spec.b.type = inputs;
  return spec;
}

TEST_F(TemplateFront, CallsTheFunctorOnceForEachOutputInTheCallersCoordinates) {
  expect_one_call_for_each_output<kSwapped>(device);
}

/// With two strips and registers to spare, the tiles at the edges take the rolled path.
TEST_F(TemplateFront, CallsTheFunctorOnceInTilesAtTheEdges) {
  for (const int gap : {0, 1}) {
    expect_one_call_for_each_output<with(kSwapped, {.tile = {256, 64, 32}})>(device, 0, gap);
  }
}

TEST_F(TemplateFront, CallsTheFunctorOnlyOnCompleteSums) {
  expect_one_call_for_each_output<with(kSwapped, {.tile = {64, 16, 32}, .cluster = {1, 1, 2}, .swap = true})>(device);
  expect_one_call_for_each_output<with(kSwapped, {.tile = {64, 16, 32}, .swap = true, .slices = 3})>(device);
}

TEST_F(TemplateFront, TakesUnalignedOperandsIfTheConfigSaysSo) {
  for (const int gap : {0, 1, 2}) {
    expect_one_call_for_each_output<with(kSwapped, {.tile = {64, 32, 32}, .unaligned = true})>(device, gap);
  }
}

TEST_F(TemplateFront, TheOtherBackEndsTakeFunctorsAndAnyAlignment) {
  using enum gemm::Backend;
  for (const int gap : {0, 1}) {
    expect_one_call_for_each_output<with(kSwapped, {.tile = {64, 64, 32}, .backend = ampere})>(device, gap);
    expect_one_call_for_each_output<with(kSwapped, {.tile = {64, 64, 32}, .swap = true, .backend = volta})>(device,
                                                                                                            gap);
    expect_one_call_for_each_output<with(kSwapped, {.tile = {64, 64, 8}, .backend = cuda_cores}, DataType::f32)>(device,
                                                                                                                 gap);
    expect_one_call_for_each_output<with(kSwapped, {.tile = {64, 64, 32}, .backend = half2})>(device, gap);
  }
}

constexpr gemm::detail::Spec kPlain{.config = {.tile = {64, 64, 64}}, .d = {DataType::f16, kColumn}};

TEST_F(TemplateFront, ScalesAndAddsC) {
  for (const Size size : kSizes) {
    GemmCase test(device, kPlain, size);
    EXPECT_OK(test.verify([&] { return run<kPlain>(test, Options{.alpha = -0.5}); }, {.alpha = -0.5})) << size;
    testing::fill_integers(test.d, -9, 9, 3);
    EXPECT_OK(test.verify([&] { return run<kPlain>(test, Options{.alpha = 2, .beta = 3, .c = test.d.view()}); },
                          {.alpha = 2, .beta = 3, .c = &test.d}))
        << size;
  }
}

TEST_F(TemplateFront, RefusesWhatItsKernelCannotReach) {
  const GemmCase odd(device, padded(kPlain.a, 8, 8, 1, 1), padded(kPlain.b, 8, 8), padded(kPlain.d, 8, 8));
  EXPECT_TRUE(refused(run<kPlain>(odd), StatusCode::unsupported, "strides of 9, 1"));
  const GemmCase test(device, kPlain, {8, 8, 8});
  EXPECT_TRUE(refused(run<kPlain>(test, Options{.beta = 1, .c = test.a.view()}), StatusCode::unsupported,
                      "C is {per_element, bf16}"));
}

TEST_F(TemplateFront, SaysExactlyHowMuchWorkspaceItUses) {
  constexpr auto kSliced = with(kSwapped, {.tile = {64, 16, 32}, .swap = true, .slices = 3});
  GemmCase test(device, kSliced, {16, 64, 200});
  size_t bytes = 0;
  ASSERT_OK(gemm::run_workspace<kSliced.config>(test.a.view(), test.b.view(), test.d.view(), {}, bytes));
  ASSERT_GT(bytes, 0U);
  const testing::Buffer workspace(device, bytes);
  const testing::Matrix calls(device, {.rows = 16, .cols = 64});
  const auto run_in = [&](size_t given) {
    return run<kSliced>(test, Witness{calls.typed<float, kRow>()}, Options{.workspace = {workspace.data(), given}});
  };
  EXPECT_TRUE(refused(run_in(bytes - 1), StatusCode::invalid_argument, "options.workspace"));
  const auto finish = [](double sum, int64_t row, int64_t col, int64_t) {
    return sum + static_cast<double>((row * 512) + col);
  };
  EXPECT_OK(test.verify([&] { return run_in(bytes); }, {.finish = finish}));
}

TEST(Functor, MustNotNarrowTheSum) {
  const auto takes_half = [](half_t, int, int) { return 0.F; };
  const auto takes_int = [](int, epilogue::At) { return 0.F; };
  const auto takes_double = [](const double&, int, int) { return 0.F; };
  EXPECT_TRUE((epilogue::detail::Narrows<decltype(takes_half), float>));
  EXPECT_TRUE((epilogue::detail::Narrows<decltype(takes_int), float>));
  EXPECT_FALSE((epilogue::detail::Narrows<decltype(takes_double), float>));
  EXPECT_FALSE((epilogue::detail::Narrows<BiasRelu, float>));
  EXPECT_TRUE((epilogue::detail::Narrows<BiasRelu, int>));
  EXPECT_FALSE((epilogue::detail::Narrows<Witness, float>));
}

}  // namespace
}  // namespace kukri::test
