// Convolutions from the plan to the report, and the reference that judges them.
#include <kukri/testing.hpp>

#include "../testing/host_device.hpp"
#include "cli/harness/bench.hpp"
#include "cli/harness/report.hpp"
#include "cli/ops/conv/cudnn.hpp"
#include "cli/ops/conv/reference.hpp"
#include "cli/ops/gemm/check.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

/// Each row is operation, images, channels, size, filters, filter size, and then the columns that `more` names.
std::string conv_file(const std::string& rows, const std::string& more = "") {
  return "operation,images,channels,size,filters,filter_size," + more + "\n" + rows;
}

std::vector<ConvShape> odd_cases() {
  return parse_shapes<ConvShape>(
      conv_file("conv1d,3,4,11,6,4,3,2,0,2,2,channels_first,f16,bias\n"
                "conv2d,2,3,7x6,6,3x2,2x1,1x0,2x3,1x2,3,channels_last,bf16,bias_relu\n"
                "conv3d,3,2,4x5x6,3,2x1x3,1x2x3,1,0x1x2,2x1x1,1,channels_first,tf32,none",
                "stride,padding,padding_after,dilation,groups,layout,dtype,epilogue"));
}

TEST(ConvReference, AgreesWithThatOfTheTestingHeaders) {
  testing::HostDevice device;
  for (const ConvShape& shape : odd_cases()) {
    SCOPED_TRACE(label(shape));
    const runtime::Convolve::Problem problem = problem_of(shape);
    testing::GuardedTensor a(device, problem.a.type, problem.a);
    testing::GuardedTensor b(device, problem.a.type, problem.b);
    const testing::GuardedTensor d(device, problem.d.type, problem.d);
    int64_t drawn = 0;
    for (auto* input : {&a, &b}) input->fill([&](auto...) { return Distribution{}.draw(1, drawn++).re; });
    std::vector<float> bias(problem.cols());
    for (float& value : bias) value = static_cast<float>(++drawn);
    Operands operands;
    operands.a = {{a.view().data, problem.a.type, {}}};
    operands.b = {{b.view().data, problem.a.type, {}}};
    operands.bias = {row_major(bias.data(), 1, problem.cols())};

    const ConvTerms terms(problem_of(shape, operands, 0, nullptr, 3));
    const int64_t shares = std::min<int64_t>(terms.most_shares(), 2);
    const testing::Reference expected = reference_convolution(problem.pass, a, b, d, problem.convolution).d;
    const bool by_pixel = !shape.channels_first;
    auto next = expected.begin();
    d.for_each([&](int64_t outer, int64_t pixel, int64_t channel) {
      const int64_t index = problem.d.offset(outer, channel, 0) + (pixel * (by_pixel ? problem.d.channels : 1));
      double sum = -bias[problem.pass == Pass::weight_gradient ? outer : channel];
      for (int64_t share = 0; share < shares; ++share) sum += terms.share_of(index, share, shares);
      EXPECT_NEAR(sum, (next++)->value, 1e-9);
    });
    EXPECT_EQ(terms.elements(), std::ssize(expected));
  }
}

TEST(ConvTolerance, IsLessThanALostSliceOfALongSum) {
  const GemmShape shape = parse_shapes<ConvShape>(conv_file("conv2d,128,3,112,64,7")).back().implicit_gemm;
  EXPECT_EQ(shape.k, 128 * 112 * 112);
  // The largest of thousands of sums over one slice in 132 is more than 3 of their deviations.
  EXPECT_LT(tolerance_of(shape, shape.precision, true).slack, 1.5 * std::sqrt(shape.k / 132));
}

TEST(ConvBaseline, CudnnTakesTheDescriptionOfEveryKindOfCase) {
  if (cudnn_version().starts_with("none")) GTEST_SKIP() << "cuDNN: " << cudnn_version();
  const auto described = [](const ConvShape& shape) {
    return refusal(describe_to_cudnn, shape, placeholders_for(arrays_of(shape)));
  };
  for (const ConvShape& shape : odd_cases()) EXPECT_EQ(described(shape), "accepted") << label(shape);
  EXPECT_THAT(described(parse_shapes<ConvShape>(conv_file("conv2d,1,8,2,8,5,0", "padding")).at(0)),
              ContainsRegex("^cudnnBackend[A-Za-z]+\\(CUDNN_[A-Z_]+\\) returned CUDNN_STATUS_BAD_PARAM"));
}

