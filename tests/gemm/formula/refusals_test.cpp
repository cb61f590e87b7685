// Each mistake in a term is refused before anything is compiled or launched, in words that name it.
#include <cmath>

#include "runtime/ops/gemm/matmul.hpp"
#include "support/fake_platform.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using enum StatusCode;
using gemm::detail::Problem;

constexpr int kM = 20;
constexpr int kN = 24;
constexpr int kK = 300;

/// Row-major, at an address that holds nothing. Each number gives another.
AnyView matrix(uintptr_t number, DataType type, int rows, int cols) {
  return {reinterpret_cast<void*>(number << 44), type, {rows, cols, cols, 1}};
}

Problem product(DataType a, DataType b, DataType d, const Options& options = {}) {
  return {matrix(1, a, kM, kK), matrix(2, b, kK, kN), matrix(3, d, kM, is_gated(options.activation) ? kN / 2 : kN),
          options};
}
Problem fp8(const Options& options) { return product(e4m3, e4m3, bf16, options); }
Problem integers(const Options& options) { return product(s8, s8, s32, options); }
Problem complex(const Options& options) { return product(c64, c64, c64, options); }

struct Mistake {
  const char* text;
  Problem problem;
  StatusCode code = invalid_argument;
};

class Refusals : public FakePlatformTest {
 protected:
  static void expect_refused(const std::vector<Mistake>& mistakes) {
    for (const auto& [text, problem, code] : mistakes) {
      EXPECT_TRUE(refused(run(problem), code, text)) << text;
      size_t bytes = 0;
      EXPECT_TRUE(refused(matmul_workspace(problem.a, problem.b, problem.d, problem.options, bytes), code, text))
          << text;
    }
    EXPECT_EQ(fake.compiles + fake.launches, 0);
  }
};

TEST_F(Refusals, OfTypesAndPrecisions) {
  expect_refused({
      {"found A e4m3, B s8", product(e4m3, s8, f32), unsupported},
      {"which is not s32", product(s32, s32, s32), unsupported},
      {"D must have the inputs' type", product(f64, f64, f32), unsupported},
      {"D must have the inputs' type", product(c64, c64, c128), unsupported},
      {"and D s32", product(f16, f16, s32), unsupported},
      {"tf32, which needs f32 inputs, and A is e4m3", fp8({.precision = Precision::tf32})},
      {"fast_sums, which needs FP8 inputs, and A is s8", integers({.precision = Precision::fast_sums})},
      {"tf32, which needs f32 inputs, and A is c64", complex({.precision = Precision::tf32})},
      {"fma, which needs f32 or c64 inputs, and A is s8", integers({.precision = Precision::fma})},
      {"options.activation 9", fp8({.activation = static_cast<Activation>(9)})},
  });
}

TEST_F(Refusals, OfFp8BeforeAda) {
  fake.info.capability = 86;
  EXPECT_TRUE(refused(run(fp8({})), wrong_target, "FP8 needs an sm_89 GPU or a later one, and this one is sm_86"));
  constexpr gemm::Config kAmpere{.tile = {64, 64, 128}, .backend = gemm::Backend::ampere};
  EXPECT_TRUE(refused(runtime::run<runtime::Matmul>(fp8({}), kAmpere), wrong_target, "needs an sm_89 GPU"));
}

TEST_F(Refusals, OfScales) {
  expect_refused({
      {"options.scale_a is f16: it must be f32", fp8({.scale_a = {matrix(4, f16, 1, 1)}})},
      {"options.scale_a is 1 x 24", fp8({.scale_a = {matrix(4, f32, 1, kN)}})},
      {"options.scale_b is 24 x 1", fp8({.scale_b = {matrix(4, f32, kN, 1)}})},
      {"it must be 20 x 3", fp8({.scale_a = {matrix(4, f32, kM, 2), 1, 128}})},
      {"it must be 3 x 1", fp8({.scale_b = {matrix(4, f32, 3, kN), 128, 128}})},
      {"options.scale_a has blocks of 1 x 64", fp8({.scale_a = {matrix(4, f32, kM, 5), 1, 64}}), unsupported},
      {"options.scale_b has blocks of 128 x -1", fp8({.scale_b = {matrix(4, f32, 3, kN), 128, -1}}), unsupported},
      {"blocks need FP8", product(s8, s8, f32, {.scale_a = {matrix(4, f32, kM, 3), 1, 128}}), unsupported},
      {"options.scale_a", fp8({.scale_a = {{}, 1, 128}})},
      {"options.scale_a at 0x300000000000 overlaps D", fp8({.scale_a = {matrix(3, f32, kM, 3), 1, 128}})},
  });
}

