// The template front: a convolution kernel compiled into the caller's program.
#pragma once

#include <kukri/conv/kernel.hpp>
#include <kukri/conv/launch.hpp>
#include <kukri/conv/rearrange.hpp>
#include <kukri/gemm/run.hpp>

namespace kukri::conv {
namespace detail {

/// Only a forward pass is certain to number its rows as the caller does.
template <gemm::Config config, Pass pass, class A, class D, class F>
constexpr Spec spec_of() {
  Spec spec = spec_for(pass, config, kDataTypeOf<A>, kDataTypeOf<D>, pass != Pass::forward);
  spec.operands = epilogue::detail::kOperandsOf<F>;
  spec.gated = epilogue::detail::kGated<F, float>;
  return spec;
}

template <Spec spec, class F>
Status instantiate_and_launch(const Problem& problem, const F& functor) {
  using Bindings = epilogue::detail::Bindings<spec.binding_count()>;
  gemm::detail::Kernels kernels{.gemm = &kernel_of<KernelFor<as_compiled(spec), F>, Params, F, Bindings>()};
  kernels.repack = &kernel_of<kukri::detail::Conditional<sizeof(F) != 0, Rearrange, F>, RearrangeParams>();
  if constexpr (spec.config.slices != 1) {
    kernels.split_k_reduce = &kernel_of<gemm::detail::SplitKReduce<gemm::detail::split_k_reduce_spec(spec), F>,
                                        gemm::detail::SplitKReduceParams, F, Bindings>();
  }
  BoundOperands operands;
  KUKRI_TRY(gemm::detail::bind_functor(functor, as_gemm(problem), operands));
  KUKRI_TRY(check_operands(problem, operands));
  DeviceInfo info;
  KUKRI_TRY(default_device().describe_for(problem.options.stream, info));
  Lowering lowering(problem, spec.config);
  const gemm::detail::Problem product = product_of(problem, lowering, spec);
  KUKRI_TRY(check_lowering(lowering, product, spec, info));
  const Decomposition decomposition(product, spec.config, info);
  kukri::detail::Scratch scratch(default_device(), problem.options.workspace, problem.options.stream);
  KUKRI_TRY(scratch.take(lowering.bytes() + decomposition.workspace_bytes));
  return Launcher::open(
      default_device(), problem.options, kernels, &functor, scratch.data(), operands.list.count,
      [&](const Launcher& launcher) { return launch(launcher, lowering, spec, decomposition, operands); });
}

}  // namespace detail

/// Enqueues one pass of a convolution on `options.stream`, with each element of d as the functor gives it. Pass says
/// what the functor's rows and columns are. `options` says how to run, and may have no term of the formula.
template <gemm::Config config, Pass pass = Pass::forward, class A, class B, class D, class F = epilogue::Identity>
Status run(Tensor<A> a, Tensor<B> b, Tensor<D> d, const Convolution& convolution = {}, F functor = {},
           const Options& options = {}) {
  constexpr gemm::detail::Spec spec = detail::spec_of<config, pass, A, D, F>();
  if constexpr (gemm::detail::assert_functor<F, float>()) {
    if constexpr (gemm::detail::assert_rules<spec>()) {
      const detail::Problem problem{pass, a, b, d, convolution, options};
      KUKRI_TRY(detail::check(problem));
      KUKRI_TRY(gemm::detail::check_beside_functor(detail::as_gemm(problem), spec, {}));
      return d.empty() ? Status{} : detail::instantiate_and_launch<spec>(problem, functor);
    }
  }
  return {};
}

}  // namespace kukri::conv
