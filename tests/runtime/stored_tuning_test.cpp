// The tuning file that the first release wrote.
#include <filesystem>

#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "stored/tuned_calls.hpp"
#include "support/fake_platform.hpp"
#include "support/gemm_case.hpp"
#include "support/runtime.hpp"

namespace kukri::test {
namespace {

std::filesystem::path stored_file() { return std::filesystem::path(__FILE__).parent_path() / "../stored/tuning.json"; }

using StoredTuning = FakePlatformTest;

TEST_F(StoredTuning, EachEntryDecidesItsCall) {
  ASSERT_OK(load_tuning(stored_file().c_str()));
  for (const auto& [problem, tuned] : tuned_calls()) {
    SCOPED_TRACE(runtime::initializer(tuned));
    gemm::Config planned;
    gemm::Config found;
    ASSERT_OK(runtime::choose_config(problem, fake.info, planned));
    ASSERT_OK(runtime::choose<runtime::Matmul>(problem, fake.info, found));
    EXPECT_NE(planned, tuned);
    EXPECT_EQ(found, tuned);
    EXPECT_OK(run(problem));
  }
}

class StoredTuningProducts : public RuntimeTest {
 protected:
  void TearDown() override {
    runtime::reset_tuning();
    RuntimeTest::TearDown();
  }
};
RUN_ON(StoredTuningProducts, kGpu, kEmulator);

TEST_P(StoredTuningProducts, AreRight) {
  if (GetParam() == kGpu && info.sm_count != 132) GTEST_SKIP() << "the file is for a GPU with 132 SMs";
  ASSERT_OK(load_tuning(stored_file().c_str()));
  GemmCase test(device(), {.b = {.order = Order::column_major}}, {48, 256, 64});
  gemm::Config found;
  ASSERT_OK(runtime::choose<runtime::Matmul>(test.problem(), info, found));
  EXPECT_EQ(found, tuned_calls().front().config);
  EXPECT_OK(test.verify([&] { return matmul(test.a.view(), test.b.view(), test.d.view()); }));
}

}  // namespace
}  // namespace kukri::test
