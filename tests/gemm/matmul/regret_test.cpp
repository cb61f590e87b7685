// How much slower the planner's choices are than the fastest candidates, by times recorded on an H100.
//
// Record them again when the kernels' speeds or the candidates change, with shapes that the cost model was not fitted
// to:
//
//   python3 bench/planner_cases.py layers --seed=50932 --count=40 > cases.txt
//   build/bin/bench_sweep_planner cases.txt --candidates=9 --rounds=9 > h100_sweep.txt
#include <cmath>

#include "bench/planner/sweep.hpp"
#include "runtime/ops/gemm/correction.hpp"
#include "runtime/ops/gemm/multistage_cost.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "support/device.hpp"

namespace kukri::test {
namespace {

constexpr DeviceInfo kH200{.sm_count = 132, .l2_bytes = 60 << 20, .memory_gb_per_s = 4814};

/// A choice that has no time gives way to the planner's next. The best time may be that of any recorded kernel.
TEST(PlannerRegret, IsBoundedOnARecordedSweep) {
  const auto cases = bench::read_sweep(std::filesystem::path(__FILE__).parent_path() / "h100_sweep.txt");
  double sum_of_logs = 0;
  size_t stand_ins = 0;
  for (const bench::SweptCase& swept : cases) {
    const std::vector<gemm::Config> ranked = runtime::candidate_configs(swept.problem, DeviceInfo{});
    const auto chosen = std::ranges::find_if(
        ranked, [&](const gemm::Config& config) { return swept.microseconds.contains(runtime::initializer(config)); });
    ASSERT_TRUE(chosen != ranked.end()) << swept.name;
    if (chosen != ranked.begin()) ++stand_ins;
    const std::string name = runtime::initializer(*chosen);
    const double best =
        std::ranges::min_element(swept.microseconds, {}, [](const auto& time) { return time.second; })->second;
    const double ratio = swept.microseconds.at(name) / best;
    EXPECT_LE(ratio, 1.15) << swept.name << " with " << name;
    sum_of_logs += std::log(ratio);
  }
  EXPECT_LE(5 * stand_ins, cases.size()) << "too many choices have no time: record the sweep again";
  EXPECT_LE(std::exp(sum_of_logs / static_cast<double>(cases.size())), 1.02);
}

/// The least and the greatest factor by which the network changes the estimates of a case's candidates.
std::pair<double, double> corrections(const std::string& name, const DeviceInfo& device, int max_sms = 0) {
  gemm::detail::Problem problem = bench::read_case(name);
  problem.options.max_sms = max_sms;
  std::pair<double, double> range{INFINITY, 0};
  for (const gemm::Config& config : runtime::candidate_configs(problem, device)) {
    const runtime::Estimate estimate = runtime::estimate_any(problem, config, device);
    const double factor = runtime::corrected_time(problem, config, device, estimate) / estimate.microseconds;
    EXPECT_TRUE(std::isfinite(factor)) << name << " with " << runtime::initializer(config);
    range = {std::min(range.first, factor), std::max(range.second, factor)};
  }
  return range;
}

TEST(Correction, IsBoundedFarFromWhatWasMeasured) {
  for (const char* const name :
       {"1 1 1 1 bf16 rc full", "2000000000 8 8 1 f16 rc full", "3 5 2000000000 1 bf16 cr full",
        "1000000 1000000 1024 1 e4m3 rc full block", "7 64 1 1 f16 rc full int8"}) {
    for (const DeviceInfo& device : {kH200, DeviceInfo{.sm_count = 4, .l2_bytes = 1 << 20, .memory_gb_per_s = 100}}) {
      const auto [least, most] = corrections(name, device);
      EXPECT_GE(least, 0.999 / runtime::kLargestCorrection) << name;
      EXPECT_LE(most, 1.001 * runtime::kLargestCorrection) << name;
    }
  }
}

TEST(Correction, LeavesAloneTheCallsThatItWasNotFittedTo) {
  constexpr std::pair kNone(1.0, 1.0);
  EXPECT_NE(corrections("300 4096 4096 1 bf16 rc full", kH200), kNone);
  EXPECT_EQ(corrections("300 4096 4096 1 bf16 rc full", kH200, 64), kNone);
  EXPECT_EQ(corrections("300 4096 4096 2 bf16 rc full", kH200), kNone);
  EXPECT_EQ(corrections("300 4096 4096 1 f32 rc tf32", kH200), kNone);
}

}  // namespace
}  // namespace kukri::test
