// A product by a plain loop, in host memory.
#pragma once

#include <cutlass/detail/reference_gemm.h>

namespace cutlass::detail {

struct OnHost {
  template <class Plain>
  static void run(const Plain& plain) {
    for (std::int64_t patch = 0; patch < plain.patches(); ++patch) plain(patch);
  }
};

}  // namespace cutlass::detail

namespace cutlass::reference::host {

template <class ElementA, class LayoutA, class ElementB, class LayoutB, class ElementC, class LayoutC, class ScalarType,
          class AccumulatorType, class InnerProductOp = arch::OpMultiplyAdd>
struct Gemm : detail::ReferenceGemm<detail::OnHost, ElementA, LayoutA, ElementB, LayoutB, ElementC, LayoutC, ScalarType,
                                    AccumulatorType, InnerProductOp> {};

}  // namespace cutlass::reference::host
