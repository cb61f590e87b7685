// The utilities that need no device.
#include <cutlass/util/command_line.h>
#include <cutlass/util/host_tensor.h>
#include <cutlass/util/reference/host/gemm.h>
#include <cutlass/util/reference/host/tensor_compare.h>
#include <cutlass/util/reference/host/tensor_copy.h>
#include <cutlass/util/reference/host/tensor_fill.h>
#include <cutlass/util/reference/host/tensor_norm.h>
#include <cutlass/util/tensor_view_io.h>
#include <gmock/gmock.h>

#include <set>

namespace cutlass {
namespace {

using namespace reference::host;
using Row = layout::RowMajor;
using Column = layout::ColumnMajor;

template <class Tensor>
std::string text_of(const Tensor& tensor) {
  std::ostringstream out;
  out << tensor.host_view();
  return out.str();
}

TEST(CompatFills, LeaveGapsAlone) {
  HostTensor<int8_t, Row> tensor({2, 3}, Row(4), false);
  EXPECT_FALSE(tensor.device_backed());
  BlockFillSequential(tensor.host_data(), tensor.capacity(), -2, 9);
  EXPECT_EQ(text_of(tensor), "9, 7, 5,\n1, -1, -3");
  TensorFillSequential(tensor.host_view(), 1);
  EXPECT_EQ(text_of(tensor), "1, 3, 5,\n2, 4, 6");
  TensorFillIdentity(tensor.host_view());
  EXPECT_EQ(text_of(tensor), "1, 0, 0,\n0, 1, 0");
  TensorFill(tensor.host_view());
  EXPECT_EQ(TensorNorm(tensor.host_view()), 0);
  EXPECT_EQ(tensor.host_data(3), 3);
}

TEST(CompatFills, DrawFromTheirDistributions) {
  HostTensor<half_t, Row> rows({100, 100}, false);
  HostTensor<half_t, Column> columns({100, 100}, false);
  TensorFillRandomUniform(rows.host_view(), 7, 1_hf, -0.5_hf, 1);
  EXPECT_THAT(std::set<float>(rows.host_data(), rows.host_data() + rows.size()),
              ::testing::ElementsAre(-0.5, 0, 0.5, 1));
  TensorFillRandomUniform(columns.host_view(), 7, 1, -0.5, 1);
  EXPECT_TRUE(TensorEquals(rows.host_view(), columns.host_view()));
  TensorFillRandomUniform(columns.host_view(), 8, 1, -0.5, 1);
  EXPECT_TRUE(TensorNotEquals(rows.host_view(), columns.host_view()));
  TensorFillRandomGaussian(rows.host_view(), 7, 3, 4);
  EXPECT_NEAR(TensorNorm(rows.host_view()), 500, 15);
}

TEST(CompatComparisons, SeeExtentsNansAndSmallErrors) {
  HostTensor<float, Row> x({2, 2}, false);
  HostTensor<half_t, Column> y({2, 3}, false);
  TensorFill(y.host_view(), 100);
  TensorCopy(x.host_view(), y.host_view());
  EXPECT_FALSE(TensorEquals(x.host_view(), y.host_view()));
  y.resize({2, 2}, false);
  EXPECT_TRUE(TensorEquals(x.host_view(), y.host_view()));
  x.at({1, 0}) = 101;
  EXPECT_TRUE(TensorRelativelyEquals(x.host_view(), y.host_view(), 0.01_hf, 1e-6));
  EXPECT_FALSE(TensorRelativelyEquals(x.host_view(), y.host_view(), 0.001, 1e-6));
  x.at({1, 0}) = NAN;
  EXPECT_FALSE(TensorRelativelyEquals(x.host_view(), x.host_view(), 1, 1));
}

TEST(CompatReference, MultipliesInTheAccumulatorsType) {
  const half_t a[] = {2048_hf, 1_hf, 1_hf, 1_hf, 2_hf, 3_hf};
  const half_t b[] = {1_hf, 1_hf, 1_hf};
  float c[] = {NAN, NAN};
  Gemm<half_t, Row, half_t, Column, float, Row, float, half_t>()({2, 1, 3}, 1, {a, 3}, {b, 3}, 0, {c, 1});
  EXPECT_THAT(c, ::testing::ElementsAre(2048, 6));
  float d[2] = {};
  Gemm<half_t, Row, half_t, Column, float, Row, float, float>()({2, 1, 3}, 2, {a, 3}, {b, 3}, -1, {c, 1}, {d, 1}, 10);
  EXPECT_THAT(d, ::testing::ElementsAre(2072, 26));
}

TEST(CompatHostTensor, RefusesNegativeExtents) {
  EXPECT_THROW((HostTensor<float, Row>({-1, 4}, false)), std::invalid_argument);
}

TEST(CompatCommandLine, ReadsFlagsAndValues) {
  const char* words[] = {"program", "--help", "--m=1",         "--m=12", "--alpha=0.5",
                         "file",    "--k=x",  "--check=false", "--o=a b"};
  const CommandLine line(9, words);
  EXPECT_TRUE(line.check_cmd_line_flag("help") && !line.check_cmd_line_flag("file"));
  gemm::GemmCoord size(7, 8, 9);
  line.get_cmd_line_argument("m", size.m());
  line.get_cmd_line_argument("n", size.n());
  line.get_cmd_line_argument("k", size.k());
  EXPECT_EQ(size, gemm::GemmCoord(12, 8, 9));
  half_t alpha{};
  float beta = 0;
  bool check = true;
  std::string output;
  line.get_cmd_line_argument("alpha", alpha);
  line.get_cmd_line_argument("beta", beta, 2);
  line.get_cmd_line_argument("check", check, true);
  line.get_cmd_line_argument("o", output);
  EXPECT_EQ(std::tuple(static_cast<float>(alpha), beta, check, output), std::tuple(0.5F, 2.F, false, "a b"));
}

}  // namespace
}  // namespace cutlass
