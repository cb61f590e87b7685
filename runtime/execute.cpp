#include "runtime/execute.hpp"

#include <algorithm>

#include <kukri/gemm/launch.hpp>
#include <kukri/gemm/zero_rows_params.hpp>

#include "runtime/choice.hpp"
#include "runtime/expression.hpp"

namespace kukri::runtime {
namespace {

using gemm::detail::Recipe;

/// Calls `use(recipe)` if the configuration can run this problem, which is not empty, and first `need(instance)` for
/// each of its kernels.
template <class Need, class Use>
Status with_recipe(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& target,
                   Need need, Use use) {
  const gemm::detail::Spec spec = gemm::detail::spec_of(problem, config);
  KUKRI_TRY(gemm::detail::check(spec));
  KUKRI_TRY(check_fits(gemm::detail::launch_of(spec), target));
  KUKRI_TRY(gemm::detail::check_division(problem, config, target));
  const Recipe recipe(problem, spec, target, true);
  KUKRI_TRY(recipe.repacking.check());

  Instance instance{spec.as_compiled(), gemm::detail::terms_of(problem.options), problem.formula_type()};
  KUKRI_TRY(expression_source(problem, instance.expression));
  KUKRI_TRY(need(instance));
  if (recipe.division.workspace_bytes > 0) {
    instance.spec = gemm::detail::slice_sum_spec(spec);
    instance.job = Job::slice_sum;
    KUKRI_TRY(need(instance));
  }
  if (recipe.repacking.needs_repack()) KUKRI_TRY(need({.job = Job::repack}));
  if (recipe.repacking.needs_relayout()) KUKRI_TRY(need({.job = Job::relayout}));
  if (recipe.repacking.needs_expansion()) KUKRI_TRY(need({.job = Job::expand}));
  return use(recipe);
}

/// See Groups::zero_unused.
Status zero_rows(const Platform& platform, const DeviceInfo& info, const gemm::detail::Problem& problem,
                 const Kernel& kernel) {
  using gemm::detail::ZeroRowsParams;
  const auto& [a, b, d, options, duty] = problem;
  const int64_t sms = detail::usable_sms(info, options.max_sms);
  const int64_t share = std::min(ceil_div(d.rows * d.batch_count, sms), d.rows);
  ZeroRowsParams params{d, gemm::detail::group_sizes(problem), options.groups.scatter,
                        static_cast<int>(std::clamp<int64_t>(share, 16, ZeroRowsParams::kMaxRows)),
                        options.max_sms == 0};
  if (problem.empty()) params.groups.count = 0;  // Its sizes may be null.
  void* arguments[] = {&params};
  return platform.device().launch(kernel, static_cast<int>(std::min(params.pieces(), sms)), arguments, options.stream);
}

}  // namespace

Status find_needs(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& target,
                  Needs& needs) {
  needs = {};
  const auto finish = [&] {
    if (problem.zeroes_rows()) needs.kernels.push_back({.job = Job::zero_rows});
    return Status{};
  };
  if (problem.empty()) return finish();
  const auto list = [&](const Instance& instance) -> Status {
    needs.kernels.push_back(instance);
    return {};
  };
  return with_recipe(problem, config, target, list, [&](const Recipe& recipe) -> Status {
    needs.workspace_bytes = recipe.workspace_bytes();
    return finish();
  });
}

Status execute(const gemm::detail::Problem& problem, const std::optional<gemm::Config>& config) {
  KUKRI_TRY(gemm::detail::check(problem));
  if (problem.empty() && !problem.zeroes_rows()) return {};
  const Platform* platform = nullptr;
  DeviceInfo info;
  KUKRI_TRY(open_device(platform, problem.options.stream, info));
  const Kernel* zeroing = nullptr;
  if (problem.zeroes_rows()) KUKRI_TRY(find_kernel(*platform, {.job = Job::zero_rows}, info.capability, zeroing));
  if (!problem.empty()) {
    gemm::Config chosen = config.value_or(gemm::Config{});
    if (!config) KUKRI_TRY(find_config(problem, info, chosen));
    KUKRI_TRY(execute_on(*platform, info, problem, chosen));
  }
  return zeroing != nullptr ? zero_rows(*platform, info, problem, *zeroing) : Status{};
}

Status execute_on(const Platform& platform, const DeviceInfo& info, const gemm::detail::Problem& problem,
                  const gemm::Config& config) {
  const Kernel* kernels[5] = {};
  const auto load = [&](const Instance& instance) {
    return find_kernel(platform, instance, info.capability, kernels[static_cast<int>(instance.job)]);
  };
  return with_recipe(problem, config, info, load, [&](const Recipe& recipe) {
    const Options& options = problem.options;
    // The terms change what the functor does, and not its bytes.
    const auto constants = gemm::detail::constants_of(options, problem.formula_type(), problem.depth() == 0);
    return recipe.launch(platform.device(), {kernels[0], kernels[1], kernels[2], kernels[3], kernels[4]}, &constants,
                         gemm::detail::bind_operands(gemm::detail::terms_of(options), options));
  });
}

}  // namespace kukri::runtime
