// The reference's terms, against values worked out by hand or taken from tables.
#include <gmock/gmock.h>

#include <cmath>
#include <deque>
#include <vector>

#include <kukri/testing.hpp>

#include "host_device.hpp"

namespace kukri::testing {
namespace {

using enum DataType;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<double> values(const Reference& reference) {
  std::vector<double> result;
  for (const Expected& expected : reference) result.push_back(expected.value);
  return result;
}

class Terms : public ::testing::Test {
 protected:
  /// `elements` go row by row, and repeat.
  Matrix& matrix(const MatrixLayout& layout, std::vector<Number> elements = {0}) {
    Matrix& made = matrices_.emplace_back(device_, layout);
    made.fill(
        [&](int64_t row, int64_t col, int64_t) { return elements[((row * layout.cols) + col) % elements.size()]; });
    return made;
  }

  /// For a product of one row, which is `x`.
  Outputs outputs(const std::vector<Number>& x, const Formula& formula) {
    const auto width = static_cast<int64_t>(x.size());
    return reference_outputs(matrix({f32, 1, 1}, {1}), matrix({f32, 1, width}, x),
                             matrix({f32, 1, is_gated(formula.activation) ? width / 2 : width}), formula);
  }

 private:
  HostDevice device_;
  std::deque<Matrix> matrices_;
};

TEST_F(Terms, ComplexNumbersAreConjugatedInMemoryAndComparedInBothParts) {
  const Matrix& a = matrix({.type = c128, .rows = 1, .cols = 1, .conjugate = true}, {{1, 2}});
  EXPECT_TRUE(a.view().conjugate);
  EXPECT_EQ(*static_cast<const Number*>(a.view().data), Number(1, -2));
  Matrix& d = matrix({c128, 1, 1}, {{-10, -5}});
  const Matrix& b = matrix({c128, 1, 1}, {{3, 4}});
  EXPECT_TRUE(check_exact(d, reference_product(a, b, d, {.alpha = {0, 1}})).ok());
  EXPECT_THAT(check_close(d, reference_product(a, b, d, {.alpha = 2})).message(),
              HasSubstr("the imaginary part of D(0, 0) of batch 0 is -5, expected 20"));
}

TEST_F(Terms, ScalesCoverRowsColumnsAndPartialBlocks) {
  const Matrix& a = matrix({e4m3, 2, 130}, {1});
  const Matrix& b = matrix({e4m3, 130, 2}, {1});
  const Matrix& d = matrix({f32, 2, 2});
  const Formula by_lines{.scale_a = {&matrix({f32, 2, 1}, {1, 2})}, .scale_b = {&matrix({f32, 1, 2}, {1, 10})}};
  EXPECT_THAT(values(reference_product(a, b, d, by_lines)), ElementsAre(130, 1300, 260, 2600));
  const Formula by_blocks{.scale_a = {&matrix({f32, 2, 2}, {1, 2, 3, 4}), 1, 128},
                          .scale_b = {&matrix({f32, 2, 1}, {1, 10}), 128, 128}};
  EXPECT_THAT(values(reference_product(a, b, d, by_blocks)), ElementsAre(168, 168, 464, 464));
}

TEST_F(Terms, ActivationsMatchTables) {
  const auto near = [](double value) { return DoubleNear(value, 1e-6); };
  const auto of = [&](Activation activation) { return values(outputs({-1, 2}, {.activation = activation}).d); };
  EXPECT_THAT(of(Activation::relu), ElementsAre(0, 2));
  EXPECT_THAT(of(Activation::gelu), ElementsAre(near(-0.158655), near(1.954500)));
  EXPECT_THAT(of(Activation::gelu_tanh), ElementsAre(near(-0.158808), near(1.954598)));
  EXPECT_THAT(of(Activation::silu), ElementsAre(near(-0.268941), near(1.761594)));
  EXPECT_THAT(of(Activation::swiglu), ElementsAre(near(-0.537883)));
  EXPECT_THAT(of(Activation::geglu), ElementsAre(near(-0.317311)));
  EXPECT_THAT(of(Activation::geglu_tanh), ElementsAre(near(-0.317616)));
}

TEST_F(Terms, ComeInTheOrderOfTheFormula) {
  const Outputs all = outputs({-5, 1, 9}, {.alpha = 2,
                                           .bias = &matrix({s8, 1, 1}, {1}),
                                           .activation = Activation::relu,
                                           .clamp = {.high = 6},
                                           .finish = [](double x, int64_t, int64_t, int64_t) { return x - 7; },
                                           .scale_d = 10});
  EXPECT_THAT(values(all.pre_activation), ElementsAre(-9, 3, 19));
  EXPECT_THAT(values(all.d), ElementsAre(-70, -40, -10));
  EXPECT_EQ(all.amax.value, 7);
  EXPECT_TRUE(std::isnan(outputs({1, NAN, 2}, {}).amax.value));
}

TEST_F(Terms, AnIntegerResultIsExact) {
  const Matrix& a = matrix({u8, 1, 1}, {255});
  const Expected found = reference_product(a, a, matrix({s32, 1, 1}), {.alpha = 65536}).front();
  EXPECT_EQ(found.value, 65025.0 * 65536);
  EXPECT_EQ(found.slack, 0);
}

TEST_F(Terms, SlackFollowsTheTypeThePrecisionAndTheDepth) {
  const auto loss = [&](DataType type, Precision precision) {
    const Expected sum = reference_product(matrix({type, 1, 1024}, {1}), matrix({type, 1024, 1}, {1}),
                                           matrix({f32, 1, 1}), {.precision = precision})[0];
    return std::ilogb(sum.slack / sum.value);
  };
  EXPECT_EQ(loss(f64, Precision::full), -42);
  EXPECT_EQ(loss(s8, Precision::full), -21);
  EXPECT_EQ(loss(f32, Precision::full), -13);
  EXPECT_EQ(loss(f32, Precision::f32x3), -13);
  EXPECT_EQ(loss(f32, Precision::tf32), -10);
  EXPECT_EQ(loss(e4m3, Precision::full), -6);
  EXPECT_EQ(loss(e4m3, Precision::fast_sums), -3);
}

}  // namespace
}  // namespace kukri::testing
