// Config::widest: every width of one kernel, wherever its tiles end.
#include <kukri/gemm/launch.hpp>

#include "calls.hpp"
#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::test {
namespace {

using gemm::Config;

class Widths : public FormulaTest {};
RUN_ON(Widths, kGpu, kEmulator);

/// D ends where a tile does, 16 columns into one, or inside a unit of 16 bytes, which makes another kernel.
TEST_P(Widths, EachIsRightAndTakesTheSameKernel) {
  for_each_in_parallel(widest_calls(), [&](Call call) {
    Config& config = *call.config;
    const int step = size_of(call.a.type) == 1 || size_of(call.d.type) == 1 ? 16 : 8;
    const runtime::JitKernel* first = nullptr;
    for (int turn = 0; turn < 64 / step; ++turn) {
      config.tile.n = config.widest - (step * turn);
      const int cols = (2 * config.tile.n) + std::array{0, 16, thorough() ? 5 : 0}.at(turn % 3);
      const int rows = config.tile.m + 16;
      const int batches = GetParam() == kGpu && turn % 4 == 1 ? info.sm_count / 4 : 1;
      const int depth = (turn % 2 == 0 ? 7 : 2) * config.tile.k - 16;
      call.size = {config.swap ? cols : rows, config.swap ? rows : cols, depth, batches};
      Trial trial(device(), call);
      ASSERT_OK(trial.verify()) << call;
      runtime::Requirements needs;
      ASSERT_OK(trial.needs(info, needs));
      if (turn == 0) first = needs.kernels.front();
      EXPECT_TRUE(needs.kernels.front() == first || cols % 8 != 0) << call;
    }
  });
}

TEST_P(Widths, WithNothingToSumOrFewerColumnsThanATile) {
  for_each_in_parallel(widest_calls(), [&](Call call) {
    call.config->tile.n = call.config->widest - 16;
    for (const Size size : {Size{16, 16, 0, 2}, {16, 16, 48, 3}}) {
      call.size = size;
      EXPECT_OK(Trial(device(), call).verify()) << call;
    }
  });
}

TEST(Widest, IsRefusedWhereItCannotServe) {
  const auto refusal = [](Config config, DataType type = DataType::bf16) {
    const gemm::detail::Spec spec{config, {type}, {type, Order::column_major}, {sum_type(type)}};
    return std::string(gemm::detail::check(spec).message());
  };
  for (const std::string& message :
       {refusal({.tile = {128, 120, 64}, .widest = 192}), refusal({.tile = {128, 136, 64}, .widest = 128}),
        refusal({.tile = {128, 96, 64}, .widest = 96}), refusal({.tile = {128, 96, 64}, .widest = -128}),
        refusal({.tile = {128, 104, 128}, .widest = 128}, DataType::e4m3),
        refusal({.tile = {128, 96, 16}, .widest = 128}, DataType::f64),
        refusal({.tile = {128, 96, 64}, .stages = 3, .widest = 128}),
        refusal({.backend = gemm::Backend::ampere, .widest = 128})}) {
    EXPECT_TRUE(message.starts_with("Config::widest")) << message;
  }
}

}  // namespace
}  // namespace kukri::test
