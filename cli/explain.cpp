#include "cli/explain.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include <kukri/gemm/launch.hpp>

#include "cli/error.hpp"
#include "cli/operands.hpp"
#include "runtime/exec/tuning.hpp"
#include "runtime/ops/gemm/cost_model.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::cli {
namespace {

constexpr size_t kCandidatesShown = 5;

std::string chooser(const gemm::detail::Problem& problem, const DeviceInfo& target) {
  std::shared_ptr<const runtime::Tuning> tuning;
  require(runtime::current_tuning(tuning));
  if (const auto tuned = runtime::find_tuned(tuning->table, problem, target)) {
    return fmt::format("the tuning file {}, where it took {:.2f} us", tuning->path, tuned->microseconds);
  }
  if (tuning->path.empty()) return "the planner";
  return fmt::format("the planner, as {} has no entry for this GPU and case", tuning->path);
}

std::string repacked(const gemm::detail::Problem& problem, const gemm::Config& config) {
  const gemm::detail::Repacking repacking(problem, gemm::detail::spec_of(problem, config));
  std::vector<char> names;
  if (repacking.copies(0)) names.push_back('A');
  if (repacking.copies(1) || repacking.copies(2)) names.push_back('B');
  return names.empty() ? "nothing" : fmt::to_string(fmt::join(names, " and "));
}

std::string estimates(const gemm::detail::Problem& problem, const gemm::Config& chosen, const DeviceInfo& target) {
  std::vector<gemm::Config> configs = runtime::candidate_configs(problem, target);
  std::string text = fmt::format("    the first of {} candidates, with estimates in us:\n", configs.size());
  configs.resize(std::min(configs.size(), kCandidatesShown));
  if (std::ranges::find(configs, chosen) == configs.end()) configs.push_back(chosen);

  const std::array names{"waves", "multiply", "load", "memory", "store", "combine", "repack", "total"};
  text += fmt::format("    {:>9}  Config\n", fmt::join(names, ""));
  for (const gemm::Config& config : configs) {
    std::string figures = fmt::format("{:>{}}", "(the cost model covers only the Hopper kernel)", 9 * names.size());
    if (config.backend == gemm::Backend::hopper) {
      const runtime::Estimate cost = runtime::estimate(problem, config, target);
      const std::array parts{cost.waves, cost.multiply, cost.load,   cost.memory,
                             cost.store, cost.combine,  cost.repack, cost.microseconds};
      figures = fmt::format("{:>9.2f}", fmt::join(parts, ""));
    }
    text += fmt::format("    {}{} {}\n", figures, config == chosen ? '*' : ' ', runtime::initializer(config));
  }
  return text;
}

}  // namespace

std::string explain(const Case& gemm, const DeviceInfo& target) {
  const gemm::detail::Problem problem = outline_of(gemm);
  gemm::Config config;
  runtime::Needs needs;
  if (!gemm::detail::check(problem).ok() || !runtime::find_config(problem, target, config).ok()) return "";
  if (!runtime::find_needs(problem, config, target, needs).ok()) return "";
  return fmt::format(
      "    kukri::matmul's kernel (*) is chosen by {}\n    it repacks {}, and needs {} bytes of workspace\n{}",
      chooser(problem, target), repacked(problem, config), needs.workspace_bytes, estimates(problem, config, target));
}

}  // namespace kukri::cli
