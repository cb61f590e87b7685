#include "runtime/ops/conv/convolve.hpp"

#include <fmt/format.h>

#include <kukri/conv/plane_launch.hpp>
#include <kukri/conv/strip_launch.hpp>
#include <kukri/runtime.hpp>

#include "runtime/ops/conv/implicit_gemm.hpp"
#include "runtime/ops/gemm/bias_gradient.hpp"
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
constexpr ProductTemplate kPlanes{{"conv", "plane_kernel", "PlaneKernel", "PlaneParams"}, kDirect.launch, kDirect.role};
constexpr ProductTemplate kHalo{{"conv", "halo_kernel", "HaloKernel", "HaloParams"}, kDirect.launch, kDirect.role};
constexpr ProductTemplate kSliceSum{{"conv", "slice_sum", "SliceSumKernel", "SliceSumParams"},
                                    [](const Spec&) { return conv::detail::SliceSumParams::kLaunch; },
                                    " that adds up a convolution's slices"};
constexpr KernelTemplate kHaloGradient{"conv", "halo_gradient", "HaloGradientKernel", "HaloParams"};
constexpr KernelTemplate kRearrange{"conv", "rearrange", "Rearrange", "RearrangeParams"};

/// With one more template argument, of the type `name`.
template <class Shape>
struct ShapedKernel : ProductKernel {
  const char* name;
  Shape shape;
  arch::Launch needs;

  bool operator==(const ShapedKernel& other) const { return ProductKernel::operator==(other) && shape == other.shape; }
  [[nodiscard]] size_t hash() const { return ProductKernel::hash() + hash_of(shape); }
  [[nodiscard]] arch::Launch launch() const { return needs; }
  [[nodiscard]] Source source() const {
    return ProductKernel::source(fmt::format(", kukri::conv::detail::{}{}", name, initializer(shape)));
  }
};

Status with_formula(const Convolve::Problem& problem, const ProductTemplate& of, const Spec& spec,
                    ProductKernel& kernel) {
  kernel = {&of, spec, conv_terms(problem.options)};
  return expression_source(conv::detail::as_gemm(problem), kernel.expression);
}

/// Loads the kernels, and calls `launch(queue, operands)` unless the context only plans. `sum` adds up `slice_bytes` of
/// partial sums, if there are any. `bias_parts` is as for BiasGradient.
template <class Launch>
Status enqueue_kernels(Context& context, const Convolve::Problem& problem, const Lowering& lowering,
                       const JitKernel& main, const ProductKernel& sum, size_t slice_bytes, int bias_parts,
                       Launch launch) {
  const Options& options = problem.options;
  gemm::detail::Kernels kernels;
  if (lowering.prepares() || lowering.copies_result()) {
    KUKRI_TRY(context.load(jit_kernel(kRearrange, conv::detail::RearrangeParams::kLaunch), kernels.repack));
  }
  KUKRI_TRY(context.load(main, kernels.gemm));
  if (slice_bytes > 0) KUKRI_TRY(context.load(jit_kernel(sum), kernels.split_k_reduce));
  char* workspace = nullptr;
  KUKRI_TRY(context.take_scratch(lowering.bytes() + slice_bytes, workspace));
  const BiasGradient bias_gradient(context, options, bias_parts);
  kernels.column_sums = bias_gradient.partials();
  // Only a GEMM kernel leaves dy to it, whose Lowering has that as a matrix for each group.
  const auto finish = [&] {
    const AnyConstView no_rows(nullptr, problem.b.type, {0, problem.cols(), 0, 1});
    if (!options.bias_gradient.present()) return Status{};
    return bias_gradient.finish(problem.sums() ? lowering.b().transposed() : no_rows);
  };
  if (context.plans()) return finish();
  const auto constants = gemm::detail::constants_of(options, DataType::f32, !problem.sums());
  const auto operands = gemm::detail::bind_operands(sum.terms, options);
  KUKRI_TRY(gemm::detail::Launcher::open(context.device(), options, kernels, &constants, workspace, operands.list.count,
                                         [&](const auto& launcher) { return launch(launcher, operands); }));
  return finish();
}

