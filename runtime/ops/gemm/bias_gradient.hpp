// Options::bias_gradient, for products and for the weight gradients of convolutions.
#pragma once

#include <kukri/gemm/decomposition.hpp>
#include <kukri/gemm/spec.hpp>

#include "runtime/exec/context.hpp"

namespace kukri::runtime {

/// A kernel that sums B as it multiplies leaves partial sums in the workspace, which a small kernel adds up. For any
/// other kernel, that one reads B itself. Without a bias gradient in the options, nothing is done.
class BiasGradient {
 public:
  /// The kernel makes `parts` rows of partial sums, or none.
  BiasGradient(Context& context, const Options& options, int parts);

  /// For a GEMM kernel.
  static int parts_of(const gemm::detail::Spec& spec, const gemm::detail::Decomposition& decomposition) {
    return spec.sums_b ? decomposition.wave * gemm::detail::blocks_in(spec.config.cluster) : 0;
  }

  /// For gemm::detail::Kernels::column_sums.
  [[nodiscard]] const AnyView& partials() const { return partials_; }

  /// Call it after the product's launches. The batches of `b` count as further columns.
  Status finish(const AnyConstView& b) const;

 private:
  Context& context_;
  AnyView result_;
  AnyView partials_;
};

}  // namespace kukri::runtime
