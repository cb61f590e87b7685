// Workspaces and prepare_matmul, with the terms and types that change what a call needs.
#include <functional>

#include "calls.hpp"
#include "support/fake_platform.hpp"

namespace kukri::test {
namespace {

using gemm::detail::Problem;

using Workspaces = FormulaTest;
RUN_ON(Workspaces, kGpu, kEmulator);

TEST_P(Workspaces, TheBytesAskedForAreEnoughAndNoFewerAre) {
  for (const char* name : {"line scales", "expression", "saturating", "f32x3"}) {
    SCOPED_TRACE(name);
    Trial trial(device(), core_call(name));
    runtime::Requirements needs;
    ASSERT_OK(trial.needs(info, needs));
    ASSERT_GT(needs.workspace.bytes(), 0U);
    testing::Matrix workspace(device(), {DataType::u8, 1, static_cast<int64_t>(needs.workspace.bytes())});
    trial.options.workspace = {workspace.view().data, needs.workspace.bytes() - 1};
    EXPECT_TRUE(refused(trial.run(), StatusCode::invalid_argument, "options.workspace"));
    trial.options.workspace.bytes = needs.workspace.bytes();
    EXPECT_OK(trial.verify());
    EXPECT_OK(workspace.check_guards());
  }
}

class Preparing : public FakePlatformTest {
 protected:
  static constexpr int kMostRows = 300;
  static constexpr int kWidth = 1024;
  static constexpr int kDepth = 4096;

  template <class T>
  static T* at(uintptr_t number) {
    return reinterpret_cast<T*>(nowhere(number));
  }

  /// After one prepare_matmul, no M compiles anything, and the largest workspace is the one that it gave.
  static void expect_to_cover(const std::function<Problem(int rows)>& problem_for) {
    const auto [a, b, d, options, mode] = problem_for(kMostRows);
    size_t prepared = 0;
    ASSERT_OK(prepare_matmul(a, b, d, options, 1, prepared));
    EXPECT_EQ(fake.launches, 0);
    forbid_compiling(true);
    size_t most = 0;
    for (int rows = 1; rows <= kMostRows; ++rows) {
      Problem problem = problem_for(rows);
      size_t bytes = 0;
      ASSERT_OK(matmul_workspace(problem.a, problem.b, problem.d, problem.options, bytes));
      most = std::max(most, bytes);
      problem.options.workspace = {nowhere(20), prepared};
      ASSERT_OK(run(problem)) << rows << " rows";
    }
    EXPECT_EQ(prepared, most);
  }
};

TEST_F(Preparing, CoversTermsThatHaveAValueForEachRow) {
  expect_to_cover([](int m) {
    return Problem{row_major(at<int8_t>(1), m, kDepth),
                   row_major(at<int8_t>(2), kDepth, kWidth),
                   row_major(at<half_t>(3), m, kWidth / 2),
                   {.scale_a = per_row(at<float>(4), m),
                    .scale_b = per_column(at<float>(5), kWidth),
                    .beta = at<const float>(6),
                    .c = row_major(at<float>(7), m, kWidth),
                    .bias = per_row(at<half_t>(8), m),
                    .pre_activation = row_major(at<half_t>(9), m, kWidth),
                    .activation = Activation::swiglu,
                    .epilogue = {"x + old", {{"old", row_major(at<half_t>(10), m, kWidth / 2)}}},
                    .amax = at<float>(11)}};
  });
}

TEST_F(Preparing, CoversBlockScalesThatArePackedAnew) {
  for (const int block_rows : {1, 128}) {
    forbid_compiling(false);
    fake.launches = 0;
    expect_to_cover([&](int m) {
      return Problem{row_major(at<float_e4m3_t>(1), m, kDepth),
                     column_major(at<float_e4m3_t>(2), kDepth, kWidth),
                     row_major(at<bfloat16_t>(3), m, kWidth),
                     {.scale_a = {column_major(at<float>(4), ceil_div(m, block_rows), kDepth / 128), block_rows, 128},
                      .scale_b = {column_major(at<float>(5), kDepth / 128, kWidth / 128), 128, 128}}};
    });
  }
}

TEST_F(Preparing, CoversSplitOperands) {
  expect_to_cover([](int m) {
    return Problem{column_major(at<float>(1), m, kDepth),
                   row_major(at<float>(2), kDepth, kWidth),
                   row_major(at<float>(3), m, kWidth),
                   {.precision = Precision::f32x3}};
  });
}

}  // namespace
}  // namespace kukri::test
