// The template front with declared operands, Terms, and the types beyond 16-bit floats. Each test has one kernel.
#include "gemm/run_case.hpp"

namespace kukri::test {
namespace {

using TemplateTerms = DeviceTest<default_device>;
using enum DataType;
using epilogue::Role;
using testing::Matrix;

constexpr Size kTermSizes[] = {{1, 1, 1}, {150, 139, 270, 2}};

Matrix integers(Device& device, const testing::MatrixLayout& layout, int low, int high, int seed) {
  Matrix matrix(device, layout);
  testing::fill_integers(matrix, low, high, seed);
  return matrix;
}

struct EveryRole {
  epilogue::Operands<epilogue::PerTensor<float>, epilogue::PerRow<half_t>, epilogue::PerColumn<int8_t>,
                     epilogue::PerElement<bfloat16_t, kColumn>, epilogue::SecondOutput<half_t>, epilogue::Maximum>
      operands;

  __device__ float operator()(float sum, auto at) const {
    const auto [gain, of_row, of_column, residual, plain_sum, maximum] = at.operands;
    const float result = (gain * of_row * sum) + static_cast<float>(of_column) + residual;
    plain_sum.put(sum);
    maximum.put(result);
    return result;
  }
};

constexpr gemm::detail::Spec kEveryRole{.config = {.tile = {128, 64, 64}}, .d = {f32}};

TEST_F(TemplateTerms, AFunctorDeclaresOperandsOfEveryRole) {
  for (const Size size : kTermSizes) {
    SCOPED_TRACE(size);
    GemmCase test(device, kEveryRole, size);
    const Matrix gain = integers(device, {f32, 1, 1}, 2, 3, 3);
    const Matrix rows = integers(device, {f16, size.m, 1, kColumn, 0, size.batches}, 1, 5, 4);
    const Matrix columns = integers(device, {s8, 1, size.n}, -99, 99, 5);
    const Matrix residual = integers(device, padded({bf16, kColumn}, size.m, size.n, size.batches, 1), -9, 9, 6);
    Matrix second(device, padded({f16}, size.m, size.n, size.batches));
    Matrix maximum = integers(device, {f32, 1, 1}, 0, 0, 7);
    const auto run_with = [&](View<half_t, kColumn> of_rows) {
      const EveryRole functor{{gain.typed<float, kRow>(), of_rows, columns.typed<int8_t, kRow>(),
                               residual.typed<bfloat16_t, kColumn>(), second.typed<half_t, kRow>(),
                               maximum.typed<float, kRow>()}};
      return run<kEveryRole>(test, functor);
    };
    const auto finish = [&](double sum, int64_t row, int64_t col, int64_t batch) {
      return (gain.get(0, 0) * rows.get(row, 0, batch) * sum) + columns.get(0, col) + residual.get(row, col, batch);
    };
    const testing::Outputs expected = testing::reference_outputs(test.a, test.b, test.d, {.finish = finish});
    ASSERT_OK(run_with(rows.typed<half_t, kColumn>()));
    EXPECT_OK(testing::check_exact(test.d, expected.d));
    EXPECT_OK(testing::check_exact(second, expected.pre_activation));
    EXPECT_OK(testing::check_exact(maximum, {expected.amax}));
    EXPECT_TRUE(refused(run_with(per_row(rows.typed<half_t, kColumn>().data, size.m + 1)), StatusCode::invalid_argument,
                        "as an operand per_row"));
  }
}

/// No two of its arguments can be exchanged unnoticed.
struct Gate {
  epilogue::Operands<epilogue::PerColumn<float>> operands;

