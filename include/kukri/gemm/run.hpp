// The template front: a GEMM kernel compiled into the caller's program.
#pragma once

#include <kukri/copies/relayout.hpp>
#include <kukri/epilogue/finish_reduction.hpp>
#include <kukri/epilogue/formula.hpp>
#include <kukri/epilogue/functor.hpp>
#include <kukri/gemm/kernel.hpp>
#include <kukri/gemm/launch.hpp>
#include <kukri/gemm/rules.hpp>
#include <kukri/host/launch.hpp>

namespace kukri::gemm {
namespace detail {

template <Config config, Terms terms, class A, class B, class D>
constexpr Spec spec_of(bool gated, epilogue::detail::OperandList operands) {
  return {.config = config,
          .a = {kDataTypeOf<typename A::Element>, A::kOrder, scales_along_k(terms.scale_a)},
          .b = {kDataTypeOf<typename B::Element>, B::kOrder, scales_along_k(terms.scale_b)},
          .d = {kDataTypeOf<typename D::Element>, D::kOrder},
          .gated = gated,
          .operands = operands};
}

/// Whether a kernel compiled for one can take the other, which may have fewer axes.
constexpr bool covers(Declared compiled, Declared found) {
  if (!found.present()) return !compiled.present() || compiled.role == Role::on_host;
  const bool wider =
      compiled.role <= Role::per_element && compiled.present() &&
      (found.role == Role::per_tensor || (compiled.role == Role::per_element && found.role < compiled.role));
  return compiled.type == found.type && (compiled.role == found.role || wider);
}

/// Whether the options ask for what the kernel was compiled for.
inline Status check_compiled(const Problem& problem, const Spec& spec, const Terms& terms) {
  const Options& options = problem.options;
  const Terms found = terms_of(options);
  for (int i = 0; i < static_cast<int>(Term::end); ++i) {
    const Declared is = declared(found, static_cast<Term>(i));
    const Declared was = declared(terms, static_cast<Term>(i));
    if (covers(was, is)) continue;
    return Status::error(StatusCode::unsupported,
                         "%s is {%s, %s}, and the kernel was compiled for {%s, %s}: make the Terms of gemm::run agree "
                         "with it, or call kukri::matmul",
                         name_of(static_cast<Term>(i)), name_of(is.role), name_of(is.type), name_of(was.role),
                         name_of(was.type));
  }
  if (problem.grouping() != Grouping::none || problem.packed() || options.bias_gradient.present()) {
    return Status::error(StatusCode::unsupported, "options.groups, packing and bias_gradient need kukri::matmul");
  }
  if (found.activation != terms.activation || (found.clamp && !terms.clamp) || options.epilogue.text != nullptr) {
    return Status::error(StatusCode::unsupported,
                         "options.activation is %s, and the kernel was compiled for %s. That and options.clamp must "
                         "be among the Terms of gemm::run, and options.epilogue needs kukri::matmul",
                         name_of(found.activation), name_of(terms.activation));
  }
  if (spec.gated && spec.b.scales == Role::per_block && problem.d.cols % 128 != 0) {
    return Status::error(StatusCode::unsupported,
                         "D has %ld columns: with blocks in options.scale_b, a gated gemm::run "
                         "needs a multiple of 128; kukri::matmul takes any",
                         problem.d.cols);
  }
  const Precision precision = spec.config.kept_precision();
  const bool by_fma = options.precision == Precision::fma && spec.config.multiplies_by_fma();
  if (options.precision == Precision::full || options.precision == precision || by_fma) return {};
  return Status::error(StatusCode::unsupported, "options.precision is %s: gemm::run takes it from Config::precision",
                       name_of(options.precision));
}

/// True for a functor. For anything else it raises one compile error, and is false so that no more follow.
template <class F, class Sum>
constexpr bool assert_functor() {
  if constexpr (!epilogue::Functor<F, Sum>) {
    static_assert(sizeof(F) == 0,
                  "the functor needs a const operator()(sum, row, col) or operator()(sum, at) that returns a number");
    return false;
  } else {
    static_assert(!epilogue::detail::Narrows<F, Sum>,
                  "the functor's first parameter would narrow the sum: make it a float, or an int for int8, or the "
                  "element type for f64 and complex");
    return !epilogue::detail::Narrows<F, Sum>;
  }
}

inline Status check_beside_functor(const Problem& problem, const Spec& spec, const Terms& terms) {
  const Options& options = problem.options;
  if (options.alpha.is(1) && options.beta.is(0)) return check_compiled(problem, spec, terms);
  return Status::error(StatusCode::invalid_argument,
                       "alpha is %g and beta is %g, but a functor gets the plain sum: leave them at 1 and 0, and "
                       "scale or add in the functor",
                       options.alpha.real(), options.beta.real());
}

/// Checks and lists the operands that it declares.
template <class F>
Status bind_functor([[maybe_unused]] const F& functor, [[maybe_unused]] const Problem& problem,
                    [[maybe_unused]] BoundOperands& operands) {
  if constexpr (constexpr epilogue::detail::OperandList list = epilogue::detail::kOperandsOf<F>; list.count > 0) {
    for (int i = 0; i < list.count; ++i) {
      const AnyConstView& view = functor.operands.views[i];
      operands.add("an operand of the functor", list[i], view, decltype(F::operands)::kBlocks[i].for_results(view));
      KUKRI_TRY(check_operand(operands.names[i], list[i], view, operands.blocks[i], problem));
    }
    return check_outputs_apart(operands, problem.options);
  }
  return {};
}

/// `given` has the caller's orders.
template <Spec given, class F>
Status instantiate_and_launch(const Problem& problem, const F& functor, BoundOperands operands) {
  static constexpr Spec kSpec = as_read(given);
  using Bindings = epilogue::detail::Bindings<kSpec.binding_count()>;
  Kernels kernels{&kernel_of<KernelFor<as_compiled(kSpec), F>, Params, F, Bindings>()};
  if constexpr (kSpec.config.slices != 1) {
    kernels.split_k_reduce = &kernel_of<SplitKReduce<split_k_reduce_spec(kSpec), F>, SplitKReduceParams, F, Bindings>();
  }
  if constexpr (kSpec != given || splits_b(kSpec)) {
    kernels.relayout = &kernel_of<kukri::detail::Conditional<sizeof(F) != 0, copies::detail::Relayout, F>,
                                  copies::detail::RelayoutParams>();
  }
  if constexpr (kSpec.operands.count_reductions() > 0) {
    kernels.finish_reduction =
        &kernel_of<kukri::detail::Conditional<sizeof(F) != 0, epilogue::detail::FinishReduction, F>,
                   epilogue::detail::FinishReductionParams>();
    KUKRI_TRY(check_runs(problem, kSpec.config, operands));
  }
  KUKRI_TRY(check_narrow_sums(problem));
  DeviceInfo info;
  KUKRI_TRY(default_device().describe_for(problem.options.stream, info));
  KUKRI_TRY(check_decomposition(problem, kSpec.config, info));
  const LaunchPlan plan(problem, kSpec, info, false);
  KUKRI_TRY(plan.repacking.check());
  kukri::detail::Scratch scratch(default_device(), problem.options.workspace, problem.options.stream);
  KUKRI_TRY(scratch.take(plan.workspace_bytes()));
  return plan.launch(default_device(), kernels, &functor, scratch.data(), operands);
}

template <Config config, Terms terms, class A, class B, class D>
Status run_formula(const Problem& problem) {
  constexpr Spec spec =
      spec_of<config, terms, A, B, D>(is_gated(terms.activation), epilogue::detail::operands_of(terms));
  constexpr DataType type = epilogue::detail::formula_type(spec.a.type, spec.d.type);
  KUKRI_TRY(check_compiled(problem, spec, terms));
  const epilogue::detail::Formula<terms, type> functor{constants_of(problem.options, type, problem.depth() == 0)};
  return instantiate_and_launch<spec>(problem, functor, bind_operands(terms, problem.options));
}

/// The same terms with a C, which is like D unless they say otherwise, or without one.
constexpr Terms with_c(Terms terms, bool present, Operand d) {
  if (!terms.c.present()) terms.c = {Role::per_element, d.type, d.order};
  if (!present && !terms.beta.present()) terms.c = {};
  return terms;
}

}  // namespace detail

/// Enqueues the formula of Options on `options.stream`. `terms` says which of its terms the kernel is compiled for,
/// besides alpha, beta and a C of D's type.
template <Config config, epilogue::Terms terms = epilogue::Terms{}, class A, Order a_order, class B, Order b_order,
          class D, Order d_order>
Status run(View<A, a_order> a, View<B, b_order> b, View<D, d_order> d, const Options& options = {}) {
  constexpr detail::Operand output{kDataTypeOf<D>, d_order};
  constexpr epilogue::Terms adding = detail::with_c(terms, true, output);
  constexpr detail::Spec spec = detail::spec_of<config, terms, decltype(a), decltype(b), decltype(d)>(
      is_gated(terms.activation), epilogue::detail::operands_of(detail::with_c(terms, false, output)));
  if constexpr (detail::assert_rules<as_read(spec)>()) {
    const detail::Problem problem{a, b, d, options};
    KUKRI_TRY(detail::check(problem));
    if (d.empty()) return {};
    if (!problem.reads_c()) {
      return detail::run_formula<config, detail::with_c(terms, false, output), decltype(a), decltype(b), decltype(d)>(
          problem);
    }
    // A tile that leaves no room for C still serves calls without one.
    constexpr detail::Spec larger = detail::spec_of<config, terms, decltype(a), decltype(b), decltype(d)>(
        spec.gated, epilogue::detail::operands_of(adding));
    if constexpr (detail::is_possible(as_read(larger))) {
      return detail::run_formula<config, adding, decltype(a), decltype(b), decltype(d)>(problem);
    } else {
      return detail::check(as_read(larger));
    }
  }
  return {};
}

/// Enqueues D = functor(A * B) on `options.stream`. See <kukri/epilogue/functor.hpp> for what a functor is. It takes
/// the place of the whole formula, but for scales in blocks, which `terms` may name.
template <Config config, epilogue::Terms terms = epilogue::Terms{}, class A, Order a_order, class B, Order b_order,
          class D, Order d_order, class F>
  requires(!kukri::detail::kSame<F, Options>)
Status run(View<A, a_order> a, View<B, b_order> b, View<D, d_order> d, F functor, const Options& options = {}) {
  using Sum = ElementOf<sum_type(kDataTypeOf<A>)>;
  constexpr epilogue::detail::OperandList list = epilogue::detail::kOperandsOf<F>;
  constexpr bool gated = epilogue::detail::kGated<F, Sum>;
  constexpr detail::Spec spec = detail::spec_of<config, terms, decltype(a), decltype(b), decltype(d)>(gated, list);
  if constexpr (!detail::assert_functor<F, Sum>()) {
    return {};
  } else if constexpr (terms != epilogue::Terms{.scale_a = {spec.a.scales}, .scale_b = {spec.b.scales}}) {
    static_assert(sizeof(F) == 0, "beside a functor, Terms may name only scales that are per_strip or per_block");
  } else if constexpr (detail::assert_rules<as_read(spec)>()) {
    detail::Problem problem{a, b, d, options};
    KUKRI_TRY(detail::check_beside_functor(problem, spec, terms));
    if (gated) problem.options.activation = Activation::swiglu;  // For its extents alone.
    KUKRI_TRY(detail::check(problem));
    if (d.empty() && list.count_reductions() == 0) return {};
    detail::BoundOperands operands;
    KUKRI_TRY(detail::bind_functor(functor, problem, operands));
    return d.empty() ? Status{} : detail::instantiate_and_launch<spec>(problem, functor, operands);
  }
  return {};
}

/// The bytes of `options.workspace` that run() would use: for Config::slices, for operands that must be transposed
/// or split, and for the reductions of a functor F. A gated activation in `options` stands for a gated functor.
template <Config config, class F = epilogue::Identity>
Status run_workspace(const AnyConstView& a, const AnyConstView& b, const AnyView& d, const Options& options,
                     size_t& bytes) {
  bytes = 0;
  DeviceInfo info;
  KUKRI_TRY(default_device().describe_for(options.stream, info));
  return detail::workspace_bytes({a, b, d, options}, config, info, bytes, epilogue::detail::kOperandsOf<F>);
}

}  // namespace kukri::gemm
