// A product by a plain loop, in device memory and on the default stream. It throws if it cannot be launched.
#pragma once

#include <cutlass/detail/reference_gemm.h>

#include <kukri/testing/for_each.hpp>

namespace cutlass::detail {

struct OnDevice {
  template <class Plain>
  static void run(const Plain& plain) {
    require(kukri::testing::for_each_index(plain.patches(), plain));
  }
};

}  // namespace cutlass::detail

namespace cutlass::reference::device {

template <class ElementA, class LayoutA, class ElementB, class LayoutB, class ElementC, class LayoutC, class ScalarType,
          class AccumulatorType, class InnerProductOp = arch::OpMultiplyAdd>
struct Gemm : detail::ReferenceGemm<detail::OnDevice, ElementA, LayoutA, ElementB, LayoutB, ElementC, LayoutC,
                                    ScalarType, AccumulatorType, InnerProductOp> {};

}  // namespace cutlass::reference::device
