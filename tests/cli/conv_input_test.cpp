// Convolutions on the command line and in case files.
#include <unistd.h>

#include <fstream>

#include "cli/ops/conv/shape.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

const std::string kConvFile = bench_cases("conv.csv");
const std::string kGemmFile = bench_cases("gemm.csv");

TEST(ConvFlags, EachShowsInTheLabel) {
  const std::pair<Words, const char*> table[] = {
      {{"--operation=conv2d"}, "forward 32x28x28 128>128 3x3 bf16"},
      {{"--operation=conv3d", "--images=5", "--channels=6", "--filters=9", "--groups=3", "--size=7X8x9",
        "--filter_size=1x2x3", "--stride=2", "--padding=0x0x4", "--padding_after=1", "--dilation=1x1x2"},
       "forward 5x7x8x9 6>9 1x2x3 bf16 stride=2x2x2 padding=0x0x4 padding_after=1x1x1 dilation=1x1x2 groups=3"},
      {{"--operation=conv1d", "--dtype=f32", "--precision=tf32", "--D=f16", "--layout=NCHW", "--epilogue=bias_relu",
        "--pass=data_gradient"},
       "data_gradient 32x28 128>128 3 tf32 channels_first D=f16 bias_relu"}};
  for (const auto& [words, text] : table) EXPECT_THAT(labels(cases_of(words)), ElementsAre(text));
  EXPECT_THAT(labels(read_cases(profile_flags({"--operation=Conv1D"}), all_benchmarks(), true)),
              ElementsAre("forward 2x10 64>64 3 bf16"));
}

TEST(ConvFlags, ListsAndRangesCross) {
  EXPECT_THAT(labels(cases_of({"--operation=conv2d", "--size=4:8:4,5x6", "--pass=forward,weight_gradient"})),
              ElementsAre("forward 32x4x4 128>128 3x3 bf16", "weight_gradient 32x4x4 128>128 3x3 bf16",
                          "forward 32x8x8 128>128 3x3 bf16", "weight_gradient 32x8x8 128>128 3x3 bf16",
                          "forward 32x5x6 128>128 3x3 bf16", "weight_gradient 32x5x6 128>128 3x3 bf16"));
}

TEST(ConvFlags, ThePaddingKeepsTheSizeUnlessGiven) {
  const ConvShape shape = shape_of<ConvShape>({"--operation=conv2d", "--filter_size=1x5", "--dilation=3"});
  EXPECT_EQ(shape.padding, (Axes{0, 0, 6}));
  EXPECT_EQ(shape.y().size, shape.size);
}

TEST(ConvFlags, ChooseThePeerAndTheRoute) {
  EXPECT_EQ(cases_of({"--operation=conv2d"}).at(0)->baseline, "cudnn");
  const Job job = planned({"--operation=conv2d", "--groups=128", "--peer=none", "--route=implicit"});
  EXPECT_EQ(job.subject->baseline, "none");
  ASSERT_EQ(job.measurements.size(), 1U);
  EXPECT_EQ(job.measurements[0].config.algorithm, "implicit");
}

TEST(ConvFlags, MistakesNameTheFlagAndTheCause) {
  const std::pair<const char*, const char*> table[] = {
      {"--size=1x2x3", "--size: '1x2x3' has 3 numbers: conv2d takes one, or 2 joined by x"},
      {"--size=5x", "--size: '' is not a whole number"},
      {"--stride=0:2", "--stride: '0' is not a whole number from 1"},
      {"--padding=-1", "--padding: '-1' is not a whole number from 0"},
      {"--groups=0", "--groups: '0'"},
      {"--pass=backward", "--pass: 'backward' is not one of forward, data_gradient, weight_gradient"},
      {"--layout=rc", "--layout: 'rc' is not one of channels_last, channels_first"},
      {"--D=f16:row", "--D: 'f16:row' is not one of the types"},
      {"--epilogue=swiglu", "--epilogue: 'swiglu' is not for convolutions"},
      {"--epilogue=bias_residual", "is not for convolutions"},
      {"--size=2147483647", "pixels of x are more than the 2147483647"},
      {"--padding=2147483647", "pixels of y are more than"},
      {"--filter_size=9999", "elements of a filter are more than"},
      {"--route=winograd", "--route: 'winograd' is not one of implicit, plain, direct"},
      {"--peer=best", "--peer: 'best' is not one of cudnn, none"},
      {"--m=8", "--m is for GEMMs"},
      {"--explain", "--explain is for GEMMs"}};
  for (const auto& [flag, message] : table) {
    EXPECT_THAT(refusal(cases_of, Words{"--operation=conv2d", flag}), HasSubstr(message));
  }
  EXPECT_THAT(refusal(cases_of, Words{"--channels=8"}), HasSubstr("--channels is for convolutions: add --operation"));
  EXPECT_THAT(refusal(cases_of, Words{kGemmFile, "--pass=forward"}), HasSubstr("--pass is for convolutions"));
  EXPECT_THAT(refusal(cases_of, Words{kGemmFile, "--operation=conv2d"}), HasSubstr("holds GEMMs"));
  EXPECT_THAT(refusal(cases_of, Words{kConvFile, "--operation=gemm"}), HasSubstr("holds convolutions"));
  EXPECT_THAT(refusal(cases_of, Words{kConvFile, "--images=1"}), HasSubstr("excludes"));
  EXPECT_THAT(refusal(cases_of, Words{"--operation=conv1d,conv2d"}), HasSubstr("cannot be in a list"));
  EXPECT_THAT(refusal(cases_of, Words{kConvFile, "--pass=back"}), HasSubstr("--pass: 'back' is not one of forward"));
}