/// For the kernels that are no GEMM.
Status enqueue_narrow(Context& context, const Convolve::Problem& problem, const ConvConfig& asked) {
  namespace parts = conv::detail;
  if (!problem.sums())
    return Status::error(StatusCode::unsupported, "the %s algorithm needs something to sum", name_of(asked.algorithm));
  using enum parts::Narrow;
  const parts::Narrow kind = asked.algorithm == ConvAlgorithm::halo ? halo
                             : parts::lies_in_planes(problem)       ? planes
                             : parts::strip_mix(problem) > 0        ? strips
                                                                    : elements;
  // Its code is the same for both of the passes that sum over taps.
  Spec spec = parts::spec_for(problem.pass, parts::kNarrowConfig, problem.a.type, problem.d.type, false);
  spec.b.order = Order::row_major;
  spec.operands = gemm::detail::list_operands(conv_terms(problem.options), problem.options);
  spec.sums_b = problem.options.bias_gradient.present();
  Lowering lowering(problem, kind);
  KUKRI_TRY(lowering.check());
  ProductKernel kernel;
  KUKRI_TRY(with_formula(problem, *std::array{&kDirect, &kStrips, &kPlanes, &kHalo}.at(static_cast<size_t>(kind)), spec,
                         kernel));
  ProductKernel sum = kernel;
  sum.of = &kSliceSum;
  sum.spec.sums_b = false;
  const auto enqueue = [&](const auto& division, const JitKernel& main) {
    return enqueue_kernels(context, problem, lowering, main, sum, division.slices().bytes(), division.slices().count,
                           [&](const auto& launcher, const auto& operands) {
                             return division.launch(launcher, lowering, spec, operands);
                           });
  };
  if (kind == planes) {
    const parts::PlaneDivision division(problem, lowering, context.target());
    return enqueue(
        division, jit_kernel(ShapedKernel<parts::Plane>{kernel, "Plane", division.plane(), division.plane().launch()}));
  }
  if (kind == strips) {
    const parts::StripDivision division(problem, lowering, context.target());
    return enqueue(division,
                   jit_kernel(ShapedKernel<parts::Strip>{kernel, "Strip", division.strip(), kernel.launch()}));
  }
  if (kind == elements) return enqueue(parts::DirectDivision(problem, lowering, context.target()), jit_kernel(kernel));

  const parts::HaloDivision division(problem, lowering, asked.halo, context.target());
  if (!division.fits()) {
    return Status::error(StatusCode::unsupported,
                         "the halo algorithm needs f16 or bf16 in one or two dimensions, channels in multiples of 8 or "
                         "groups of 1, 2 or 4, and a tile that suits the warps and fits in shared memory");
  }
  const arch::Launch needs = division.halo().launch();
  KUKRI_TRY(check_fits(needs, context.target()));
  return enqueue(division, problem.pass == Pass::weight_gradient
                               ? jit_kernel(kHaloGradient, needs, division.halo())
                               : jit_kernel(ShapedKernel<parts::Halo>{kernel, "Halo", division.halo(), needs}));
}

/// Images with channels first, as a matrix for each, if those are aligned and fill most of a tile.
template <class Void>
bool as_batch(ErasedTensor<Void> tensor, ErasedView<Void>& batch) {
  const int64_t images = std::exchange(tensor.count, 1);
  if (!kukri::detail::as_matrix(tensor, false, batch)) return false;
  batch = batch.batched(images, tensor.count_stride);
  return batch.rows >= 96 && tma_reaches(batch, Order::column_major);
}

/// Whether the formula needs a result's row among those of all images.
bool tells_rows_apart(const Options& options) {
  const gemm::detail::BoundOperands operands = gemm::detail::bind_operands(conv_terms(options), options);
  return options.epilogue.text != nullptr || std::any_of(operands.views, operands.views + operands.list.count,
                                                         [](const auto& view) { return view.rows > 1; });
}

Status enqueue_implicit(Context& context, const Convolve::Problem& problem, const gemm::Config& config) {
  return with_tiles(problem, config, context.target(),
                    [&](Lowering& lowering, const Spec& spec, const gemm::detail::Problem& product) -> Status {
                      const gemm::detail::Decomposition decomposition(product, spec.config, context.target());
                      ProductKernel kernel;
                      KUKRI_TRY(with_formula(problem, kImplicitGemm, as_compiled(spec), kernel));
                      return enqueue_kernels(context, problem, lowering, jit_kernel(kernel), kernel.split_k_reduce(),
                                             decomposition.workspace_bytes, BiasGradient::parts_of(spec, decomposition),
                                             [&](const auto& launcher, const auto& operands) {
                                               return conv::detail::launch(launcher, lowering, spec, decomposition,
                                                                           operands);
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
  if (!as_matrix(problem.b, !weights, product.b)) return {};
  const bool whole = as_matrix(problem.a, false, product.a) && as_matrix(problem.d, weights, product.d);
  if (!whole && (weights || tells_rows_apart(problem.options) || !as_batch(problem.a, product.a) ||
                 !as_batch(problem.d, product.d)))
    return {};
  if (weights) product.a = product.a.transposed();
  if (problem.pass == Pass::data_gradient) product.b = product.b.transposed();
  return product;
}

Status Convolve::enqueue(Context& context, const Problem& problem, const Config& config) {
  if (config.algorithm == ConvAlgorithm::direct || config.algorithm == ConvAlgorithm::halo)
    return enqueue_narrow(context, problem, config);
  if (config.algorithm == ConvAlgorithm::implicit) return enqueue_implicit(context, problem, config.kernel);
  if (const std::optional<gemm::detail::Problem> product = plain_product(problem)) {
    return Matmul::enqueue(context, *product, config.kernel);
  }
  return Status::error(
      StatusCode::unsupported,
      "the plain algorithm needs one group, filters of one tap, no stride or padding, and images that are matrices");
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
