// The inputs, the reference and the bounds by which the tool judges a kernel.
#include <array>
#include <cmath>

#include "cli/ops/gemm/check.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

using enum DataType;

GemmShape product_of_type(DataType type, int k = 4096, Precision precision = Precision::full) {
  return shape_of<GemmShape>({"--A=" + text_of(type), "--k=" + text_of(k), "--precision=" + text_of(precision)});
}

/// The root mean square of some of the case's sums, with their scales.
double typical_sum(const GemmShape& shape) {
  constexpr int kSums = 200;
  const Values values = values_of(shape);
  double squares = 0;
  for (int64_t line = 0; line < kSums; ++line) {
    Number sum = 0;
    for (int64_t index = line * shape.k; index < (line + 1) * shape.k; ++index) {
      sum = sum + (rounded(shape.a.type, values.a.draw(1, index)) * rounded(shape.b.type, values.b.draw(2, index)));
    }
    squares += std::pow(sum.re * values.scale_a.draw(3, line).re * values.scale_b.draw(4, line).re, 2);
  }
  return std::sqrt(squares / kSums);
}

TEST(Inputs, ActivationsSeeValuesOfOrderOne) {
  for (const DataType type : {bf16, e4m3, s8, u8}) {
    const auto shape = shape_of<GemmShape>(
        {"--k=200", "--A=" + text_of(type), "--epilogue=silu", is_int8(type) ? "--scales=row" : "--scales=none"});
    EXPECT_NEAR(typical_sum(shape), 1, 0.3) << label(shape);
  }
}

TEST(Inputs, IntegersCoverTheirRange) {
  for (const auto& [type, least] : {std::pair(s8, -128), std::pair(u8, 0)}) {
    const Distribution values = values_of(product_of_type(type)).a;
    std::array<int, 256> counts{};
    for (int index = 0; index < 25600; ++index)
      ++counts.at(static_cast<int>(rounded(type, values.draw(1, index)).re) - least);
    for (const int count : counts) EXPECT_NEAR(count, 100, 45);
  }
}

TEST(Inputs, GroupsAreUnevenAndCoverTheRows) {
  const std::vector<int32_t> ends = ends_of_groups({.m = 100, .groups = 64});
  ASSERT_EQ(ends.size(), 64U);
  EXPECT_TRUE(std::ranges::is_sorted(ends));
  EXPECT_NEAR(ends[32], 50, 20);
  EXPECT_EQ(ends.back(), 100);
  EXPECT_NE(std::ranges::adjacent_find(ends), ends.end()) << "no group is empty";
}

TEST(Inputs, PackedWeightsAreAsLargeAsPlainOnesAndZeroPastTheEdges) {
  for (const Weights weights : {Weights{4, 32, true}, Weights{8, 0, false}, Weights{8, 128, false, Encoding::e4m3},
                                Weights{4, 32, false, Encoding::e2m1, u8}, Weights{4, 16, false, Encoding::e2m1, e4m3},
                                Weights{4, 64, false, Encoding::nf4}}) {
    const GemmShape shape{.n = 70, .k = 160, .weights = weights, .groups = 2};
    const Input b = arrays_of(shape).inputs.at(1);
    std::vector<uint8_t> bytes(static_cast<size_t>(bytes_of(b.layout)));
    const RotatingBuffer buffer{{bytes.data(), u8, b.layout.geometry()}};
    const RandomScales scales = random_scales(shape);
    fill(buffer, b.values, 1, {});
    fill(buffer, scales, {});
    double squares = 0;
    for (int k = 0; k < shape.k; ++k) {
      for (int col = 0; col < shape.n; ++col) squares += std::pow(scales.weights.at(bytes.data(), k, col, 1).re, 2);
      EXPECT_EQ(scales.weights.at(bytes.data(), k, shape.n, 1), 0);
    }
    EXPECT_NEAR(std::sqrt(squares / shape.k / shape.n), 1, 0.2);
  }
}