  __device__ float operator()(float left, float right, auto at_left, auto at_right) const {
    const auto [left_bias] = at_left.operands;
    const auto [right_bias] = at_right.operands;
    return (epilogue::relu(left + left_bias) * (right + right_bias)) +
           static_cast<float>(at_left.row + (3 * at_left.col) - at_right.col);
  }
};

constexpr gemm::detail::Spec kGated{.config = {.tile = {64, 40, 64}}, .b = {bf16, kColumn}, .d = {f32}};

TEST_F(TemplateTerms, AGatedFunctorGetsBothHalves) {
  for (const auto [m, n, k, batches] : kTermSizes) {
    GemmCase test(device, padded(kGated.a, m, k, batches), padded(kGated.b, k, 2 * n, batches),
                  padded(kGated.d, m, n, batches));
    const Matrix bias = integers(device, {f32, 1, int64_t{2} * n}, -9, 9, 3);
    const testing::Reference x =
        testing::reference_outputs(test.a, test.b, test.d, {.bias = &bias, .activation = Activation::swiglu})
            .pre_activation;
    testing::Reference expected;
    for (int line = 0; line < batches * m; ++line) {
      for (int col = 0; col < n; ++col) {
        const testing::Expected* const left = &x[(line * 2 * n) + col];
        expected.push_back({(std::max(left->value, 0.0) * left[n].value) + (line % m) + (3 * col) - (n + col)});
      }
    }
    ASSERT_OK(run<kGated>(test, Gate{{bias.typed<float, kRow>()}}));
    EXPECT_OK(testing::check_exact(test.d, expected)) << m;
  }
}

/// wgmma cannot read this B where it lies.
constexpr gemm::detail::Spec kFp8{.config = {.tile = {64, 64, 128}}, .a = {e4m3}, .b = {e5m2, kRow}, .d = {f32}};
/// With beta on the device, calls with and without C need no kernel each.
constexpr epilogue::Terms kBlockScaled{.scale_a = {Role::per_strip},
                                       .scale_b = {Role::per_block},
                                       .beta = {Role::per_tensor},
                                       .bias = {Role::per_column, bf16},
                                       .activation = Activation::relu,
                                       .scale_d = {Role::on_host}};

struct BlockScaledCase : GemmCase {
  Matrix scale_a;
  Matrix scale_b;
  Matrix beta;
  Matrix c;
  Matrix bias;

  BlockScaledCase(Device& device, Size size)
      : GemmCase(device, kFp8, size),
        scale_a(integers(device, {f32, size.m, ceil_div(size.k, 128)}, 1, 4, 3)),
        scale_b(integers(device, {f32, ceil_div(size.k, 128), ceil_div(size.n, 128)}, 1, 9, 4)),
        beta(integers(device, {f32, 1, 1}, 2, 3, 5)),
        c(integers(device, d.layout(), -9, 9, 6)),
        bias(integers(device, {bf16, 1, size.n}, -9, 9, 7)) {}

