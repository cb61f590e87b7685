// kukri::matmul, as a caller sees it.
#include <kukri/runtime.hpp>

#include "support/gemm_case.hpp"
#include "support/runtime.hpp"

namespace kukri::test {
namespace {

using testing::Matrix;

constexpr gemm::detail::Spec kLinear{.b = {DataType::bf16, Order::column_major}};

class Matmul : public RuntimeTest {
 protected:
  static Status verify(GemmCase& test, double alpha = 1, double beta = 0, const Matrix* c = nullptr) {
    const Options options{.alpha = alpha, .beta = beta, .c = c != nullptr ? AnyConstView(c->view()) : AnyConstView{}};
    return test.verify([&] { return matmul(test.a.view(), test.b.view(), test.d.view(), options); },
                       {.alpha = alpha, .beta = beta, .c = c});
  }
};
RUN_ON(Matmul, kGpu, kEmulator);

TEST_P(Matmul, LeavesTheGapsBetweenRowsAlone) {
  GemmCase test(device(), kLinear, {40, 13, 24});
  ASSERT_EQ(test.d.view().row_stride, 16);
  EXPECT_OK(verify(test));
}

TEST_P(Matmul, WritesDAtAnyAlignment) {
  testing::MatrixLayout d = padded(kLinear.d, 40, 29, 2, 1);
  d.offset = 1;
  GemmCase test(device(), padded(kLinear.a, 40, 24, 2), padded(kLinear.b, 24, 29, 2), d);
  EXPECT_OK(verify(test));
}

TEST_P(Matmul, SharesAnOperandAmongBatches) {
  testing::MatrixLayout a = padded(kLinear.a, 40, 72, 8);
  a.batch_stride = 0;
  GemmCase by_stride(device(), a, padded(kLinear.b, 72, 24, 8), padded(kLinear.d, 40, 24, 8));
  EXPECT_OK(verify(by_stride));
  GemmCase by_count(device(), padded(kLinear.a, 40, 72, 8), padded(kLinear.b, 72, 24), padded(kLinear.d, 40, 24, 8));
  EXPECT_OK(verify(by_count));
}

TEST_P(Matmul, AddsCOfAnotherTypeAndOrder) {
  GemmCase test(device(), kLinear, {40, 29, 24, 2});
  Matrix c(device(), padded({DataType::f32, Order::column_major}, 40, 29, 1, 3));
  testing::fill_integers(c, -50, 50, 3);
  EXPECT_OK(verify(test, 0.5, -2, &c));
  EXPECT_OK(c.check_unchanged());
}

TEST_P(Matmul, AddsToDInPlace) {
  GemmCase test(device(), kLinear, {40, 29, 24, 2});
  testing::fill_integers(test.d, -50, 50, 3);
  EXPECT_OK(verify(test, 1, 1, &test.d));
}

TEST_P(Matmul, DoesNotReadAnOperandWhoseCoefficientIsZero) {
  GemmCase test(device(), kLinear, {40, 29, 24});
  EXPECT_OK(verify(test, 2, 0, &test.d));  // D starts as NaN.
  test.a.reset();
  test.b.reset();
  EXPECT_OK(verify(test, 0, 2, &test.d));
}

TEST_P(Matmul, AnEmptyDIsNoWork) {
  for (const Size size : {Size{0, 8, 8}, Size{8, 0, 8}, Size{8, 8, 8, 0}}) {
    GemmCase test(device(), kLinear, size);
    EXPECT_OK(verify(test)) << size;
  }
}

TEST_P(Matmul, StaysWithinTheErrorBoundOnNormalData) {
  GemmCase test(device(), {.a = kLinear.a, .b = kLinear.b, .d = {DataType::f32, Order::row_major}}, {130, 150, 1000});
  testing::fill_normal(test.a, 1);
  testing::fill_normal(test.b, 2);
  ASSERT_OK(matmul(test.a.view(), test.b.view(), test.d.view()));
  EXPECT_OK(testing::check_close(test.d, testing::reference_product(test.a, test.b, test.d)));
}

}  // namespace
}  // namespace kukri::test
