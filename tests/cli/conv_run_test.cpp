// Convolutions from the plan to the report, and the reference that judges them.
#include <gmock/gmock.h>

#include <kukri/testing.hpp>

#include "../testing/host_device.hpp"
#include "cli/case_file.hpp"
#include "cli/case_text.hpp"
#include "cli/conv_peer.hpp"
#include "cli/conv_plan.hpp"
#include "cli/report.hpp"
#include "cli/tolerance.hpp"
#include "command.hpp"
#include "support/runtime.hpp"

namespace kukri::cli {
namespace {

using runtime::Route;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

/// Each row is operation, images, channels, size, filters, filter size, and then the columns that `more` names.
std::vector<Case> cases_of(const std::string& rows, const std::string& more = "") {
  return parse_cases("operation,images,channels,size,filters,filter_size," + more + "\n" + rows);
}

std::vector<Case> odd_cases() {
  return cases_of(
      "conv1d,3,4,11,6,4,3,2,0,2,2,channels_first,f16,bias\n"
      "conv2d,2,3,7x6,6,3x2,2x1,1x0,2x3,1x2,3,channels_last,bf16,bias_relu\n"
      "conv3d,3,2,4x5x6,3,2x1x3,1x2x3,1,0x1x2,2x1x1,1,channels_first,tf32,none",
      "stride,padding,padding_after,dilation,groups,layout,dtype,epilogue");
}

TEST(ConvReference, AgreesWithThatOfTheTestingHeaders) {
  testing::HostDevice device;
  for (const Case& gemm : odd_cases()) {
    SCOPED_TRACE(label(gemm));
    const conv::detail::Problem problem = convolution_outline_of(gemm);
    testing::GuardedTensor a(device, gemm.a.type, problem.a);
    testing::GuardedTensor b(device, gemm.a.type, problem.b);
    const testing::GuardedTensor d(device, gemm.d.type, problem.d);
    int64_t drawn = 0;
    for (auto* input : {&a, &b}) input->fill([&](auto...) { return Distribution{}.draw(1, drawn++).re; });
    std::vector<float> bias(problem.cols());
    for (float& value : bias) value = static_cast<float>(++drawn);
    Operands operands;
    operands.a = {{a.view().data, gemm.a.type, {}}};
    operands.b = {{b.view().data, gemm.a.type, {}}};
    operands.bias = {row_major(bias.data(), 1, problem.cols())};

    const ConvTerms terms = conv_terms_of(gemm, operands);
    const int64_t shares = std::min<int64_t>(terms.most_shares(), 2);
    const testing::Reference expected = reference_convolution(problem.pass, a, b, d, problem.convolution).d;
    const bool by_pixel = !gemm.conv->channels_first;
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
  const Case gemm = cases_of("conv2d,128,3,112,64,7").back();
  EXPECT_EQ(terms_per_sum(gemm), 128 * 112 * 112);
  // The largest of thousands of sums over one slice in 132 is more than 3 of their deviations.
  EXPECT_LT(tolerance_of(gemm, gemm.precision).slack, 1.5 * std::sqrt(terms_per_sum(gemm) / 132));
}

TEST(ConvPeer, CudnnTakesTheDescriptionOfEveryKindOfCase) {
  if (cudnn_version().starts_with("none")) GTEST_SKIP() << "cuDNN: " << cudnn_version();
  const auto described = [](const Case& gemm) {
    return refusal(describe_to_cudnn, gemm, place(gemm, reinterpret_cast<void*>(uintptr_t{1} << 40)));
  };
  for (const Case& gemm : odd_cases()) EXPECT_EQ(described(gemm), "accepted") << label(gemm);
  EXPECT_THAT(described(cases_of("conv2d,1,8,2,8,5,0", "padding").at(0)),
              ContainsRegex("^cudnnBackend[A-Za-z]+\\(CUDNN_[A-Z_]+\\) returned CUDNN_STATUS_BAD_PARAM"));
}

TEST(ConvReport, HasAMeanForEachPassAndNamesTheRoute) {
  std::vector<Job> jobs;
  for (const Case& gemm : cases_of("conv1d,1,8,9,8,3,a\nconv1d,2,8,9,8,3,a", "suite")) {
    const Trial trial{.config = gemm::Config{}, .outcome = Outcome::right, .seconds = 1, .route = Route::implicit};
    jobs.push_back({.gemm = gemm, .trials = {trial}, .peer_seconds = jobs.size() == 4 ? 4.0 : 1.0});
  }
  EXPECT_THAT(summary(jobs), ContainsRegex("^a forward: geometric mean 1.000.* 2 of 2 .*a data_gradient: geometric "
                                           "mean 2.000, minimum 1.000 .data_gradient 1x9 8>8 3 bf16.*a weight_gr"));
  const Table table(jobs, Results::times);
  EXPECT_THAT(table.rows(jobs[0]), HasSubstr("ok      implicit {.tile = {128, 128, 64}}\n"));
  jobs[0].trials[0].route = Route::direct;
  EXPECT_THAT(table.rows(jobs[0]), HasSubstr("ok      direct\n"));
  const std::vector<std::string> row = csv_row(jobs[0], jobs[0].trials[0], "H100");
  EXPECT_EQ(row.size(), csv_header(jobs[0].gemm).size());
  EXPECT_THAT(row, ::testing::IsSupersetOf({"conv1d", "forward", "direct", "cudnn"}));
}

TEST(ConvPlan, SweepsThePlannersFirstCandidatesOnceEach) {
  const Case gemm = cases_of("conv2d,32,128,28,128,3").at(0);
  const std::vector<runtime::ConvPlan> candidates = runtime::candidate_plans(convolution_outline_of(gemm), {});
  const Job job = plan(gemm, {.forced = {candidates.at(1).config, {.tile = {128, 100, 64}}}, .sweep = 3}, {});
  ASSERT_EQ(job.trials.size(), 4U);
  EXPECT_EQ(job.trials[1].outcome, Outcome::refused);
  EXPECT_EQ(plan_of(job.trials[3]), candidates.at(2));
  EXPECT_EQ(job.first_choice, candidates.at(0).config);
  EXPECT_EQ(plan_of(plan(gemm, {}, {}).trials.at(0)), candidates.at(0));
  EXPECT_THAT(plan(gemm, {.sweep = 1, .route = Route::plain}, {}).trials.at(0).note, HasSubstr("on that route"));
}

TEST(ConvPlan, TheWorkspaceServesEveryCandidate) {
  const Job job = plan(cases_of("conv2d,128,144,56,144,3,144", "groups").at(0), {.sweep = 1000}, {});
  const conv::detail::Problem problem = convolution_outline_of(job.gemm);
  for (const Trial& trial : job.trials) {
    runtime::Needs needs;
    ASSERT_OK(runtime::find_needs(problem, plan_of(trial), {}, needs));
    EXPECT_LE(needs.workspace_bytes, problem.options.workspace.bytes);
  }
}

TEST(ConvPlan, GivesTheReasonWhenACaseCannotRun) {
  const std::pair<const char*, const char*> table[] = {{"conv2d,1,8,9,9,3,2", "2 groups do not divide"},
                                                       {"conv2d,1,8,9,8,3,16", "16 groups do not divide"},
                                                       {"conv2d,1,8,2,8,3,1,0", "y has no pixels"},
                                                       {"conv2d,1,8,9,8,3,1,1,s8", "must be f16, bf16 or f32"}};
  for (const auto& [row, reason] : table) {
    for (const Case& gemm : cases_of(row, "groups,padding,dtype")) {
      EXPECT_GT(bytes_needed(gemm), 0);
      const Job job = plan(gemm, {}, {});
      EXPECT_FALSE(job.runnable());
      EXPECT_THAT(job.trials.at(0).note, HasSubstr(reason));
    }
  }
}

using ConvProfile = test::RuntimeTest;
RUN_ON(ConvProfile, test::kGpu, test::kEmulator);

TEST_P(ConvProfile, ChecksWhatItRuns) {
  const bool emulated = GetParam() == runtime::DeviceKind::emulator;
  const std::string text =
      command::run({"profile", emulated ? "--device=emu" : "--device=gpu", "--operation=conv2d", "--images=3",
                    "--channels=64", "--size=9x7", "--stride=1x2", "--pass=forward,weight_gradient", "--quick"});
  EXPECT_THAT(text, ContainsRegex("forward 3x9x7 .* ok +implicit .*weight_gradient 3x9x7 .* ok .*succeeded$"));
  const char* const compared = cudnn_version().starts_with("none") ? "0 of 1 cases" : "1 of 1 cases";
  EXPECT_THAT(text, HasSubstr(emulated ? "2 of 2 results are right" : compared));
}

}  // namespace
}  // namespace kukri::cli