TEST(ConvReport, HasAMeanForEachPassAndNamesTheRoute) {
  std::vector<Job> jobs;
  for (const auto& subject : parse_cases(conv_file("conv1d,1,8,9,8,3,a\nconv1d,2,8,9,8,3,a", "suite"))) {
    const Measurement timed{.config = {.text = "{}", .algorithm = "implicit"}, .outcome = Outcome::right, .seconds = 1};
    jobs.push_back({.subject = subject, .measurements = {timed}, .baseline_seconds = jobs.size() == 4 ? 4.0 : 1.0});
  }
  EXPECT_THAT(summary(jobs), ContainsRegex("^a forward: geometric mean 1.000.* 2 of 2 .*a data_gradient: geometric "
                                           "mean 2.000, minimum 1.000 .data_gradient 1x9 8>8 3 bf16.*a weight_gr"));
  const Table table(jobs, Results::times);
  EXPECT_THAT(table.rows(jobs[0]), HasSubstr("ok      implicit {}\n"));
  EXPECT_THAT(dry_run({"--operation=conv2d", "--groups=128"}), HasSubstr("groups=128  halo {"));
  const Cells wanted{{"operation", "conv1d"}, {"pass", "forward"}, {"route", "implicit"}, {"peer", "cudnn"}};
  EXPECT_THAT(csv_cells(jobs[0], jobs[0].measurements[0], "H100"), ::testing::IsSupersetOf(wanted));
}

TEST(ConvPlan, SweepsThePlannersFirstCandidatesOnceEach) {
  const std::string conv = "--operation=conv2d";
  const std::vector<AnyConfig> candidates = cases_of({conv}).at(0)->problem()->candidates({});
  const Job job = planned({conv, "--config=" + candidates.at(1).text + "{.tile = {128, 100, 64}}", "--sweep=3"});
  ASSERT_EQ(job.measurements.size(), 4U);
  EXPECT_EQ(job.measurements[1].outcome, Outcome::refused);
  EXPECT_EQ(job.measurements[3].config, candidates.at(2));
  EXPECT_EQ(job.first_choice, candidates.at(0));
  EXPECT_EQ(planned({conv}).measurements.at(0).config, candidates.at(0));
  EXPECT_THAT(planned({conv, "--route=plain"}).measurements.at(0).note, HasSubstr("on that route"));
}

TEST(ConvPlan, TheWorkspaceServesEveryCandidate) {
  const Job job =
      planned({"--operation=conv2d", "--images=128", "--channels=144", "--size=56", "--groups=144", "--sweep"});
  size_t most = size_t{1} << 30;  // What cuDNN gets.
  for (const Measurement& each : job.measurements) most = std::max(most, each.needed.workspace.bytes());
  EXPECT_NEAR(bytes_needed(job) - bytes_needed({job.subject}), static_cast<double>(most) - 0x1p30, Arena::kAlignment);
}

TEST(ConvPlan, GivesTheReasonWhenACaseCannotRun) {
  const std::pair<const char*, const char*> table[] = {{"conv2d,1,8,9,9,3,2", "2 groups do not divide"},
                                                       {"conv2d,1,8,9,8,3,16", "16 groups do not divide"},
                                                       {"conv2d,1,8,2,8,3,1,0", "y has no pixels"},
                                                       {"conv2d,1,8,9,8,3,1,1,s8", "must be f16, bf16 or f32"}};
  for (const auto& [row, reason] : table) {
    for (Job& job : jobs_of(parse_cases(conv_file(row, "groups,padding,dtype")))) {
      EXPECT_GT(bytes_needed(job), 0);
      plan(job, 0, {});
      EXPECT_FALSE(job.runnable());
      EXPECT_THAT(job.measurements.at(0).note, HasSubstr(reason));
    }
  }
}

using ConvProfile = test::RuntimeTest;
RUN_ON(ConvProfile, test::kGpu, test::kEmulator);

TEST_P(ConvProfile, ChecksWhatItRuns) {
  const bool emulated = GetParam() == runtime::DeviceKind::emulator;
  const std::string text =
      run_tool({"profile", emulated ? "--device=emu" : "--device=gpu", "--operation=conv2d", "--images=3",
                "--channels=64", "--size=9x7", "--stride=1x2", "--pass=forward,weight_gradient", "--quick"});
  EXPECT_THAT(text, ContainsRegex("forward 3x9x7 .* ok +implicit .*weight_gradient 3x9x7 .* ok .*succeeded$"));
  const char* const compared = cudnn_version().starts_with("none") ? "0 of 1 cases" : "1 of 1 cases";
  EXPECT_THAT(text, HasSubstr(emulated ? "2 of 2 results are right" : compared));
}

}  // namespace
}  // namespace kukri::cli