TEST(ConvFile, TheBenchmarkHasEightLayersInEachPass) {
  EXPECT_EQ(cases_of({kConvFile, "--suite=conv"}).size(), 24U);
  const Cases cases = cases_of({kConvFile, "--suite=conv", "--pass=data_gradient"});
  ASSERT_EQ(cases.size(), 8U);
  EXPECT_EQ(cases[6]->label(), "data_gradient 128x224x224 3>64 7x7 bf16 stride=2x2");
  EXPECT_NEAR(cases[6]->operations() * 1e-9, 30.21, 0.01);
}

TEST(ConvFile, ReadsTheSameCaseHoweverItIsSaved) {
  const Cases expected = cases_of({"--operation=conv2d", "--size=28x7", "--pass=forward"});
  for (const char* text :
       {"images,channels,size,filters,filter_size,pass\n32,128,28x7,128,3,forward",
        "\xef\xbb\xbfPass, Size ,FILTERS,channels,images,filter_size,stride,,\r\n,,\r\n\"Forward\",28 X "
        "7,128,128,32,3,,,"}) {
    EXPECT_EQ(contents(parse_cases(text)), contents(expected)) << text;
  }
}

TEST(ConvFile, RowsHaveTheirOwnOperationsAndPasses) {
  const char* const text =
      "images,channels,size,filters,filter_size,pass,operation\n1,2,3,4,1,,conv1d\n1,2,3,4,1,forward";
  const std::string path = ::testing::TempDir() + "kukri-cases-" + std::to_string(getpid());
  std::ofstream(path) << text;
  const Cases cases = cases_of({"--cases=" + path, "--operation=conv3d"});
  std::filesystem::remove(path);
  EXPECT_THAT(labels(cases), ElementsAre("forward 1x3 2>4 1 bf16", "data_gradient 1x3 2>4 1 bf16",
                                         "weight_gradient 1x3 2>4 1 bf16", "forward 1x3x3x3 2>4 1x1x1 bf16"));
}

TEST(ConvFile, ReadsTheCasesThatTheToolWrites) {
  const Cases cases = cases_of({kConvFile});
  EXPECT_EQ(contents(parse_cases(as_case_file(cases))), contents(cases));
}

TEST(ConvFile, MistakesNameTheLineAndTheCause) {
  const std::string header = "images,channels,size,filters,filter_size";
  const std::pair<std::string, const char*> table[] = {
      {header, "there are no cases"},
      {"images,channels,size,filters\n1,1,1,1", "line 1: the header lacks column 'filter_size'"},
      {header + ",batch", "'batch' is not one of suite, operation, pass"},
      {header + "\n1,1,,1,1", "line 2: column 'size' has no value"},
      {header + "\n1,1,1,1,1\n1,1,2x2x2,1,1", "line 3: column 'size': '2x2x2' has 3 numbers"},
      {header + "\n1,1,1,1,1,7", "field 6, '7', has no name"},
      {header + ",operation\n1,1,1,1,1,gemm", "'gemm' is not one of conv1d"},
      {header + ",dtype,precision\n1,1,1,1,1,tf32,f32x3", "'dtype' and 'precision' disagree"}};
  for (const auto& [text, message] : table) EXPECT_THAT(refusal(parse_cases, text), HasSubstr(message));
}

}  // namespace
}  // namespace kukri::cli