  [[nodiscard]] Options options() const {
    return {.scale_a = {scale_a.view(), 1, 128},
            .scale_b = {scale_b.view(), 128, 128},
            .beta = beta.typed<float, kRow>().data,
            .c = c.view(),
            .bias = bias.view(),
            .activation = Activation::relu,
            .scale_d = 0.25};
  }
};

TEST_F(TemplateTerms, TermsTakeFp8WithScalesInBlocks) {
  for (const Size size : kTermSizes) {
    BlockScaledCase test(device, size);
    EXPECT_OK(test.verify([&] { return run<kFp8, kBlockScaled>(test, test.options()); },
                          {.scale_a = {&test.scale_a, 1, 128},
                           .scale_b = {&test.scale_b, 128, 128},
                           .beta = test.beta.get(0, 0),
                           .c = &test.c,
                           .bias = &test.bias,
                           .activation = Activation::relu,
                           .scale_d = 0.25}))
        << size;
  }
}

TEST_F(TemplateTerms, OptionsThatDisagreeWithTheTermsAreRefused) {
  BlockScaledCase test(device, {8, 8, 8});
  const std::pair<void (*)(Options&), const char*> table[] = {
      {[](Options& options) { options.bias = {}; }, "options.bias is {none"},
      {[](Options& options) { options.bias.type = f16; }, "compiled for {per_column, bf16}"},
      {[](Options& options) { options.scale_b = options.scale_b.values; }, "options.scale_b is {per_tensor"},
      {[](Options& options) { options.beta = 1; }, "options.beta is {none"},
      {[](Options& options) { options.activation = Activation::silu; }, "options.activation is silu"},
      {[](Options& options) { options.clamp.high = 6; }, "options.clamp"},
      {[](Options& options) { options.epilogue = {"x"}; }, "needs kukri::matmul"},
      {[](Options& options) { options.precision = Precision::fast_sums; }, "Config::precision"}};
  for (const auto& [change, message] : table) {
    Options options = test.options();
    change(options);
    EXPECT_TRUE(refused(run<kFp8, kBlockScaled>(test, options), StatusCode::unsupported, message)) << message;
  }
  EXPECT_OK(test.d.check_unchanged());
}

struct Odd {
  __device__ int operator()(int sum, int /*row*/, int /*col*/) const { return (64 * sum) + 1; }
};

constexpr gemm::detail::Spec kIntegers{.config = {.tile = {64, 32, 128}}, .a = {u8}, .b = {s8, kColumn}, .d = {s32}};

TEST_F(TemplateTerms, IntegerSumsReachAFunctorWithBitsThatAFloatLacks) {
  for (const Size size : kTermSizes) {
    GemmCase test(device, kIntegers, size);
    testing::fill_integers(test.a, 0, 255, 1);
    testing::fill_integers(test.b, -128, 64, 2);
    const auto finish = [](double sum, int64_t, int64_t, int64_t) { return (64 * sum) + 1; };
    EXPECT_OK(test.verify([&] { return run<kIntegers>(test, Odd{}); }, {.finish = finish})) << size;
  }
}

constexpr gemm::detail::Spec kF32x3{
    .config = {.tile = {64, 32, 32}, .precision = Precision::f32x3}, .a = {f32}, .b = {f32}, .d = {f32}};

TEST_F(TemplateTerms, F32x3KeepsBitsThatTf32Lacks) {
  for (const bool wide_a : {true, false}) {
    GemmCase test(device, kF32x3, {70, 45, 100});
    testing::fill_integers(wide_a ? test.a : test.b, -9999, 9999, 3);
    EXPECT_OK(test.verify([&] { return run<kF32x3>(test, epilogue::Identity{}); })) << wide_a;
  }
}

constexpr gemm::detail::Spec kComplex{
    .config = {.tile = {64, 64, 8}, .backend = gemm::Backend::ampere}, .a = {c128}, .b = {c128}, .d = {c128}};

TEST_F(TemplateTerms, EitherComplexOperandMayBeConjugated) {
  for (const int which : {0, 1, 2, 3}) {
    testing::MatrixLayout a = padded(kComplex.a, 70, 19);
    testing::MatrixLayout b = padded(kComplex.b, 19, 13);
    a.conjugate = which % 2 != 0;
    b.conjugate = which / 2 != 0;
    GemmCase test(device, a, b, padded(kComplex.d, 70, 13));
    EXPECT_OK(test.verify([&] { return run<kComplex>(test, epilogue::Identity{}); })) << which;
  }
}

TEST_F(TemplateTerms, RefusesAnIntegerSumThatMayLeave32Bits) {
  const Matrix a(device, {u8, 1, 33040});
  const Matrix d(device, {s32, 1, 1});
  size_t bytes = 0;
  constexpr gemm::Config kConfig{.tile = {64, 8, 128}};
  EXPECT_TRUE(refused(gemm::run_workspace<kConfig>(a.view(), a.view().transposed(), d.view(), {}, bytes),
                      StatusCode::unsupported, "gemm::run takes a K of up to 33025"));
}

}  // namespace
}  // namespace kukri::test
