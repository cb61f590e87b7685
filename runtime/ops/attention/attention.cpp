#include "runtime/ops/attention/attention.hpp"

#include <kukri/attention.hpp>
#include <kukri/attention/launch.hpp>

#include "runtime/ops/attention/kernels.hpp"

namespace kukri {
namespace runtime {
namespace {

/// The Launcher of <kukri/attention/launch.hpp>, with kernels that are compiled on demand.
class JitLauncher {
 public:
  using Pass = attention::detail::Pass;

  JitLauncher(Context& context, const attention::Config& config, const Attention& call)
      : context_(context), config_(config), call_(call) {}

  [[nodiscard]] attention::detail::Spec spec(Pass pass) const { return spec_of(config_, pass, info().shared_bytes); }
  [[nodiscard]] const DeviceInfo& info() const { return context_.target(); }
  [[nodiscard]] Device* device() const { return context_.plans() ? nullptr : &context_.device(); }

  template <Pass pass>
  Status launch(const attention::detail::Params& params, int64_t blocks) {
    context_.launch(attention_kernel(spec(pass), call_), params, blocks);
    return context_.status();
  }
  Status launch(const attention::detail::MergeParams& params) {
    static constexpr KernelTemplate kMerge{"attention", "merge", "MergeKernel", "MergeParams"};
    return start(kMerge, params, config_.type);
  }
  Status launch(const attention::detail::StatisticsParams& params) {
    static constexpr KernelTemplate kStatistics{"attention", "statistics", "StatisticsKernel", "StatisticsParams"};
    return start(kStatistics, params, config_.type, config_.strided);
  }
  Status launch(const attention::detail::SumPartsParams& params) {
    static constexpr KernelTemplate kSumParts{"attention", "sum_parts", "SumPartsKernel", "SumPartsParams"};
    return start(kSumParts, params, config_.type, config_.strided);
  }
  Status launch(const attention::detail::CheckOffsetsParams& params) {
    static constexpr KernelTemplate kCheck{"attention", "check_offsets", "CheckOffsetsKernel", "CheckOffsetsParams"};
    return start(kCheck, params);
  }
  Status launch(const attention::detail::SinkGradientParams& params) {
    static constexpr KernelTemplate kSinks{"attention", "statistics", "SinkGradientKernel", "SinkGradientParams"};
    return start(kSinks, params);
  }

 private:
  template <class Params, class... Arguments>
  Status start(const KernelTemplate& of, const Params& params, const Arguments&... arguments) {
    context_.launch(jit_kernel(of, Params::kLaunch, arguments...), params);
    return context_.status();
  }

  Context& context_;
  const attention::Config& config_;
  const Attention& call_;
};

}  // namespace

attention::Config config_of(const AttentionProblem& problem, const AttentionChoice& choice) {
  attention::Config config = attention::detail::needs_of(problem.call, problem.backward ? &problem.gradients : nullptr);
  config.backend = choice.backend;
  config.rows = choice.rows;
  config.step = choice.step;
  return config;
}

Status AttentionOp::check(const Problem& problem) {
  KUKRI_TRY(problem.backward ? attention::detail::check(problem.call, problem.gradients)
                             : attention::detail::check(problem.call));
  return check_operand_names(problem.call.options.score_mod);
}

bool AttentionOp::is_empty(const Problem& problem) {
  return problem.backward ? attention::detail::writes_nothing(problem.gradients) : problem.call.out.empty();
}

Status AttentionOp::enqueue(Context& context, const Problem& problem, const Config& choice) {
  namespace parts = attention::detail;
  const Attention& call = problem.call;
  const attention::Config config = config_of(problem, choice);
  if (context.plans())
    KUKRI_TRY(parts::check_serves(config, parts::needs_of(call, problem.backward ? &problem.gradients : nullptr)));
  JitLauncher launcher(context, config, call);
  char* scratch = nullptr;
  if (problem.backward) {
    const parts::Spec spec = launcher.spec(parts::first_key_pass(config));
    const int splits = choice.splits > 0 ? choice.splits : choose_query_splits(call, spec, context.target());
    KUKRI_TRY(context.take_scratch(backward_workspace(call, spec, splits), scratch));
    return parts::enqueue_backward(launcher, call, problem.gradients, splits, scratch);
  }
  const parts::Spec spec = launcher.spec(parts::Pass::forward);
  const parts::Cuts cuts = cut_keys(call, spec, context.target(), choice.splits);
  KUKRI_TRY(context.take_scratch(forward_workspace(call, spec, cuts), scratch));
  return parts::enqueue_forward(launcher, call, cuts, scratch);
}

}  // namespace runtime

Status attention_forward(const Attention& call, const Execution& execution) {
  return runtime::run<runtime::AttentionOp>({.call = call, .execution = execution});
}

Status attention_backward(const Attention& call, const AttentionGradients& gradients, const Execution& execution) {
  return runtime::run<runtime::AttentionOp>({call, true, gradients, execution});
}

Status attention_forward_workspace(const Attention& call, const Execution& execution, size_t& bytes) {
  return runtime::prepare<runtime::AttentionOp>({.call = call, .execution = execution}, false, bytes);
}

Status attention_backward_workspace(const Attention& call, const AttentionGradients& gradients,
                                    const Execution& execution, size_t& bytes) {
  return runtime::prepare<runtime::AttentionOp>({call, true, gradients, execution}, false, bytes);
}

Status prepare_attention_forward(const Attention& call, const Execution& execution, size_t& workspace_bytes) {
  return runtime::prepare<runtime::AttentionOp>({.call = call, .execution = execution}, true, workspace_bytes);
}

Status prepare_attention_backward(const Attention& call, const AttentionGradients& gradients,
                                  const Execution& execution, size_t& workspace_bytes) {
  return runtime::prepare<runtime::AttentionOp>({call, true, gradients, execution}, true, workspace_bytes);
}

}  // namespace kukri
