// Runs a convolution with a given plan.
#include "runtime/conv.hpp"

#include <kukri/conv/direct_launch.hpp>

#include "runtime/conv_steps.hpp"
#include "runtime/expression.hpp"

namespace kukri::runtime {
namespace {

using conv::detail::Lowering;

/// Calls `need(instance)` for each kernel of a plan that is not plain, and then `use(workspace_bytes, launch)`.
/// `launch(queue, operands)` enqueues the kernels.
template <class Need, class Use>
Status with_launch(const conv::detail::Problem& problem, const ConvPlan& plan, const DeviceInfo& target, Need need,
                   Use use) {
  Instance instance{.terms = conv_terms(problem.options)};
  KUKRI_TRY(expression_source(conv::detail::as_gemm(problem), instance.expression));
  const auto need_for = [&](const Lowering& lowering, const gemm::detail::Spec& spec, Job job) {
    if (lowering.prepares() || lowering.copies_result()) KUKRI_TRY(need({.job = Job::rearrange}));
    instance.spec = spec;
    instance.job = job;
    return need(instance);
  };

  if (plan.route == Route::direct) {
    if (!problem.sums()) return Status::error(StatusCode::unsupported, "Route::direct needs something to sum");
    const gemm::Config config = conv::detail::direct_config(problem);
    // Its code is the same for both of the passes that sum over taps.
    gemm::detail::Spec spec = conv::detail::spec_for(problem.pass, config, problem.a.type, problem.d.type, false);
    spec.b.order = Order::row_major;
    spec.operands = gemm::detail::list_operands(instance.terms, problem.options);
    Lowering lowering(problem, config, true);
    KUKRI_TRY(lowering.check());
    const conv::detail::DirectDivision division(problem, lowering, config, target);
    KUKRI_TRY(need_for(lowering, spec, Job::direct));
    return use(lowering.bytes() + division.workspace_bytes(), [&](const auto& queue, const auto& operands) {
      return division.launch(queue, lowering, spec, operands);
    });
  }

  return with_tiles(problem, plan.config, target,
                    [&](Lowering& lowering, const gemm::detail::Spec& spec, const gemm::detail::Problem& product) {
                      const gemm::detail::Division division(product, spec.config, target);
                      KUKRI_TRY(need_for(lowering, spec.as_compiled(), Job::gemm));
                      if (division.workspace_bytes > 0) {
                        instance.spec = gemm::detail::slice_sum_spec(spec);
                        instance.job = Job::slice_sum;
                        KUKRI_TRY(need(instance));
                      }
                      return use(lowering.bytes() + division.workspace_bytes,
                                 [&](const auto& queue, const auto& operands) {
                                   return conv::detail::launch(queue, lowering, spec, division, operands);
                                 });
                    });
}

Status require_plain(const conv::detail::Problem& problem, gemm::detail::Problem& product) {
  const std::optional<gemm::detail::Problem> plain = plain_product(problem);
  if (!plain) {
    return Status::error(StatusCode::unsupported,
                         "Route::plain needs one group, filters of one tap, no stride or padding, and channels last");
  }
  product = *plain;
  return {};
}

}  // namespace

std::optional<gemm::detail::Problem> plain_product(const conv::detail::Problem& problem) {
  const AnyConstTensor x = problem.x();
  const AnyConstTensor y = problem.y();
  if (problem.convolution.groups != 1 || problem.w().pixels() != 1 || !problem.sums()) return {};
  // Whether images are a matrix can depend on how many there are, and their bits must not.
  if (problem.options.batch_invariant) return {};
  for (int axis = 0; axis < x.dimensions; ++axis) {
    const bool steps = x.size[axis] > 1 && problem.convolution.stride[axis] != 1;
    if (steps || problem.convolution.padding[axis] != 0 || x.size[axis] != y.size[axis]) return {};
  }
  const bool weights = problem.pass == Pass::weight_gradient;
  gemm::detail::Problem product{{}, {}, {}, problem.options};
  using kukri::detail::as_matrix;
  if (!as_matrix(problem.a, false, product.a) || !as_matrix(problem.b, !weights, product.b) ||
      !as_matrix(problem.d, weights, product.d)) {
    return {};
  }
  if (weights) product.a = product.a.transposed();
  if (problem.pass == Pass::data_gradient) product.b = product.b.transposed();
  return product;
}

Status find_needs(const conv::detail::Problem& problem, const ConvPlan& plan, const DeviceInfo& target, Needs& needs) {
  needs = {};
  if (plan.route == Route::plain) {
    gemm::detail::Problem product;
    KUKRI_TRY(require_plain(problem, product));
    return find_needs(product, plan.config, target, needs);
  }
  const auto list = [&](const Instance& instance) -> Status {
    needs.kernels.push_back(instance);
    return {};
  };
  return with_launch(problem, plan, target, list, [&](size_t bytes, auto /*launch*/) -> Status {
    needs.workspace_bytes = bytes;
    return {};
  });
}

Status execute(const conv::detail::Problem& problem, const ConvPlan& plan) {
  KUKRI_TRY(conv::detail::check(problem));
  if (problem.d.empty()) return {};
  const Platform* platform = nullptr;
  DeviceInfo info;
  KUKRI_TRY(open_device(platform, problem.options.stream, info));
  return execute_on(*platform, info, problem, plan);
}

Status execute_on(const Platform& platform, const DeviceInfo& info, const conv::detail::Problem& problem,
                  const ConvPlan& plan) {
  if (plan.route == Route::plain) {
    gemm::detail::Problem product;
    KUKRI_TRY(require_plain(problem, product));
    return execute_on(platform, info, product, plan.config);
  }
  gemm::detail::Kernels kernels;
  const auto load = [&](const Instance& instance) {
    const Kernel*& other = instance.job == Job::slice_sum ? kernels.slice_sum : kernels.gemm;
    return find_kernel(platform, instance, info.capability, instance.job == Job::rearrange ? kernels.repack : other);
  };
  return with_launch(problem, plan, info, load, [&](size_t /*bytes*/, auto launch) {
    const Options& options = problem.options;
    const auto constants = gemm::detail::constants_of(options, DataType::f32, !problem.sums());
    const auto operands = gemm::detail::bind_operands(conv_terms(options), options);
    return gemm::detail::Queue::open(platform.device(), options, kernels, &constants, operands.list.count,
                                     [&](const auto& queue) { return launch(queue, operands); });
  });
}

}  // namespace kukri::runtime
