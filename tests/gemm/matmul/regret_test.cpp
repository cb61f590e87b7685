// How much slower the planner's choices are than the fastest candidates, by times recorded on an H200.
//
// Record them again when the kernels' speeds or the candidates change, with shapes that the cost model was not fitted
// to:
//
//   python3 bench/random_cases.py --seed=50929 --any=0 --layers=28 > cases.csv
//   kukri profile --cases=cases.csv --sweep=20 --quick --output=sweep.csv
//   python3 bench/compact_sweep.py sweep.csv --within=1.25 > tests/gemm/matmul/h200_sweep.txt
#include <cmath>

#include "bench/sweep.hpp"
#include "support/device.hpp"

namespace kukri::test {
namespace {

TEST(PlannerRegret, IsBoundedOnARecordedSweep) {
  constexpr DeviceInfo kH200{.sm_count = 132, .l2_bytes = 60 << 20, .memory_gb_per_s = 4814};
  const auto cases = bench::read_sweep(std::filesystem::path(__FILE__).parent_path() / "h200_sweep.txt");
  double sum_of_logs = 0;
  for (const auto& [name, problem, microseconds] : cases) {
    gemm::Config config;
    ASSERT_OK(runtime::Matmul::choose(problem, kH200, config));
    SCOPED_TRACE(::testing::Message() << problem.d.rows << " x " << problem.d.cols << " x " << problem.a.cols
                                      << " with " << runtime::initializer(config));
    const auto chosen = microseconds.find(runtime::initializer(config));
    ASSERT_TRUE(chosen != microseconds.end()) << "it is a new candidate, or was too slow to be recorded";
    const double ratio = chosen->second / std::ranges::min_element(microseconds, {}, [](const auto& time) {
                                            return time.second;
                                          })->second;
    EXPECT_LE(ratio, 1.1);
    sum_of_logs += std::log(ratio);
  }
  EXPECT_LE(std::exp(sum_of_logs / static_cast<double>(cases.size())), 1.02);
}

}  // namespace
}  // namespace kukri::test
