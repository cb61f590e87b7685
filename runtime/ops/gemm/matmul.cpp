#include "runtime/ops/gemm/matmul.hpp"

#include <algorithm>

#include <kukri/gemm/launch.hpp>
#include <kukri/runtime.hpp>

#include "runtime/ops/gemm/bias_gradient.hpp"
#include "runtime/ops/gemm/expression.hpp"
#include "runtime/ops/gemm/kernels.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri {
namespace runtime {
namespace {

Status enqueue_product(Context& context, const Matmul::Problem& problem, const gemm::Config& config) {
  const Options& options = problem.options;
  const gemm::detail::Spec spec = gemm::detail::spec_of(problem, config);
  if (context.plans()) {
    KUKRI_TRY(gemm::detail::check(spec));
    KUKRI_TRY(check_fits(gemm::detail::launch_of(spec), context.target()));
    KUKRI_TRY(gemm::detail::check_decomposition(problem, config, context.target()));
    if (problem.reduces()) KUKRI_TRY(check_runs(problem, config, gemm::detail::bind_operands(options)));
  }
  const gemm::detail::LaunchPlan plan(problem, spec, context.target(), true);
  KUKRI_TRY(plan.repacking.check());

  ProductKernel kernel{&kGemmKernel, as_compiled(spec), gemm::detail::terms_of(options), problem.formula_type()};
  KUKRI_TRY(expression_source(problem, kernel.expression));
  gemm::detail::Kernels kernels;
  KUKRI_TRY(context.load(jit_kernel(kernel), kernels.gemm));
  if (plan.decomposition.workspace_bytes > 0)
    KUKRI_TRY(context.load(jit_kernel(kernel.split_k_reduce()), kernels.split_k_reduce));
  if (plan.repacking.needs_repack()) KUKRI_TRY(context.load(repack_kernel(), kernels.repack));
  if (plan.repacking.needs_relayout()) KUKRI_TRY(context.load(relayout_kernel(), kernels.relayout));
  if (plan.repacking.needs_dequantization()) KUKRI_TRY(context.load(dequantize_kernel(problem.a.type), kernels.expand));
  if (plan.reductions.bytes() > 0) KUKRI_TRY(context.load(finish_reduction_kernel(), kernels.finish_reduction));
  char* workspace = nullptr;
  KUKRI_TRY(context.take_scratch(plan.workspace_bytes(), workspace));
  const BiasGradient bias_gradient(context, options, BiasGradient::parts_of(spec, plan.decomposition));
  kernels.column_sums = bias_gradient.partials();
  if (context.plans()) return bias_gradient.finish(problem.b);
  // The terms change what the functor does, and not its bytes.
  const auto constants = gemm::detail::constants_of(options, kernel.formula_type, problem.depth() == 0);
  gemm::detail::BoundOperands operands = gemm::detail::bind_operands(kernel.terms, options);
  KUKRI_TRY(plan.launch(context.device(), kernels, &constants, workspace, operands));
  return bias_gradient.finish(problem.b);
}

/// See Groups::zero_unused.
void enqueue_zero_rows(Context& context, const Matmul::Problem& problem) {
  using gemm::detail::ZeroRowsParams;
  const AnyView& d = problem.d;
  const int64_t sms = context.usable_sms();
  const int64_t share = std::min(ceil_div(d.rows * d.batch_count, sms), d.rows);
  ZeroRowsParams params{d, gemm::detail::group_sizes(problem), problem.options.groups.scatter,
                        static_cast<int>(std::clamp<int64_t>(share, 16, ZeroRowsParams::kMaxRows))};
  if (problem.empty()) params.groups.count = 0;  // Its sizes may be null.
  context.launch(zero_rows_kernel(), params, std::min(params.pieces(), sms));
}

}  // namespace

Status Matmul::choose(const Problem& problem, const DeviceInfo& target, Config& config) {
  return problem.empty() ? Status{} : choose_config(problem, target, config);
}

Status Matmul::enqueue(Context& context, const Problem& problem, const Config& config) {
  if (!problem.empty()) KUKRI_TRY(enqueue_product(context, problem, config));
  if (problem.zeroes_rows()) enqueue_zero_rows(context, problem);
  return context.status();
}

}  // namespace runtime

Status matmul(const AnyConstView& a, const AnyConstView& b, const AnyView& d, const Options& options) {
  return runtime::run<runtime::Matmul>({a, b, d, options});
}

Status matmul_workspace(const AnyConstView& a, const AnyConstView& b, const AnyView& d, const Options& options,
                        size_t& bytes) {
  return runtime::prepare<runtime::Matmul>({a, b, d, options}, false, bytes);
}

Status prepare_matmul(const AnyConstView& a, const AnyConstView& b, const AnyView& d, const Options& options,
                      int64_t min_rows, size_t& workspace_bytes) {
  workspace_bytes = 0;
  return runtime::guarded([&]() -> Status {
    const auto problem = runtime::with_placeholders<gemm::detail::Problem>({a, b, d, options});
    KUKRI_TRY(gemm::detail::check(problem));
    const runtime::Platform* platform = nullptr;
    DeviceInfo target;
    KUKRI_TRY(runtime::open_device(platform, options.stream, target));
    runtime::Requirements needed;
    KUKRI_TRY(runtime::find_requirements_of_rows(problem, min_rows, target, needed));
    KUKRI_TRY(runtime::load_ahead(needed, *platform, target));
    workspace_bytes = needed.workspace.bytes();
    return {};
  });
}

}  // namespace kukri
