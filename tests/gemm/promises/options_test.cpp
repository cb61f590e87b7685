// What a call asks of the device in cases that only products have.
#include <kukri/gemm/params.hpp>
#include <kukri/runtime.hpp>

#include "promise.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "support/spy.hpp"

namespace kukri::test {
namespace {

bool invited_next = false;  ///< By the last GEMM kernel, the only kind with shared memory.

class Watched : public PromiseTest {
 protected:
  void SetUp() override {
    PromiseTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    ASSERT_OK(start_spying(GetParam()));
    spy.inspect = [](const Kernel& kernel, void** arguments) {
      if (kernel.launch.shared_bytes == 0) return;
      invited_next = static_cast<const gemm::detail::Params*>(*arguments)->enable_pdl;
    };
  }
};
RUN_ON(Watched, kGpu, kEmulator);

// The next call's blocks would wait on the free SMs.
TEST_P(Watched, ACallWithMaxSmsDoesNotLetTheNextStartEarly) {
  Scene scene(device(), kRepacked);
  for (const int sms : {0, 4}) {
    scene.options.max_sms = sms;
    for (const gemm::Config& config : kRoutes) {
      EXPECT_OK(scene.verify(config));
      EXPECT_EQ(invited_next, sms == 0) << runtime::initializer(config);
    }
  }
}

TEST_P(Watched, ARowOfCThatServesAllRowsIsReadWhereItLies) {
  const Scene scene(device(), PlainCall{kDeep});
  gemm::detail::Problem problem = scene.problem();
  problem.options = {.beta = 1, .c = AnyConstView(problem.b.data, DataType::bf16, {kDeep.m, kDeep.n, 0, 1})};
  runtime::Requirements needs;
  ASSERT_OK(runtime::find_requirements<runtime::Matmul>(problem, kWhole, info, needs));
  EXPECT_EQ(needs.workspace.bytes(), 0U);
}

TEST_P(Watched, AnOperandTooLargeToCopyNeedsNoCopy) {
  const AnyConstView a(nullptr, DataType::bf16, {1 << 28, 4096, 0, 1});
  size_t bytes = 1;
  ASSERT_OK(matmul_workspace(a, AnyConstView(nullptr, DataType::bf16, {4096, 8, 8, 1}),
                             AnyView(nullptr, DataType::bf16, {1 << 28, 8, 8, 1}), {}, bytes));
  EXPECT_EQ(bytes, 0U);
}

TEST_P(Watched, AZeroAlphaFollowsNoArrayOfPointers) {
  const Scene scene(device(), {.size = {37, 75, 24, 3}, .a = {.batching = Batching::pointers}, .alpha = 0});
  gemm::detail::Problem problem = scene.problem();
  problem.a.pointers = reinterpret_cast<const void* const*>(uintptr_t{8});
  for (const gemm::Config& config : {kWhole, kPredicated}) {
    ASSERT_OK(scene.d.upload());
    ASSERT_OK(runtime::run<runtime::Matmul>(problem, config));
    EXPECT_OK(scene.check());
  }
}

TEST_P(Watched, AnEmptySumIntoAnArrayOfPointersMapsNoNullAddress) {
  EXPECT_OK(Scene(device(), {.size = {37, 75, 0, 3}, .d = {.batching = Batching::pointers}}).verify(kWhole));
}

}  // namespace
}  // namespace kukri::test
