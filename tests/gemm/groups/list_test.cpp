// Lists of unrelated problems.
#include <deque>

#include "calls.hpp"
#include "support/fake_platform.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

using enum DataType;

struct List {
  /// `count` problems of each kind, with different sizes, alignments and coefficients.
  List(Device& device, const std::vector<Call>& kinds, int count) {
    for (int i = 0; i < count; ++i) {
      for (Call call : kinds) {
        call.size = {2 + (i * 29 % 70), 2 + (i * 47 % 90), i == 3 ? 0 : 2 + (i * 61 % 140)};
        call.a.gap = call.d.offset = i % 2;
        call.b.offset = call.d.gap = i % 3 / 2;
        call.alpha.value = i % 4 == 2 ? 0 : i - 5;
        call.beta.value *= i + 1;
        if (i == 4) call.size = {64, 64, 70};
        const Trial& trial = trials.emplace_back(device, call, 10 * i);
        const auto [a, b, d, options, mode] = trial.problem();
        problems.push_back({a, b, d, options.alpha, options.beta, options.c});
        expected.push_back(trial.expected());
      }
    }
  }

  Status run(const Options& options = {}) const { return matmul_list(problems.data(), problems.size(), options); }
  void check() {
    for (size_t i = 0; i < trials.size(); ++i) EXPECT_OK(trials[i].check(expected[i])) << i << trials[i].call;
  }

  std::deque<Trial> trials;
  std::vector<MatmulProblem> problems;
  std::vector<testing::Outputs> expected;
};

const Call kPlain{.d = {bf16}};
const Call kWithC{.a = {f32, kColumns}, .b = {f32, kRows}, .d = {f32, kColumns}, .beta = {-1}, .c = Place{f16, kRows}};

using Lists = GroupedTest;
RUN_ON(Lists, kGpu, kEmulator);

TEST_P(Lists, LongerThanALaunchAndOfMixedKinds) {
  List list(device(), {kPlain, kWithC}, 40);
  ASSERT_OK(list.run());
  list.check();
}

TEST_P(Lists, OnFewSms) {
  List list(device(), {kPlain}, 7);
  ASSERT_OK(list.run({.max_sms = 5}));
  list.check();
}

TEST_P(Lists, OfOtherTypes) {
  if (!thorough()) GTEST_SKIP() << "set KUKRI_TEST_EVERYTHING";
  List list(
      device(),
      {{.a = {f16, kColumns}, .d = {f16}, .beta = {2}}, {.a = {s8}}, {.a = {f64}}, {.a = {c64}, .d = {c64, kColumns}}},
      6);
  List eight_bits(device(), {{.a = {e4m3}}}, 1);
  list.problems.push_back(eight_bits.problems[0]);
  ASSERT_OK(list.run());
  list.check();
  eight_bits.check();
}

using CapturedLists = GroupedTest;
RUN_ON(CapturedLists, kGpu);

TEST_P(CapturedLists, ReplayAfterTheListIsGone) {
  List list(device(), {kPlain}, 40);
  const Stream stream;
  Graph graph;
  ASSERT_OK(graph.capture(stream, [&] { return list.run({.stream = stream}); }));
  std::ranges::fill(list.problems, MatmulProblem{});
  ASSERT_OK(graph.replay(stream));
  list.check();
}

class ListPlans : public FakePlatformTest {
 protected:
  void add(int count, int64_t m, int64_t n, int64_t k) {
    const gemm::detail::Problem problem = linear(m, n, k);
    problems.insert(problems.end(), count, {problem.a, problem.b, problem.d});
  }
  Status run(const Options& options = {}) const { return matmul_list(problems.data(), problems.size(), options); }

  std::vector<MatmulProblem> problems;
};

TEST_F(ListPlans, SmallProblemsShareLaunchesAndLargeOnesDoNot) {
  ASSERT_OK(run());
  add(30, 100, 200, 304);
  add(6, 7, 9, 16);
  add(5, 0, 9, 16);
  ASSERT_OK(run());
  EXPECT_EQ(fake.launches.exchange(0), 1);
  add(1, 8, 8, 8);
  add(2, 4096, 4096, 64);
  ASSERT_OK(run());
  EXPECT_EQ(fake.launches, 4);
}

TEST_F(ListPlans, AMistakeInAnyProblemLaunchesNothing) {
  constexpr auto kInvalid = StatusCode::invalid_argument;
  add(3, 64, 64, 64);
  add(2, 4096, 4096, 64);
  EXPECT_TRUE(refused(run({.alpha = 2}), kInvalid, "each problem has its alpha"));
  EXPECT_TRUE(refused(run({.activation = Activation::relu}), kInvalid, "a term of the formula"));
  EXPECT_TRUE(refused(matmul_list(nullptr, 1), kInvalid, "problems is a null pointer"));
  problems[4].b.row_stride = 2;  // Without a stride of 1 it is copied.
  EXPECT_TRUE(refused(run({.workspace = {nowhere(9), 16}}), kInvalid, "problem 4: options.workspace"));
  problems[4].b.type = f16;
  EXPECT_TRUE(refused(run(), StatusCode::unsupported, "problem 4: A and B must have one type"));
  problems[4].b.rows = 63;
  EXPECT_TRUE(refused(run(), kInvalid, "problem 4: A is 4096 x 64 and B is 63 x 4096"));
  EXPECT_EQ(fake.launches, 0);
}

}  // namespace
}  // namespace kukri::test