TEST(Tolerance, IsLessThanALostStepOfTheMainLoop) {
  const auto slack = [](const GemmShape& shape) { return tolerance_of(shape, shape.precision).slack; };
  // A step of 64 products has a standard deviation of 8, and all 4096 have one of 64.
  EXPECT_LT(slack(product_of_type(bf16)), 0.15);
  EXPECT_LT(slack(product_of_type(bf16, 50257)), 8);
  EXPECT_LT(slack(product_of_type(f32, 4096, Precision::f32x3)), 0.15);
  EXPECT_LT(slack(product_of_type(f32, 4096, Precision::tf32)), 1);
  EXPECT_LT(slack(product_of_type(e4m3)), 4.0 / 64);
  EXPECT_LT(slack(product_of_type(c128)), 1e-8);
  EXPECT_EQ(slack(product_of_type(s8)), 0);
  EXPECT_EQ(slack({.alpha = -2}), 2 * slack({}));
  EXPECT_LT(tolerance_of_baseline({}).slack, 64 / 2);
}

TEST(Reference, BlockScalesCoverTheirBlocks) {
  std::array<float, 260> ones{};
  ones.fill(1);
  const float of_a[] = {2, 3, 5, 7};
  const float of_b[] = {11, 13, 17, 19};
  const AnyConstView matrix(ones.data(), f32, {130, 130, 1, 1});
  const Terms terms =
      terms_of({matrix.block(0, 0, 2, 130),
                matrix,
                {},
                {.scale_a = {row_major(of_a, 2, 2), 1, 128}, .scale_b = {row_major(of_b, 2, 2), 128, 128}}});
  EXPECT_EQ(terms.a.at(1, 127, 0), 5);
  EXPECT_EQ(terms.a.at(0, 128, 0), 3);
  EXPECT_EQ(terms.b.at(128, 127, 0), 13);
  EXPECT_EQ(terms.b.at(127, 128, 0), 17);
}

TEST(Reference, Activations) {
  EXPECT_NEAR(activated(Activation::gelu, 1), 0.841344746, 1e-9);
  EXPECT_NEAR(activated(Activation::geglu_tanh, 1), 0.841191991, 1e-9);
  EXPECT_NEAR(activated(Activation::silu, 1), 0.731058579, 1e-9);
}

template <class T>
Verdict verdict_on(T (&d)[4], const Judge& judge) {
  Verdict verdict;
  for (int index = 0; index < 4; ++index) judge.judge(column_major(d, 2, 2).batched(1, 4), 1, index, verdict);
  return verdict;
}

TEST(Judge, FindsTheFirstWrongElementAndTheError) {
  const double x[] = {0, 1, 5, 2, 1, -1, 3, 4};
  const Judge judge{row_major(x, 2, 4), Activation::swiglu, {.slack = 1e-6}};
  float d[] = {0, 3 * 0.7310586F, 2 * 0.7310586F, 4 * -0.2689414F};
  EXPECT_EQ(verdict_on(d, judge).wrong, 0U);
  d[2] += 0.5F;
  EXPECT_NEAR(verdict_on(d, judge).squared_errors, 0.25, 1e-6);
  d[3] = NAN;
  EXPECT_EQ(verdict_on(d, judge).wrong, 2U);
  EXPECT_EQ(verdict_on(d, judge).first, 4U + 2);
}

TEST(Judge, SeesImaginaryPartsAndSaturation) {
  const Number x[] = {{1, 2}, {300, 0}, {-300, 0}, {2.5, 0}};
  const Judge judge{column_major(x, 2, 2), Activation::none, {}};
  Complex<float> conjugates[] = {{1, -2}, {300, 0}, {-300, 0}, {2.5, 0}};
  EXPECT_EQ(verdict_on(conjugates, judge).wrong, 1U);
  int8_t bytes[] = {1, 127, -128, 2};
  EXPECT_EQ(verdict_on(bytes, judge).wrong, 0U);
}

}  // namespace
}  // namespace kukri::cli
