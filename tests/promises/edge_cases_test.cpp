// Inputs that GEMM libraries are known to get wrong: tiny, packed, empty, shared, poisoned and very many.
#include "promise.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::test {
namespace {

using enum DataType;

constexpr Order kOrders[] = {Order::row_major, Order::column_major};

PlainCall packed(Size size, DataType type) {
  return {size,
          {.type = type, .padded = false},
          {.type = type, .order = Order::column_major, .padded = false},
          {.type = type, .padded = false}};
}

using EdgeCases = PromiseTest;
RUN_ON(EdgeCases, kGpu, kEmulator);

using GpuEdgeCases = PromiseTest;
RUN_ON(GpuEdgeCases, kGpu);

TEST_P(EdgeCases, PackedOddSizesInEveryOrderAndMisalignedPointers) {
  std::vector<PlainCall> calls;
  for (const Size size : {Size{2, 4, 3}, Size{1, 105, 107}}) {
    for (int orders = 0; orders < 4; ++orders) {
      PlainCall& call = calls.emplace_back(packed(size, f16));
      call.a.order = kOrders[orders % 2];
      call.b.order = kOrders[orders / 2];
    }
  }
  PlainCall& shifted = calls.emplace_back(packed({64, 64, 64}, f16));
  shifted.a.offset = shifted.b.offset = 1;
  verify_planned(calls);
}

TEST_P(EdgeCases, ABatchStrideOfZeroSharesOneMatrix) {
  std::vector<PlainCall> calls(2, packed({96, 256, 224, 8}, bf16));
  calls[0].a.batching = calls[1].b.batching = Batching::zero_stride;
  verify_planned(calls);
}

TEST_P(EdgeCases, AnEmptySumIsZeroAndAnEmptyDIsNoWork) {
  std::vector<PlainCall> calls(2, packed({1, on_gpu() ? 43200 : 432, 0, 10}, f32));
  calls[1].c = calls[1].d;
  calls[1].beta = 2;
  for (const Size size : {Size{0, 8, 8}, Size{8, 0, 8}, Size{8, 8, 8, 0}}) calls.push_back(packed(size, f32));
  verify_planned(calls);
}

TEST_P(EdgeCases, NansAndInfinitiesInCStayOutWhenBetaIsZero) {
  std::vector<PlainCall> calls;
  for (const bool in_place : {true, false}) {
    for (const DataType type : {f16, bf16, f32}) {
      PlainCall& call = calls.emplace_back(packed({65, 67, 64}, type));
      call.alpha = 0.5;
      if (!in_place) call.c = call.d;
    }
  }
  verify_planned(calls);
}

TEST_P(EdgeCases, AAndBAreNotReadWhenAlphaIsZeroOrKIs) {
  const Placement listed{.batching = Batching::pointers};
  verify_on_every_route({{.size = kDeep, .alpha = 0},
                         {.size = kDeep, .a = {.offset = 1}, .alpha = 0, .beta = 2},
                         {.size = {37, 75, 0, 3}, .d = listed},
                         {.size = {37, 75, 9, 3}, .a = listed, .d = listed, .alpha = 0, .beta = 2}});

  Scene scene(device(), {.size = kDeep, .alpha = 0, .beta = 2});
  gemm::detail::Problem problem = scene.problem();
  problem.a.data = problem.b.data = nullptr;
  ASSERT_OK(runtime::run<runtime::Matmul>(problem, kSliced));
  EXPECT_OK(scene.check());
}

TEST_P(GpuEdgeCases, MoreBatchesThanAGridHasRows) {
  std::vector<PlainCall> calls;
  for (const int batches : {65535, 65536, 70001}) {
    for (const DataType type : {f32, f16}) calls.push_back(packed({16, 16, 8, batches}, type));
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
