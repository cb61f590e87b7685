#include "runtime/ops/gemm/cover.hpp"

#include <cmath>
#include <numeric>

#include "runtime/ops/gemm/planner.hpp"
#include "runtime/support/parallel.hpp"

namespace kukri::runtime {
namespace {

/// A problem's best configuration among those that share a main kernel.
struct Option {
  Requirements needed;
  double loss;  ///< The logarithm of its time over that of the planner's choice.

  [[nodiscard]] const JitKernel* kernel() const { return needed.kernels.front(); }
};
using Menu = std::vector<Option>;

constexpr double kUnserved = 3;  ///< The loss of a problem that has no kernel yet.

Status options_of(const Matmul::Problem& problem, const DeviceInfo& target, Menu& options) {
  const std::vector<TimedConfig> configs = timed_configs(problem, target);
  for (const auto& [config, microseconds] : configs) {
    Option option{{}, std::log(microseconds / configs.front().microseconds)};
    KUKRI_TRY(find_requirements<Matmul>(problem, config, target, option.needed));
    if (std::ranges::count(options, option.kernel(), &Option::kernel) == 0) options.push_back(std::move(option));
  }
  return {};
}

/// The kernel that lowers the losses most, where a large one counts for more. Ties go to the one that is met first.
const JitKernel* most_useful(const std::vector<Menu>& options, const std::vector<double>& losses) {
  const auto weight = [](double loss) { return loss * (1 + (8 * std::min(loss, 0.5))); };
  std::vector<std::pair<const JitKernel*, double>> gains;
  for (size_t i = 0; i < options.size(); ++i) {
    for (const Option& option : options[i]) {
      auto known = std::ranges::find(gains, option.kernel(), [](const auto& gain) { return gain.first; });
      if (known == gains.end()) known = gains.emplace(known, option.kernel(), 0);
      known->second += std::max(weight(losses[i]) - weight(option.loss), 0.0);
    }
  }
  return std::ranges::max(gains, {}, [](const auto& gain) { return gain.second; }).first;
}

}  // namespace

Status cover(std::span<const Matmul::Problem> problems, KernelSet& set) {
  const Platform* platform = nullptr;
  DeviceInfo target;
  KUKRI_TRY(open_device(platform, target));
  std::vector<Menu> options(problems.size());
  KUKRI_TRY(in_parallel(problems.size(), [&](size_t i) { return options_of(problems[i], target, options[i]); }));
  std::erase_if(options, [](const Menu& each) { return each.empty(); });
  std::vector<double> losses(options.size(), kUnserved);
  std::vector<const Option*> chosen(options.size());
  const auto loses_much = [&] {
    return std::reduce(losses.begin(), losses.end()) >
               std::log1p(kMeanCoverLoss) * static_cast<double>(losses.size()) ||
           std::ranges::max(losses) > std::log1p(kLargestCoverLoss);
  };
  while (!losses.empty() && loses_much()) {
    const JitKernel* const kernel = most_useful(options, losses);
    for (size_t i = 0; i < options.size(); ++i) {
      const auto option = std::ranges::find(options[i], kernel, &Option::kernel);
      if (option == options[i].end() || option->loss >= losses[i]) continue;
      losses[i] = option->loss;
      chosen[i] = &*option;
    }
  }
  for (const Option* const option : chosen) {
    for (const JitKernel* const kernel : option->needed.kernels) set.add(*kernel);
  }
  return {};
}

}  // namespace kukri::runtime
