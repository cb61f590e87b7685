// What the template front checks on the host, with no kernel to compile.
#include <kukri/conv/check.hpp>

#include "support/device.hpp"

namespace kukri::test {
namespace {

TEST(ConvCorners, ASecondOutputOfAFunctorMayNotOverlapATensor) {
  constexpr int kElements = 4 * 4 * 4;
  float memory[4][kElements];
  const conv::detail::Problem problem{Pass::forward,
                                      channels_last(memory[0], 1, {4, 4}, 4),
                                      channels_last(memory[1], 4, {3, 1}, 4),
                                      channels_first(memory[2], 1, 4, {4, 4}),
                                      {.padding = {1, 0}},
                                      {}};
  ASSERT_OK(conv::detail::check(problem));
  const auto check_at = [&](float* first) {
    gemm::detail::BoundOperands operands;
    operands.add("the operand", {epilogue::Role::second_output, DataType::f32}, row_major(first, 16, 4));
    return conv::detail::check_operands(problem, operands);
  };
  EXPECT_TRUE(refused(check_at(memory[0]), StatusCode::invalid_argument, "x at"));
  EXPECT_TRUE(refused(check_at(memory[1] + 4), StatusCode::invalid_argument, "w at"));
  EXPECT_TRUE(refused(check_at(memory[2] + 4), StatusCode::invalid_argument, "y at"));
  EXPECT_OK(check_at(memory[3]));
}

}  // namespace
}  // namespace kukri::test
