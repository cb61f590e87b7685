// What planning a convolution and running it have in common.
#pragma once

#include <kukri/conv/launch.hpp>

namespace kukri::runtime {

/// A second output leaves by rows, which the kernel may renumber.
inline epilogue::Terms conv_terms(const Options& options) {
  epilogue::Terms terms = gemm::detail::terms_of(options);
  terms.pre_activation.order = Order::row_major;
  return terms;
}

/// Calls `use(lowering, spec, product)` if a GEMM kernel of this configuration can run the problem.
template <class Use>
Status with_tiles(const conv::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& target, Use use) {
  const auto spec_with = [&](bool maps_rows) {
    gemm::detail::Spec spec = conv::detail::spec_for(problem.pass, config, problem.a.type, problem.d.type, maps_rows);
    spec.operands = gemm::detail::list_operands(conv_terms(problem.options), problem.options);
    return spec;
  };
  gemm::detail::Spec spec = spec_with(false);
  KUKRI_TRY(gemm::detail::check(spec));
  conv::detail::Lowering lowering(problem, config);
  if (!problem.options.pre_activation.present()) lowering.try_runs();
  if (lowering.maps_rows()) {
    spec = spec_with(true);
    if (lowering.maps_runs()) spec.d.order = Order::column_major;
    KUKRI_TRY(gemm::detail::check(spec));
  }
  spec.sums_b = problem.options.bias_gradient.present() && problem.sums() && spec.can_sum_b();
  spec.tma_store_only = gemm::detail::capabilities_of(config.backend).tma && lowering.numbering.count == 0 &&
                        !problem.options.pre_activation.present() &&
                        epilogue::detail::tma_stores_all(lowering.d(), spec.d.order);
  KUKRI_TRY(check_fits(gemm::detail::launch_of(spec), target));
  const gemm::detail::Problem product = conv::detail::product_of(problem, lowering, spec);
  KUKRI_TRY(conv::detail::check_lowering(lowering, product, spec, target));
  return use(lowering, spec, product);
}

}  // namespace kukri::runtime
