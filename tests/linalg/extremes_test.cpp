// Tiny problems at the ends of the range of floating point, whose answers are known exactly.
#include <complex>
#include <limits>
#include <vector>

#include <kukri/linalg.hpp>
#include <kukri/testing/buffer.hpp>

#include "fixture.hpp"

namespace kukri::test {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

class LinalgExtremes : public LinalgTest {
 protected:
  /// A column-major matrix on the device.
  template <class T>
  struct Small {
    Small(Device& on, int rows, const std::vector<T>& values)
        : device(on),
          buffer(on, values.size() * sizeof(T)),
          view(column_major(buffer.data<T>(), rows, static_cast<int64_t>(values.size()) / rows)) {
      EXPECT_TRUE(device.copy(view.data, values.data(), values.size() * sizeof(T)).ok());
    }
    [[nodiscard]] std::vector<T> read() const {
      std::vector<T> values(view.rows * view.cols);
      EXPECT_TRUE(device.copy(values.data(), view.data, values.size() * sizeof(T)).ok());
      return values;
    }

    Device& device;
    testing::Buffer buffer;
    View<T, Order::column_major> view;
  };

  void expect_refined(const std::vector<double>& diagonal, const std::vector<double>& right) const {
    const Small<double> a(device(), 2, {diagonal[0], 0, 0, diagonal[1]});
    const Small<double> b(device(), 2, right);
    const Small<double> x(device(), 2, {7, 7});
    Refinement outcome;
    ASSERT_OK(kukri::refined_solve(a.view, b.view, x.view, outcome));
    for (const int i : {0, 1}) EXPECT_DOUBLE_EQ(x.read()[i], right[i] / diagonal[i]);
  }
};
RUN_ON(LinalgExtremes, kGpu, kEmulator);

TEST_P(LinalgExtremes, RefinementTakesAnElementBeyondF32) { expect_refined({1e40, 3}, {1, 1}); }

TEST_P(LinalgExtremes, ASolutionThatUnderflowsInF32IsNotTakenForZero) {
  expect_refined({1e30, 1}, {0, 1e-300});
  expect_refined({3, 3}, {1, 1e-60});
  expect_refined({3e-310, 3e300}, {1e-310, 1e300});
}

TEST_P(LinalgExtremes, AnInfiniteDiagonalIsPositive) {
  const Small<double> a(device(), 2, {kInfinite, 1, 1, 4});
  const Small<int32_t> info(device(), 1, {7});
  ASSERT_OK(kukri::cholesky(Triangle::lower, a.view, info.view.data));
  EXPECT_EQ(a.read(), (std::vector<double>{kInfinite, 0, 1, 2}));
  EXPECT_EQ(info.read()[0], 0);
}

TEST_P(LinalgExtremes, AnAlphaOnTheDeviceScalesBeforeTheSolve) {
  const Small<double> a(device(), 1, {0x1p-100});
  const Small<double> b(device(), 1, {0x1p1000});
  const Small<double> alpha(device(), 1, {0x1p-1000});
  ASSERT_OK(kukri::trsm(Side::left, Triangle::lower, Diagonal::stored, a.view, b.view, {.alpha = alpha.view.data}));
  EXPECT_EQ(b.read()[0], 0x1p100);
}

TEST_P(LinalgExtremes, AUnitDiagonalLeavesAComplexInfinityAlone) {
  using Number = std::complex<double>;
  const Small<Number> a(device(), 1, {5});
  const Small<Number> b(device(), 1, {Number(kInfinite, 1)});
  ASSERT_OK(kukri::trsm(Side::left, Triangle::lower, Diagonal::unit, a.view, b.view));
  ASSERT_OK(kukri::trmm(Side::left, Triangle::lower, Diagonal::unit, a.view, b.view));
  EXPECT_EQ(b.read()[0], Number(kInfinite, 1));
}

TEST_P(LinalgExtremes, TheOtherTriangleOfTrmmMeetsNoInfinity) {
  constexpr int kRows = 200;
  constexpr int kPlace = 100;
  for (const Triangle triangle : {Triangle::lower, Triangle::upper}) {
    std::vector<double> values(size_t{kRows} * 9, 1);
    values[kPlace] = kInfinite;
    const Small<double> a(device(), kRows, std::vector<double>(size_t{kRows} * kRows, 1));
    const Small<double> b(device(), kRows, values);
    ASSERT_OK(kukri::trmm(Side::left, triangle, Diagonal::stored, a.view, b.view));
    values = b.read();
    for (int row = 0; row < kRows; ++row) {
      const int terms = triangle == Triangle::lower ? row + 1 : kRows - row;
      EXPECT_EQ(values[row], lies_in(triangle, row, kPlace) ? kInfinite : terms) << row;
    }
  }
}

TEST_P(LinalgExtremes, ComplexDivisionKeepsToTheRangeOfItsType) {
  using Number = std::complex<float>;
  for (const float scale : {0x1p-147F, 0x1p-100F, 1.F, 0x1p125F}) {
    const Small<Number> a(device(), 1, {Number(4, 4) * scale});
    const Small<Number> b(device(), 1, {Number(0, 4) * scale});
    ASSERT_OK(kukri::trsm(Side::left, Triangle::lower, Diagonal::stored, a.view, b.view));
    EXPECT_EQ(b.read()[0], Number(0.5, 0.5)) << scale;
  }
}

TEST_P(LinalgExtremes, ASymmetricMatrixThatABatchSharesIsMirroredOnce) {
  const AnyView a = column_major(static_cast<double*>(nullptr), 64, 64);
  const AnyView vectors = a.block(0, 0, 64, 1).batched(10000, 64);
  size_t bytes = 0;
  ASSERT_OK(routine_workspace({symm, a.batched(10000, 0), vectors, vectors}, {}, bytes));
  EXPECT_LT(bytes, sizeof(double) * 64 * 64 * 2);
}

}  // namespace
}  // namespace kukri::test
