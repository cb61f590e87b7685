#include "runtime/ops/conv/convolve.hpp"

#include <kukri/conv/strip_launch.hpp>
#include <kukri/runtime.hpp>

#include "runtime/ops/conv/implicit_gemm.hpp"
#include "runtime/ops/gemm/expression.hpp"
#include "runtime/ops/gemm/kernels.hpp"

namespace kukri {
namespace runtime {
namespace {

using conv::detail::Lowering;
using gemm::detail::Spec;

constexpr ProductTemplate kImplicitGemm{
    {"conv", "kernel", "KernelFor", "Params"}, gemm::detail::launch_of, " in a convolution"};
constexpr ProductTemplate kDirect{{"conv", "direct_kernel", "DirectKernel", "DirectParams"},
                                  [](const Spec&) { return conv::detail::DirectParams::kLaunch; },
                                  " in a convolution"};
constexpr ProductTemplate kStrips{{"conv", "strip_kernel", "StripKernel", "StripParams"}, kDirect.launch, kDirect.role};
constexpr KernelTemplate kRearrange{"conv", "rearrange", "Rearrange", "RearrangeParams"};

struct KernelInStrips : ProductKernel {
  conv::detail::Strip strip;

  bool operator==(const KernelInStrips&) const = default;
  [[nodiscard]] size_t hash() const { return ProductKernel::hash() + hash_of(strip); }
  [[nodiscard]] Source source() const {
    return ProductKernel::source(", kukri::conv::detail::Strip" + initializer(strip));
  }
};

/// Loads the kernels, and calls `launch(queue, operands)` unless the context only plans. The main kernel needs
/// `slice_bytes` for its partial sums.
template <class Launch>
Status enqueue_kernels(Context& context, const Convolve::Problem& problem, const Lowering& lowering,
                       const ProductTemplate& of, const Spec& spec, size_t slice_bytes, Launch launch,
                       const conv::detail::Strip* strip = nullptr) {
  const Options& options = problem.options;
  ProductKernel kernel{&of, spec, conv_terms(options)};
  KUKRI_TRY(expression_source(conv::detail::as_gemm(problem), kernel.expression));
  gemm::detail::Kernels kernels;
  if (lowering.prepares() || lowering.copies_result()) {
    KUKRI_TRY(context.load(jit_kernel(kRearrange, conv::detail::RearrangeParams::kLaunch), kernels.repack));
  }
  KUKRI_TRY(
      context.load(strip != nullptr ? jit_kernel(KernelInStrips{kernel, *strip}) : jit_kernel(kernel), kernels.gemm));
  if (slice_bytes > 0 && &of == &kImplicitGemm)
    KUKRI_TRY(context.load(jit_kernel(kernel.split_k_reduce()), kernels.split_k_reduce));
  char* workspace = nullptr;
  KUKRI_TRY(context.take_scratch(lowering.bytes() + slice_bytes, workspace));
  if (context.plans()) return {};
  const auto constants = gemm::detail::constants_of(options, DataType::f32, !problem.sums());
  const auto operands = gemm::detail::bind_operands(kernel.terms, options);
  return gemm::detail::Launcher::open(context.device(), options, kernels, &constants, workspace, operands.list.count,
                                      [&](const auto& launcher) { return launch(launcher, operands); });
}

Status enqueue_direct(Context& context, const Convolve::Problem& problem) {
  if (!problem.sums()) return Status::error(StatusCode::unsupported, "the direct algorithm needs something to sum");
  const bool in_strips = conv::detail::strip_mix(problem) > 0;
  const gemm::Config config = conv::detail::direct_config(in_strips ? conv::detail::kStripRun : 1);
  // Its code is the same for both of the passes that sum over taps.
  Spec spec = conv::detail::spec_for(problem.pass, config, problem.a.type, problem.d.type, false);
  spec.b.order = Order::row_major;
  spec.operands = gemm::detail::list_operands(conv_terms(problem.options), problem.options);
  Lowering lowering(problem, config, true);
  KUKRI_TRY(lowering.check());
  const auto enqueue = [&](const ProductTemplate& of, const auto& division, const conv::detail::Strip* strip) {
    const auto launch = [&](const auto& launcher, const auto& operands) {
      return division.launch(launcher, lowering, spec, operands);
    };
    return enqueue_kernels(context, problem, lowering, of, spec, division.workspace_bytes(), launch, strip);
  };
  if (!in_strips) return enqueue(kDirect, conv::detail::DirectDivision(problem, lowering, context.target()), nullptr);
  const conv::detail::StripDivision division(problem, lowering, context.target());
  return enqueue(kStrips, division, &division.strip());
}

Status enqueue_implicit(Context& context, const Convolve::Problem& problem, const gemm::Config& config) {
  return with_tiles(problem, config, context.target(),
                    [&](Lowering& lowering, const Spec& spec, const gemm::detail::Problem& product) {
                      const gemm::detail::Decomposition decomposition(product, spec.config, context.target());
                      return enqueue_kernels(
                          context, problem, lowering, kImplicitGemm, as_compiled(spec), decomposition.workspace_bytes,
                          [&](const auto& launcher, const auto& operands) {
                            return conv::detail::launch(launcher, lowering, spec, decomposition, operands);
                          });
                    });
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

Status Convolve::enqueue(Context& context, const Problem& problem, const Config& config) {
  if (config.algorithm == ConvAlgorithm::direct) return enqueue_direct(context, problem);
  if (config.algorithm == ConvAlgorithm::implicit) return enqueue_implicit(context, problem, config.kernel);
  if (const std::optional<gemm::detail::Problem> product = plain_product(problem)) {
    return Matmul::enqueue(context, *product, config.kernel);
  }
  return Status::error(
      StatusCode::unsupported,
      "the plain algorithm needs one group, filters of one tap, no stride or padding, and channels last");
}

}  // namespace runtime

Status convolve(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                const Convolution& convolution, const Options& options) {
  return runtime::run<runtime::Convolve>({pass, a, b, d, convolution, options});
}

Status convolve_workspace(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                          const Convolution& convolution, const Options& options, size_t& bytes) {
  return runtime::prepare<runtime::Convolve>({pass, a, b, d, convolution, options}, false, bytes);
}

Status prepare_convolve(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                        const Convolution& convolution, const Options& options, size_t& workspace_bytes) {
  return runtime::prepare<runtime::Convolve>({pass, a, b, d, convolution, options}, true, workspace_bytes);
}

}  // namespace kukri
