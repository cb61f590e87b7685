// Workspace queries, preparing a range of M, forbidding compiles, and the cost of a warm call.
#include <gmock/gmock.h>

#include <new>
#include <numeric>

#include "bench/planner/sweep.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "support/fake_platform.hpp"
#include "support/gemm_case.hpp"
#include "support/parallel.hpp"

namespace {
thread_local size_t allocations = 0;
}

// Not inlined, or the compiler would warn that free() meets a pointer from new.
[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  if (void* const memory = std::malloc(std::max<size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<size_t>(bytes, 1));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace kukri::test {
namespace {

using gemm::detail::Problem;

size_t workspace_of(const Problem& problem) {
  size_t bytes = 1;
  EXPECT_OK(matmul_workspace(problem.a, problem.b, problem.d, problem.options, bytes));
  return bytes;
}

Status prepare(const Problem& problem, int64_t min_rows, size_t& bytes) {
  return prepare_matmul(problem.a, problem.b, problem.d, problem.options, min_rows, bytes);
}

using Serving = FakePlatformTest;

TEST_F(Serving, TheWorkspaceQueryIsExactAndDoesNoWork) {
  std::vector<Problem> problems{linear(100, 200, 301), linear(64, 64, 1 << 20)};
  for (Problem& problem : problems) problem.options.workspace = {nowhere(4), workspace_of(problem)};
  EXPECT_EQ(workspace_of(linear(0, 8, 9)), 0U);
  EXPECT_EQ(workspace_of(linear(64, 64, 64)), 0U);
  EXPECT_EQ(fake.compiles + fake.launches, 0);
  for (Problem& problem : problems) {
    ASSERT_GT(problem.options.workspace.bytes, 0U);
    EXPECT_OK(run(problem));
    --problem.options.workspace.bytes;
    EXPECT_TRUE(refused(run(problem), StatusCode::invalid_argument, "options.workspace"));
  }
}

TEST_F(Serving, NullPointersCountAsAligned) {
  constexpr int kSide = 4096;  // Large enough that an unaligned A is copied.
  Problem problem =
      linear(kSide, kSide, kSide, {.beta = 1, .c = row_major(static_cast<float*>(nullptr), kSide, kSide)});
  problem.a.data = problem.b.data = problem.d.data = nullptr;
  EXPECT_EQ(workspace_of(problem), 0U);
  problem.a.data = nowhere(1) + 1;
  EXPECT_EQ(workspace_of(problem), size_t{kSide} * kSide * 2);
  problem.b.rows = 65;
  size_t bytes = 0;
  EXPECT_TRUE(refused(matmul_workspace(problem.a, problem.b, problem.d, {}, bytes), StatusCode::invalid_argument,
                      "B needs as many rows"));
}

TEST_F(Serving, PreparingCoversEveryRowCountWithTheLargestWorkspace) {
  constexpr int kRows = 1500;
  size_t prepared = 0;
  ASSERT_OK(prepare(linear(kRows, 1024, 16384), 0, prepared));
  EXPECT_EQ(fake.launches, 0);
  forbid_compiling(true);
  size_t most = 0;
  for (int m = 0; m <= kRows; ++m) {
    const Problem problem = linear(m, 1024, 16384, {.workspace = {nowhere(4), prepared}});
    ASSERT_OK(run(problem)) << m;
    most = std::max(most, workspace_of(problem));
  }
  EXPECT_EQ(prepared, most);
}

TEST_F(Serving, PreparingCoversColumnsAndBatchesInPlaceAndPackedAnew) {
  constexpr int kRows = 200;
  const auto batch = [](int m, int leading_a, int leading_d) {
    return Problem{column_major(nowhere(1), m, 512, leading_a).batched(3, leading_a * 512),
                   column_major(nowhere(2), 512, 96),
                   column_major(nowhere(3), m, 96, leading_d).batched(3, leading_d * 96),
                   {}};
  };
  size_t prepared = 0;
  ASSERT_OK(prepare(batch(kRows, kRows, kRows), 1, prepared));
  EXPECT_GE(prepared, workspace_of(batch(kRows - 1, kRows - 1, kRows)));
  EXPECT_GT(prepared, 0U);
  forbid_compiling(true);
  for (int m = 1; m <= kRows; ++m) {
    for (Problem problem : {batch(m, m, m), batch(m, kRows, m), batch(m, m, kRows), batch(m, kRows, kRows)}) {
      problem.options.workspace = {nowhere(4), prepared};
      ASSERT_OK(run(problem)) << m;
    }
  }
}

TEST_F(Serving, PreparingRefusesABadRangeAtOnce) {
  size_t bytes = 0;
  EXPECT_TRUE(refused(prepare(linear(8, 8, 8), 9, bytes), StatusCode::invalid_argument, "min_rows is 9"));
  EXPECT_TRUE(refused(prepare(linear(8, 8, 8), -1, bytes), StatusCode::invalid_argument, "min_rows is -1"));
  EXPECT_TRUE(refused(prepare(linear(kMaxExtent, 8, 8), 1, bytes), StatusCode::unsupported, "in parts"));
  EXPECT_EQ(fake.compiles, 0);
}

TEST_F(Serving, ASweepOfMNeedsFewKernels) {
  for (const auto& [n, k] : {std::pair(4096, 4096), {1536, 8960}, {2304, 9216}, {28672, 4096}, {768, 3072}}) {
    runtime::Requirements needs;
    ASSERT_OK(runtime::find_requirements_of_rows(linear(8192, n, k), 1, {}, needs));
    EXPECT_LE(needs.kernels.size(), 20U) << n << " x " << k;
  }
  for (const char* const name : {"8192 3072 4096 1 bf16 rr full", "8192 3072 4096 1 e4m3 rc full block",
                                 "8192 3072 4096 1 s8 rc full", "8192 3072 4096 1 bf16 rc full swiglu"}) {
    runtime::Requirements needs;
    ASSERT_OK(runtime::find_requirements_of_rows(bench::read_case(name), 1, {}, needs));
    EXPECT_LE(needs.kernels.size(), 20U) << name;
  }
}

TEST_F(Serving, AnUnalignedProductIsCopiedOnlyIfItIsLarge) {
  EXPECT_EQ(workspace_of(linear(80, 80, 21)), 0U);
  EXPECT_GE(workspace_of(linear(4096, 4096, 4095)), size_t{2} * 4096 * 4095 * 2);
}

TEST_F(Serving, AForbiddenCompileNamesTheKernelAndLaunchesNothing) {
  forbid_compiling(true);
  const Status status = run(linear(64, 64, 64));
  EXPECT_EQ(status.code(), StatusCode::compile_failed);
  EXPECT_THAT(status.message(), ::testing::ContainsRegex("tile = .* A bf16:row, B bf16:column.*forbid_compiling"));
  EXPECT_EQ(fake.compiles + fake.launches, 0);

  forbid_compiling(false);
  ASSERT_OK(run(linear(64, 64, 64)));
  forbid_compiling(true);
  restart();
  EXPECT_OK(run(linear(64, 64, 64))) << "from the cache on disk";
}

TEST_F(Serving, TheEnvironmentForbidsCompilingUntilTheProgramSaysOtherwise) {
  no_compile_variable.set("yes");
  EXPECT_TRUE(refused(run(linear(8, 8, 8)), StatusCode::invalid_argument, "KUKRI_NO_COMPILE is 'yes'"));
  no_compile_variable.set("1");
  EXPECT_TRUE(refused(run(linear(8, 8, 8)), StatusCode::compile_failed, "KUKRI_NO_COMPILE forbids"));
  runtime::Compiled compiled;
  EXPECT_TRUE(refused(runtime::compile_for_gpu("", 90, compiled), StatusCode::compile_failed, "forbids"));
  forbid_compiling(false);
  EXPECT_OK(run(linear(8, 8, 8)));
}

TEST_F(Serving, AWarmCallAllocatesNothing) {
  for (const Problem& problem : {linear(512, 512, 512), linear(100, 200, 301), linear(64, 64, 1 << 20)}) {
    const size_t cold = allocations;
    ASSERT_OK(run(problem));
    const size_t warm = allocations;
    const bool ok = run(problem).ok();
    EXPECT_EQ(allocations, warm);
    EXPECT_GT(warm, cold);
    EXPECT_TRUE(ok);
  }
}

TEST_F(Serving, ARememberedChoiceIsThePlanners) {
  const std::function<void(Problem&, DeviceInfo&)> changes[] = {
      [](Problem&, DeviceInfo&) {},
      [](Problem& problem, DeviceInfo&) { problem.options.alpha = 0; },
      [](Problem& problem, DeviceInfo&) { problem.options.batch_invariant = true; },
      [](Problem& problem, DeviceInfo&) { problem.options.max_sms = 7; },
      [](Problem& problem, DeviceInfo&) { problem.options.precision = Precision::f16_sums; },
      [](Problem& problem, DeviceInfo&) { problem.a.type = problem.b.type = DataType::f32; },
      [](Problem& problem, DeviceInfo&) { problem.a.data = nowhere(1) + 1; },
      [](Problem& problem, DeviceInfo&) { problem.a.pointers = reinterpret_cast<const void* const*>(nowhere(1)); },
      [](Problem& problem, DeviceInfo&) { problem.b.batch_stride = 0; },
      [](Problem& problem, DeviceInfo&) { problem.d.type = DataType::f32; },
      [](Problem& problem, DeviceInfo&) { problem.d.data = nowhere(3) + 1; },
      [](Problem& problem, DeviceInfo&) { problem.d.col_stride = problem.d.rows * (problem.d.row_stride = 1); },
      [](Problem&, DeviceInfo& device) { device.sm_count = 20; },
      [](Problem&, DeviceInfo& device) { device.capability = 80; },
  };
  for (int pass = 0; pass < 2; ++pass) {
    for (const auto [m, n, k, batches] : {Size{16, 4096, 4096, 2}, Size{200, 136, 9000, 3}, Size{3000, 2000, 64, 2}}) {
      for (const auto& change : changes) {
        const Problem one = linear(m, n, k);
        Problem problem{
            one.a.batched(batches, m * k), one.b.batched(batches, k * n), one.d.batched(batches, m * n), {}};
        problem.a.type = problem.b.type = DataType::f16;
        DeviceInfo device;
        change(problem, device);
        gemm::Config planned;
        runtime::Plan<runtime::Matmul> found;
        ASSERT_OK(runtime::choose_config(problem, device, planned));
        ASSERT_OK(runtime::find_plan<runtime::Matmul>(problem, device, found));
        EXPECT_EQ(found.config, planned) << "M = " << m << ", change " << &change - changes;
      }
    }
  }
}

TEST_F(Serving, ThreadsThatRaceCompileEachKernelOnce) {
  std::vector<int> rows(600);
  std::iota(rows.begin(), rows.end(), 1);
  for_each_in_parallel(rows, [](int m) { EXPECT_OK(run(linear(m, 2048, 2048))); });
  runtime::Requirements needs;
  ASSERT_OK(runtime::find_requirements_of_rows(linear(rows.back(), 2048, 2048), 1, {}, needs));
  EXPECT_EQ(fake.compiles, static_cast<int>(needs.kernels.size()));
}

class Prepared : public RuntimeTest {
 protected:
  void TearDown() override {
    runtime::set_compiling_forbidden(std::nullopt);
    RuntimeTest::TearDown();
  }
};
RUN_ON(Prepared, kGpu, kEmulator);

TEST_P(Prepared, CallsAreRightWithNoCacheOrCompiler) {
  constexpr int kRows = 5;
  const auto unaligned = [&](int m) {
    return GemmCase(device(), {DataType::s8, m, 27}, {DataType::s8, 27, 24, Order::column_major},
                    {DataType::s32, m, 24});
  };
  size_t bytes = 0;
  ASSERT_OK(prepare(unaligned(kRows).problem(), 1, bytes));
  ASSERT_GT(bytes, 0U);
  const testing::Buffer workspace(device(), bytes);
  forbid_compiling(true);
  const ScopedVariable cache("KUKRI_CACHE_DIR", "/dev/null/none");
  for (int m = 1; m <= kRows; ++m) {
    GemmCase test = unaligned(m);
    EXPECT_OK(test.verify([&] {
      return matmul(test.a.view(), test.b.view(), test.d.view(), {.workspace = {workspace.data(), bytes}});
    })) << m;
  }
}

}  // namespace
}  // namespace kukri::test