TEST_F(Refusals, OfTermsThatDoNotFit) {
  Problem full_width = fp8({.activation = Activation::swiglu});
  full_width.d = matrix(3, bf16, kM, kN);
  expect_refused({
      {"a D with half of them", full_width},
      {"options.c must be 20 x 24", fp8({.beta = 1, .c = matrix(4, f32, kM, kN / 2), .activation = Activation::geglu})},
      {"options.c must be 20 x 24", fp8({.beta = {nowhere(4), f32}})},
      {"options.c is given without options.beta", fp8({.c = matrix(4, f32, kM, kN)})},
      {"options.bias must be 20 x 24", fp8({.bias = matrix(4, f32, 1, kN / 2), .activation = Activation::geglu})},
      {"options.bias is 19 x 1", fp8({.bias = matrix(4, f32, kM - 1, 1)})},
      {"options.bias has a batch count of 2", fp8({.bias = matrix(4, f32, 1, kN).batched(2, kN)})},
      {"options.bias is c64: it must be real", fp8({.bias = matrix(4, c64, 1, kN)})},
      {"options.pre_activation is 1 x 24", fp8({.pre_activation = matrix(4, f32, 1, kN)})},
      {"options.pre_activation at 0x300000000000 overlaps D", fp8({.pre_activation = matrix(3, bf16, kM, kN)})},
      {"A at 0x100000000000 overlaps options.pre_activation", fp8({.pre_activation = matrix(1, f32, kM, kN)})},
      {"options.amax at 0x300000000000 overlaps D", fp8({.amax = static_cast<float*>(matrix(3, f32, 1, 1).data)})},
      {"options.scale_d is at 0x400000000002", fp8({.scale_d = {nowhere(4) + 1, f32}})},
      {"options.clamp is from 2 to 1", fp8({.clamp = {2, 1}})},
      {"options.clamp is from nan", fp8({.clamp = {.low = NAN}})},
  });
}

TEST_F(Refusals, OfWhatTheArithmeticLacks) {
  expect_refused({
      {"options.alpha is 1+2i: it must be real", fp8({.alpha = {1, 2}})},
      {"need real numbers", complex({.activation = Activation::relu})},
      {"need real numbers", complex({.clamp = {.high = 1}})},
      {"options.alpha is 0.5: since D is s32", integers({.alpha = 0.5})},
      {"options.scale_d is 3e+09", integers({.scale_d = 3e9})},
      {"activations other than relu", integers({.activation = Activation::gelu})},
      {"D is s32, so all is worked out in integers", integers({.scale_b = {matrix(4, f32, 1, 1)}})},
      {"options.bias is f32: it must be an integer type", integers({.bias = matrix(4, f32, 1, kN)})},
      {"options.bias is f32: it must be an integer type",
       integers({.bias = matrix(4, f32, 1, kN), .epilogue = {"x + 1"}})},
  });
}

TEST_F(Refusals, OfAnExpressionsOperands) {
  const AnyView gain = matrix(4, f32, 1, kN);
  expect_refused({
      {"the operand 'gain' but no text", fp8({.epilogue = {nullptr, {{"gain", gain}}}})},
      {"an operand named 'row'", fp8({.epilogue = {"x * row", {{"row", gain}}}})},
      {"an operand named '2nd'", fp8({.epilogue = {"x", {{"2nd", gain}}}})},
      {"an operand named 'gain'", fp8({.epilogue = {"x", {{"gain", gain}, {"gain", gain}}}})},
      {"gain is 1 x 23", fp8({.epilogue = {"x * gain", {{"gain", matrix(4, f32, 1, kN - 1)}}}})},
      {"gain is 0 x 0", fp8({.epilogue = {"x * gain", {{"gain"}}}})},
  });
}

TEST_F(Refusals, OfConfigurationsThatCannotRunTheCall) {
  constexpr gemm::Extent kTile{64, 64, 128};
  const Problem gated = fp8({.activation = Activation::swiglu});
  EXPECT_TRUE(refused(runtime::run<runtime::Matmul>(gated, gemm::Config{.tile = {kTile.m, 256, kTile.k}}), unsupported,
                      "at most 128 in a gated kernel"));
  EXPECT_TRUE(refused(runtime::run<runtime::Matmul>(fp8({}), gemm::Config{.tile = {64, 64, 32}}), unsupported,
                      "found tile {64, 64, 32}"));
  EXPECT_TRUE(
      refused(runtime::run<runtime::Matmul>(fp8({}), gemm::Config{.tile = kTile, .backend = gemm::Backend::batched}),
              unsupported, "must be hopper or ampere for FP8"));
  EXPECT_TRUE(refused(runtime::run<runtime::Matmul>(integers({}), gemm::Config{.tile = {64, 40, 128}}), unsupported,
                      "a multiple of 16 for int8"));
}

}  // namespace
}  // namespace kukri::test
