// LAPACK's conventions for the pivots and for info.
#include <gmock/gmock.h>

#include "linalg/fixture.hpp"

namespace kukri::test {
namespace {

using ::testing::ElementsAre;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

void clear_column(Dense& matrix, int col) {
  for (int row = 0; row < matrix.rows(); ++row) matrix(row, col) = 0;
}

class Pivots : public LinalgTest {
 protected:
  /// Batches of three with a fault at the same place of the middle one, at many places. The others must not suffer.
  static Cases faults(Routine routine, const std::function<void(Dense&, int at)>& spoil, bool reported = true) {
    Cases cases;
    for (const auto& [n, at] :
         {std::pair(1, 0), {20, 0}, {20, 19}, {60, 33}, {100, 64}, {140, 127}, {140, 128}, {270, 261}}) {
      const auto edit = [spoil, at = at](Dense& matrix, int batch) {
        if (batch == 1) spoil(matrix, at);
      };
      cases.push_back({.routine = routine, .n = n, .batches = 3, .edit = edit, .info = {0, reported ? at + 1 : 0, 0}});
    }
    return cases.of(kEveryType).in_every_form();
  }
};
RUN_ON(Pivots, kGpu, kEmulator);

TEST_P(Pivots, AreTheRowsThatChangedPlacesCountedFromOne) {
  const auto edit = [](Dense& matrix, int) {
    constexpr double kRows[3][3] = {{1, 6, 1}, {2, 1, 1}, {-4, 0, 8}};
    matrix = Dense::of(3, 3, [&](int row, int col) { return kRows[row][col]; });
  };
  for_each_trial(Cases{{.routine = lu_factor, .n = 3, .edit = edit}}.of(kEveryType), [](RoutineTrial& trial) {
    ASSERT_OK(trial.verify());
    EXPECT_THAT(trial.pivots, ElementsAre(3, 3, 3));
    EXPECT_EQ(trial.results[0](1, 0), -0.25);
    EXPECT_EQ(trial.results[0](1, 2), 3.);
  });
}

TEST_P(Pivots, OfComplexMatricesHaveTheLargestSumOfParts) {
  const auto edit = [](Dense& matrix, int) {
    matrix(0, 0) = 5;
    matrix(1, 0) = {3, -3};
  };
  for_each_trial(Cases{{.routine = lu_factor, .n = 2, .edit = edit}}.of({c64, c128}), [](RoutineTrial& trial) {
    ASSERT_OK(trial.verify());
    EXPECT_THAT(trial.pivots, ElementsAre(2, 2));
  });
}

// The square ones have many columns of zeros too.
TEST_P(Pivots, ThatTieGoToTheFirstRow) {
  const Cases shapes{{.n = 30, .cols = 6},   {.n = 32},  {.n = 120, .cols = 40},
                     {.n = 250, .cols = 35}, {.n = 141}, {.n = 700, .cols = 37}};
  verify(thinned(shapes.of({lu_factor}).of(kEveryType).with(&Case::content, {Content::tied}).with(&Case::seed, {0, 1}),
                 2));
}

TEST_P(Pivots, TheFirstZeroIsReportedAndLuGoesOn) {
  const auto spoil = [](Dense& matrix, int at) {
    clear_column(matrix, at);
    clear_column(matrix, matrix.cols() - 1);
  };
  verify(thinned(faults(lu_factor, spoil), 3));
}

TEST_P(Pivots, OfSubnormalSizeAreDividedBy) {
  // The reciprocal of such a pivot overflows.
  for_each_trial(Cases{{.routine = lu_factor, .n = 3, .cols = 1}}.of(kEveryType), [&](RoutineTrial& trial) {
    const DataType type = trial.given.type;
    const double tiny = type == f32 || type == c64 ? 0x1p-135 : 0x1p-1040;
    PlacedBatch a(device(), type, 3, 1, 1, {});
    a.write({Dense::of(3, 1, [&](int row, int) { return std::ldexp(tiny, row); })});
    trial.call.d = a.view();
    ASSERT_OK(trial.run());
    std::vector<Dense> factors;
    ASSERT_OK(a.read(factors));
    EXPECT_THAT((std::array{factors[0](0, 0), factors[0](1, 0), factors[0](2, 0)}), ElementsAre(4 * tiny, 0.5, 0.25));
  });
}

TEST_P(Pivots, StayInRangeAmongNans) {
  const auto one = [](Dense& matrix, int at) { matrix(matrix.rows() - 1, at) = kNan; };
  const auto all = [](Dense& matrix, int) { matrix = Dense(matrix.rows(), matrix.cols(), kNan); };
  verify(thinned(faults(lu_factor, one, false) + faults(lu_factor, all, false), 8));
}

TEST_P(Pivots, OutOfRangeMakeTheirOwnSolutionNan) {
  const Cases cases = Cases{{.routine = lu_solve, .n = 300, .k = 9, .batches = 2}}.in_every_form();
  for_each_trial(cases + if_thorough(cases.of({f32, c128})), [&](RoutineTrial& trial) {
    ASSERT_OK(trial.verify());
    const Dense sound = trial.results[0];
    const std::vector<int32_t> pivots = trial.pivots;
    constexpr int32_t kLowest = std::numeric_limits<int32_t>::min();
    // The last is what counting from 0 always gives.
    for (const auto& [row, pivot] : {std::pair{0, 0}, {7, -3}, {130, 301}, {270, kLowest}, {299, 299}}) {
      std::vector<int32_t> spoilt = pivots;
      spoilt[300 + row] = pivot;
      trial.reset();
      ASSERT_OK(device().copy(trial.call.pivots, spoilt.data(), spoilt.size() * sizeof(int32_t)));
      ASSERT_OK(trial.run());
      ASSERT_OK(trial.download_results());
      EXPECT_EQ((trial.results[0] - sound).norm(), 0);
      int numbers = 0;
      sound.for_each([&](int i, int j) { numbers += std::isnan(trial.results[1](i, j).real()) ? 0 : 1; });
      EXPECT_EQ(numbers, 0) << "with pivots[" << row << "] = " << pivot;
    }
  });
}

TEST_P(Pivots, CholeskyReportsTheFirstMinorThatIsNotPositive) {
  const auto negative = [](Dense& matrix, int at) {
    matrix(at, at) = matrix(matrix.rows() - 1, matrix.rows() - 1) = -1;
  };
  const auto zero = [](Dense& matrix, int at) {
    for (int i = 0; i < matrix.rows(); ++i) matrix(i, at) = matrix(at, i) = 0;
  };
  const auto nan_on_diagonal = [](Dense& matrix, int at) { matrix(at, at) = kNan; };
  const auto nan_beside = [](Dense& matrix, int at) { matrix(at, 0) = matrix(0, at) = kNan; };
  const auto large_beside = [](Dense& matrix, int at) { matrix(at, 0) = matrix(0, at) = -1000; };
  verify(thinned(faults(cholesky, negative) + faults(cholesky, zero) + faults(cholesky, nan_on_diagonal) +
                     faults(cholesky, nan_beside) + faults(cholesky, large_beside),
                 10));
}

TEST_P(Pivots, InfoOfAnEarlierCallIsOverwritten) {
  const auto edit = [](Dense& matrix, int) { matrix = Dense(matrix.rows(), matrix.cols()); };
  for_each_trial(Cases{{.n = 133}}.of(kFactorisations), [&](RoutineTrial& trial) {
    Case singular = trial.given;
    singular.edit = edit;
    singular.info = {1};
    RoutineTrial earlier(device(), singular);
    ASSERT_OK(earlier.verify());
    earlier.reset();
    earlier.call.info = trial.call.info;
    ASSERT_OK(earlier.run());
    EXPECT_OK(trial.verify());
  });
}

}  // namespace
}  // namespace kukri::test
