// Inputs that GEMM libraries are known to get wrong: shared, missing and very many.
#include "promise.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::test {
namespace {

using enum DataType;

using EdgeCases = PromiseTest;
RUN_ON(EdgeCases, kGpu, kEmulator);

using GpuEdgeCases = PromiseTest;
RUN_ON(GpuEdgeCases, kGpu);

TEST_P(EdgeCases, ABatchStrideOfZeroSharesOneMatrix) {
  std::vector<PlainCall> calls(2, packed_call({96, 256, 224, 8}, bf16));
  calls[0].a.batching = calls[1].b.batching = Batching::zero_stride;
  verify_planned(calls);
}

TEST_P(EdgeCases, AAndBMayBeNullWhenAlphaIsZero) {
  Scene scene(device(), {.size = kDeep, .alpha = 0, .beta = 2});
  gemm::detail::Problem problem = scene.problem();
  problem.a.data = problem.b.data = nullptr;
  ASSERT_OK(runtime::run<runtime::Matmul>(problem, kSliced));
  EXPECT_OK(scene.check());
}

TEST_P(GpuEdgeCases, MoreBatchesThanAGridHasRows) {
  std::vector<PlainCall> calls;
  for (const int batches : {65535, 65536, 70001}) {
    for (const DataType type : {f32, f16}) calls.push_back(packed_call({16, 16, 8, batches}, type));
  }
  verify_planned(calls);
}

TEST_P(GpuEdgeCases, EveryConfigurationThatThePlannerConsiders) {
  constexpr Size kSize{128, 256, 512};
  const Scene scene(device(), {kSize});
  for (const gemm::Config& config : runtime::candidate_configs(scene.problem(), info)) {
    EXPECT_OK(scene.verify(config)) << runtime::initializer(config);
  }
  // Adding C makes each a new kernel.
  for_each_in_parallel(one_of_each_kind(scene.problem()), [&](const gemm::Config& config) {
    EXPECT_OK(Scene(device(), {.size = kSize, .beta = 1}).verify(config)) << runtime::initializer(config);
  });
}

}  // namespace
}  // namespace kukri::test
