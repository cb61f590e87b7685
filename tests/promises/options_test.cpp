// What a call asks of the device under max_sms and workspace, and that a refused call asks nothing.
#include <gmock/gmock.h>

#include <kukri/gemm/params.hpp>
#include <kukri/runtime.hpp>

#include "promise.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "support/spy.hpp"

namespace kukri::test {
namespace {

using ::testing::Each;
using ::testing::IsEmpty;
using ::testing::Le;

bool invited_next = false;  ///< By the last GEMM kernel, the only kind with shared memory.

class Watched : public PromiseTest {
 protected:
  static constexpr size_t kGuardBytes = 4096;

  /// Repacks A, B and C.
  static constexpr PlainCall kAwkward{.size = kDeep,
                                      .a = {.offset = 1},
                                      .b = {.order = Order::column_major, .padded = false},
                                      .c = Placement{.step = 2},
                                      .beta = 1};
  /// For the planner, which must then copy A, and needs no kernel for C.
  static constexpr PlainCall kStrided{.size = {5, 24, 2051}, .a = {.step = 2}};

  void SetUp() override {
    PromiseTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    ASSERT_OK(start_spying(GetParam()));
    spy.inspect = [](const Kernel& kernel, void** arguments) {
      if (kernel.launch.shared_bytes == 0) return;
      invited_next = static_cast<const gemm::detail::Params*>(*arguments)->invites_next;
    };
  }

  static void expect_refused(const Scene& scene, const Status& status, StatusCode code, const std::string& text) {
    EXPECT_TRUE(refused(status, code, text));
    EXPECT_THAT(spy.grids, IsEmpty()) << text;
    std::vector<uint8_t> bytes;
    EXPECT_OK(scene.d.download(bytes));
    EXPECT_TRUE(bytes == scene.d.image()) << "D was written";
  }

  /// `bytes` is what the call borrows by itself, and the least that it accepts. It uses no more.
  void expect_workspace(Scene& scene, const std::optional<gemm::Config>& config, size_t bytes) const {
    ASSERT_GT(bytes, 0U);
    spy.forget();
    scene.options.workspace = {};
    ASSERT_OK(scene.verify(config));
    EXPECT_THAT(spy.borrowed, ::testing::ElementsAre(bytes));
    EXPECT_EQ(spy.unreturned, 0);

    // Aligned to 16 bytes and no more, and full of NaNs.
    constexpr size_t kStart = kGuardBytes + 16;
    const DeviceVector<uint8_t> memory(device(), kStart + bytes + kGuardBytes, 0xff);
    spy.forget();
    ASSERT_OK(scene.d.upload());
    for (const Workspace bad : {Workspace{memory.data() + kStart, bytes - 1}, Workspace{memory.data() + 8, bytes}}) {
      scene.options.workspace = bad;
      expect_refused(scene, scene.run(config), StatusCode::invalid_argument, "needs " + std::to_string(bytes));
    }
    scene.options.workspace = {memory.data() + kStart, bytes};
    EXPECT_OK(scene.verify(config));
    EXPECT_THAT(spy.borrowed, IsEmpty());
    const std::vector<uint8_t> after = memory.download();
    EXPECT_EQ(std::count(after.begin(), after.begin() + kStart, 0xff), kStart);
    EXPECT_EQ(std::count(after.end() - kGuardBytes, after.end(), 0xff), kGuardBytes);
  }
};
RUN_ON(Watched, kGpu, kEmulator);

TEST_P(Watched, NoLaunchHasMoreBlocksThanMaxSms) {
  PlainCall call = kAwkward;
  call.size = {130, 140, 523};
  Scene scene(device(), call);
  for (const int sms : {1, 2, 4, 7}) {
    scene.options.max_sms = sms;
    for (const gemm::Config& config : kRoutes) {
      if (sms < config.cluster.k) continue;
      SCOPED_TRACE(runtime::initializer(config));
      spy.forget();
      EXPECT_OK(scene.verify(config));
      EXPECT_THAT(spy.grids, ::testing::AllOf(::testing::Not(IsEmpty()), Each(Le(sms))));
      EXPECT_FALSE(invited_next) << "the next call's blocks would wait on the free SMs";
    }
  }
}

TEST_P(Watched, ThePlannerKeepsToMaxSms) {
  Scene scene(device(), kStrided);
  for (const int sms : {1, 3, 1000000}) {
    scene.options.max_sms = sms;
    spy.forget();
    EXPECT_OK(scene.verify());
    EXPECT_THAT(spy.grids, ::testing::AllOf(::testing::Not(IsEmpty()), Each(Le(sms))));
  }
}

TEST_P(Watched, TheSizeOfTheWorkspaceIsExact) {
  Scene planned(device(), kStrided);
  size_t bytes = 0;
  ASSERT_OK(matmul_workspace(planned.a.view(), planned.b.view(), planned.d.view(), {}, bytes));
  EXPECT_THAT(spy.grids, IsEmpty());
  expect_workspace(planned, {}, bytes);

  for (const PlainCall& call : {kAwkward, PlainCall{kDeep}}) {
    Scene scene(device(), call);
    for (const gemm::Config& config : {kSliced, kStreamed}) {
      SCOPED_TRACE(runtime::initializer(config));
      runtime::Requirements needs;
      ASSERT_OK(runtime::find_requirements<runtime::Matmul>(scene.problem(), config, info, needs));
      expect_workspace(scene, config, needs.workspace.bytes());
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

TEST_P(Watched, BadInputIsRefusedBeforeAnyLaunch) {
  const Scene scene(device(), kAwkward);
  const auto expect = [&](StatusCode code, const char* text, auto spoil) {
    gemm::detail::Problem problem = scene.problem();
    spoil(problem);
    expect_refused(scene, matmul(problem.a, problem.b, problem.d, problem.options), code, text);
  };
  using enum StatusCode;
  using P = gemm::detail::Problem&;
  expect(invalid_argument, "B is 522 x 75", [](P p) { --p.b.rows; });
  expect(invalid_argument, "from 0 to 2147483647", [](P p) { p.a.rows = p.d.rows = kMaxExtent + 1; });
  expect(invalid_argument, "B is a null pointer", [](P p) { p.b.data = nullptr; });
  expect(invalid_argument, "D overlaps itself", [](P p) { p.d.row_stride = 0; });
  expect(invalid_argument, "overlaps D", [](P p) { p.a.data = p.d.data; });
  expect(invalid_argument, "options.c must be 37 x 75", [](P p) { p.options.c = {}; });
  expect(invalid_argument, "options.max_sms is -1", [](P p) { p.options.max_sms = -1; });
  expect(invalid_argument, "array of pointers", [](P p) { p.a.pointers = static_cast<const void* const*>(p.a.data); });
  expect(unsupported, "found A bf16, B f16", [](P p) { p.b.type = DataType::f16; });
  expect(invalid_argument, "it must be real", [](P p) { p.options.c.type = DataType::c64; });
  expect(invalid_argument, "needs f16 inputs", [](P p) { p.options.precision = Precision::f16_sums; });
  expect(out_of_memory, "copies of the operands would take", [](P p) {
    p.options.batch_invariant = true;  // Or the planner would turn to a kernel that needs no copies.
    p.a = {p.a.data, p.a.type, {37, kMaxExtent, 0, 0, 9, 1}};
    p.b = {p.b.data, p.b.type, {kMaxExtent, 75, 0, 0}};
    p.d = p.d.batched(9, 1 << 20);
    p.options.beta = 0;
  });
}

}  // namespace
}  // namespace kukri::test
