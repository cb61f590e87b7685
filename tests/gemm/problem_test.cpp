// Bad input is refused, with the argument, the value and the cure. No matrix is touched, so host memory will do.
#include <kukri/gemm/launch.hpp>

#include "support/device.hpp"

namespace kukri::test {
namespace {

class Problem : public ::testing::Test {
 protected:
  [[nodiscard]] ::testing::AssertionResult invalid(const std::string& text) const {
    return refused(gemm::detail::check(problem), StatusCode::invalid_argument, text);
  }

  std::vector<half_t> memory = std::vector<half_t>(4096);
  gemm::detail::Problem problem{
      row_major(memory.data(), 8, 16), column_major(&memory[1024], 16, 24), row_major(&memory[2048], 8, 24), {}};
};

TEST_F(Problem, ExtentsMustAgree) {
  EXPECT_OK(gemm::detail::check(problem));
  problem.d.cols = 16;
  EXPECT_TRUE(invalid("D is 8 x 16, but the product of A and B is 8 x 24"));
  problem.b.rows = 15;
  EXPECT_TRUE(invalid("A is 8 x 16 and B is 15 x 24"));
  problem.a.rows = -1;
  EXPECT_TRUE(invalid("A is -1 x 16"));
  problem.a.rows = int64_t{1} << 31;
  EXPECT_TRUE(invalid("from 0 to 2147483647"));
}

TEST_F(Problem, AnInputHasOneBatchOrAsManyAsD) {
  problem.d = problem.d.batched(3, 192);
  problem.a = problem.a.batched(3, 128);
  EXPECT_OK(gemm::detail::check(problem));
  problem.b = problem.b.batched(2, 384);
  EXPECT_TRUE(invalid("B has a batch count of 2: it needs D's 3"));
}

TEST_F(Problem, OnlyUnusedOperandsMayBeNull) {
  problem.a.data = nullptr;
  EXPECT_TRUE(invalid("A is a null pointer"));
  problem.options.alpha = 0;
  EXPECT_OK(gemm::detail::check(problem));
  problem.options.beta = 1;
  EXPECT_TRUE(invalid("options.c must be 8 x 24"));
  problem.d = {nullptr, DataType::f16, problem.d.batched(0, 0)};
  EXPECT_OK(gemm::detail::check(problem));
}

TEST_F(Problem, PointersAreAlignedToTheirElements) {
  problem.d.data = static_cast<char*>(problem.d.data) + 1;
  EXPECT_TRUE(invalid("must be a multiple of 2"));
}

TEST_F(Problem, DMustNotOverlapItself) {
  problem.d.row_stride = 23;
  EXPECT_TRUE(invalid("D overlaps itself"));
  problem.d.row_stride = 48;
  problem.d = problem.d.batched(2, 24);  // Side by side, as attention heads are.
  EXPECT_OK(gemm::detail::check(problem));
  problem.d.batch_stride = 0;
  EXPECT_TRUE(invalid("D overlaps itself"));
}

TEST_F(Problem, OnlyCMayBeD) {
  problem.options = {.beta = 1, .c = problem.d};
  EXPECT_OK(gemm::detail::check(problem));
  problem.options.c.data = &memory[2049];
  EXPECT_TRUE(invalid("C at"));
  problem.a.data = &memory[2000];
  EXPECT_TRUE(invalid("A at"));
}

TEST_F(Problem, OtherOutputsOverlapNoTermButTheirTwin) {
  const auto second = row_major(&memory[3072], 8, 24);
  problem.options = {.beta = 1, .c = second, .pre_activation = second};
  EXPECT_OK(gemm::detail::check(problem));
  problem.options.bias = second.block(0, 0, 1, 24);
  EXPECT_TRUE(invalid("overlaps options.pre_activation"));
  float both = 0;
  problem.options = {.amax = &both, .scale_d = &both};
  EXPECT_TRUE(invalid("overlaps options.amax"));
}

TEST_F(Problem, BlocksOfOneMatrixDoNotOverlap) {
  const auto whole = column_major(memory.data(), 64, 64);
  EXPECT_OK(
      gemm::detail::check({whole.block(16, 0, 48, 16), whole.block(0, 16, 16, 48), whole.block(16, 16, 48, 48), {}}));
}

TEST_F(Problem, AnImpossibleConfigIsRefusedByField) {
  size_t bytes = 0;
  const auto names = [&](const gemm::Config& config, const char* text) {
    return refused(gemm::detail::workspace_bytes(problem, config, {}, bytes), StatusCode::unsupported, text);
  };
  EXPECT_OK(gemm::detail::workspace_bytes(problem, {}, {}, bytes));
  EXPECT_TRUE(names({.tile = {0, 128, 64}}, "Config::tile.m"));
  EXPECT_TRUE(
      names({.tile = {128, 100, 64}}, "Config::tile.n must be one of 8, 16, ... 256; found tile {128, 100, 64}"));
  EXPECT_TRUE(names({.tile = {128, 128, 48}}, "Config::tile.k"));
  EXPECT_TRUE(names({.cluster = {4, 4}}, "Config::cluster"));
  EXPECT_TRUE(names({.stages = 1}, "Config::stages"));
  EXPECT_TRUE(names({.stages = 8}, "Config::stages is more than shared memory holds"));
  EXPECT_TRUE(names({.tile = {256, 256, 64}}, "registers"));
  EXPECT_TRUE(names({.tile = {128, 256, 256}}, "lower tile.k"));
  EXPECT_TRUE(names({.slices = 300}, "slices 300"));
  problem.b.type = DataType::bf16;
  EXPECT_TRUE(names({}, "found A f16, B bf16"));
}

}  // namespace
}  // namespace kukri::test
