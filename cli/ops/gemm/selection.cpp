#include "cli/ops/gemm/selection.hpp"

#include <array>

#include <kukri/gemm/launch.hpp>

#include "runtime/ops/gemm/correction.hpp"
#include "runtime/ops/gemm/multistage_cost.hpp"

namespace kukri::cli {
namespace {

constexpr size_t kCandidatesShown = 5;

std::string chooser(const runtime::Matmul::Problem& problem, const DeviceInfo& target) {
  std::shared_ptr<const runtime::Tuning> tuning;
  require(runtime::current_tuning(tuning));
  if (const auto* const tuned = runtime::find_tuned<runtime::Matmul>(tuning->table, problem, target)) {
    return fmt::format("the tuning file {}, where it took {:.2f} us", tuning->path, tuned->microseconds);
  }
  if (tuning->path.empty()) return "the planner";
  return fmt::format("the planner, as {} has no entry for this GPU and case", tuning->path);
}

std::string repacked(const runtime::Matmul::Problem& problem, const gemm::Config& config) {
  const gemm::detail::Repacking repacking(problem, gemm::detail::spec_of(problem, config));
  std::vector<char> names;
  if (repacking.is_copied(0)) names.push_back('A');
  if (repacking.is_copied(1) || repacking.is_copied(2)) names.push_back('B');
  return names.empty() ? "nothing" : fmt::to_string(fmt::join(names, " and "));
}

std::string estimates(const runtime::Matmul::Problem& problem, const gemm::Config& chosen, const DeviceInfo& target) {
  std::vector<gemm::Config> configs = runtime::Matmul::candidates(problem, target);
  std::string text = fmt::format("    the first of {} candidates, with estimates in us:\n", configs.size());
  configs.resize(std::min(configs.size(), kCandidatesShown));
  if (std::ranges::find(configs, chosen) == configs.end()) configs.push_back(chosen);

  const std::array names{"waves", "multiply", "load", "memory", "store", "combine", "repack", "total"};
  text += fmt::format("    {:>9}  Config\n", fmt::join(names, ""));
  for (const gemm::Config& config : configs) {
    const runtime::Estimate cost = runtime::estimate_any(problem, config, target);
    const std::array parts{
        cost.waves, cost.multiply, cost.load,   cost.memory,
        cost.store, cost.combine,  cost.repack, runtime::corrected_time(problem, config, target, cost)};
    text += fmt::format("    {:>9.2f}{} {}\n", fmt::join(parts, ""), config == chosen ? '*' : ' ',
                        runtime::initializer(config));
  }
  return text;
}

}  // namespace

std::vector<Measurement> measurements_of(const std::vector<gemm::Config>& forced, Precision precision,
                                         const std::function<AnyConfig(const gemm::Config&)>& describe) {
  std::vector<Measurement> measurements;
  for (gemm::Config config : forced) {
    if (config.precision == Precision::full) config.precision = precision;
    measurements.push_back({describe(config)});
    if (config.precision == precision || (config.precision == Precision::f32x3 && precision == Precision::full))
      continue;
    measurements.back().note = fmt::format("the case's precision is {}: this kernel needs --precision={}",
                                           name_of(precision), name_of(config.precision));
  }
  return measurements;
}

std::string explain_choice(const runtime::Matmul::Problem& problem, const DeviceInfo& target) {
  runtime::Plan<runtime::Matmul> plan;
  if (!runtime::Matmul::check(problem).ok() || !runtime::find_plan<runtime::Matmul>(problem, target, plan).ok())
    return "";
  return fmt::format(
      "    kukri::matmul's kernel (*) is chosen by {}\n    it repacks {}, and needs {} bytes of workspace\n{}",
      chooser(problem, target), repacked(problem, plan.config), plan.workspace.bytes(),
      estimates(problem, plan.config, target));
}

}  // namespace kukri::cli
