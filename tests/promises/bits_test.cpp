// Sums are kept in f32, and their bits depend on nothing but the call.
#include <cmath>
#include <span>

#include <kukri/runtime.hpp>

#include "promise.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::test {
namespace {

using gemm::Config;

class Bits : public PromiseTest {
 protected:
  static std::vector<double> result_of(GemmCase& test, const std::optional<Config>& config,
                                       const Options& options = {}) {
    test.d.reset();
    EXPECT_OK(config ? runtime::run<runtime::Matmul>(test.problem(options), *config)
                     : matmul(test.a.view(), test.b.view(), test.d.view(), options));
    return elements_of(test.d);
  }
};
RUN_ON(Bits, kGpu, kEmulator);

TEST_P(Bits, PartialSumsAreKeptInF32) {
  // Column j climbs to 8192 + j, which neither f16 nor bf16 holds, and falls back to j.
  GemmCase test(device(), kUsual, {8, 40, 2048});
  test.a.fill([](int64_t, int64_t, int64_t) { return 1; });
  test.b.fill([](int64_t k, int64_t col, int64_t) { return k < col ? 9 : k < 1024 ? 8 : -8; });
  for (const Config& config : kRoutes) {
    test.d.reset();
    EXPECT_OK(test.verify([&] { return runtime::run<runtime::Matmul>(test.problem(), config); }))
        << runtime::initializer(config);
  }
}

TEST_P(Bits, AreTheSameOnEveryRunOfSplitK) {
  GemmCase test(device(), kUsual, on_gpu() ? Size{16, 256, 16384} : Size{16, 72, 2048});
  fill_to_cancel(test);
  const testing::Reference reference = testing::reference_product(test.a, test.b, test.d);
  const std::vector<double> unsplit = result_of(test, kWhole);
  std::vector<std::optional<Config>> configs{Config{.tile = kWhole.tile, .slices = 4},
                                             Config{.tile = kWhole.tile, .slices = 8}, kStreamed, kInCluster};
  if (on_gpu()) configs.emplace_back();
  for (const std::optional<Config>& config : configs) {
    SCOPED_TRACE(config ? runtime::initializer(*config) : "the planner's choice");
    const std::vector<double> first = result_of(test, config);
    EXPECT_OK(testing::check_close(test.d, reference));
    EXPECT_TRUE(!config || first != unsplit) << "the data does not show the order of the sums";
    for (int run = 1; run < (on_gpu() ? 100 : 2); ++run) ASSERT_TRUE(result_of(test, config) == first) << "run " << run;
  }
}

TEST_P(Bits, OfABatchInvariantRowDependNeitherOnMNorOnOtherRows) {
  const Options invariant{.batch_invariant = true};
  const auto [m, n, k, batches] = on_gpu() ? Size{1100, 520, 2048} : Size{70, 40, 1024};
  GemmCase test(device(), kUsual, {m, n, k});
  fill_to_cancel(test);
  const std::vector<double> split = result_of(test, kInCluster);
  const std::vector<double> all = result_of(test, {}, invariant);
  ASSERT_TRUE(all != split) << "the data does not show the order of the sums";

  // The last rows, so that each comes to lie elsewhere in its tile.
  const auto expect_same = [&](int rows, const std::optional<Config>& config) {
    testing::Matrix d(device(), padded(kUsual.d, rows, n));
    const gemm::detail::Problem problem{test.a.view().block(m - rows, 0, rows, k), test.b.view(), d.view(), invariant};
    ASSERT_OK(config ? runtime::run<runtime::Matmul>(problem, *config)
                     : matmul(problem.a, problem.b, problem.d, invariant));
    EXPECT_TRUE(std::ranges::equal(elements_of(d), std::span(all).last(static_cast<size_t>(rows) * n)))
        << rows << " rows with " << (config ? runtime::initializer(*config) : "the planner's choice");
  };
  for (const int rows : {1, 2, 7, 16, 17, 33, 64, 65, 100, 128, 129, 255, 400, 513, 1024}) {
    if (rows < m) expect_same(rows, {});
  }
  // Other sizes lead the planner to the other candidates.
  std::vector<Config> configs{kWhole};
  if (on_gpu()) configs = runtime::candidate_configs(test.problem(invariant), info);
  for (const Config& config : configs) expect_same(37, config);

  test.a.fill([&](int64_t row, int64_t col, int64_t) { return row == m - 2 ? test.a.get(row, col) : NAN; });
  EXPECT_TRUE(std::ranges::equal(std::span<const double>(result_of(test, {}, invariant)).last(2 * n).first(n),
                                 std::span(all).last(2 * n).first(n)));
}

}  // namespace
}  // namespace kukri::test
