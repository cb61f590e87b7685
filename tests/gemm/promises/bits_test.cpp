// What the bits of a product depend on.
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

// Otherwise the test that every run gives the same bits would show nothing.
TEST_P(Bits, OfCancellingDataShowHowKIsSplit) {
  GemmCase test(device(), kUsual, deep_and_even(on_gpu()));
  fill_to_cancel(test);
  const std::vector<double> unsplit = result_of(test, kWhole);
  for (const Config& config : kSplits) EXPECT_TRUE(result_of(test, config) != unsplit) << runtime::initializer(config);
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
