// A batch of products whose matrices may lie anywhere.
#pragma once

#include <cutlass/gemm/device/gemm.h>

namespace cutlass::detail {

/// Each `ptr` is an array in device memory.
template <class Gemm>
struct ArrayArguments {
  gemm::GemmCoord problem_size;
  const typename Gemm::ElementA* const* ptr_A = nullptr;
  typename Gemm::LayoutA layout_A;
  const typename Gemm::ElementB* const* ptr_B = nullptr;
  typename Gemm::LayoutB layout_B;
  const typename Gemm::ElementC* const* ptr_C = nullptr;
  typename Gemm::LayoutC layout_C;
  typename Gemm::ElementC* const* ptr_D = nullptr;
  typename Gemm::LayoutC layout_D;
  typename Gemm::EpilogueOutputOp::Params epilogue;
  int batch_count = 1;

  ArrayArguments() = default;
  ArrayArguments(gemm::GemmCoord size, decltype(ptr_A) a, decltype(layout_A) of_a, decltype(ptr_B) b,
                 decltype(layout_B) of_b, decltype(ptr_C) c, decltype(layout_C) of_c, decltype(ptr_D) d,
                 decltype(layout_D) of_d, decltype(epilogue) params, int count)
      : problem_size(size),
        ptr_A(a),
        layout_A(of_a),
        ptr_B(b),
        layout_B(of_b),
        ptr_C(c),
        layout_C(of_c),
        ptr_D(d),
        layout_D(of_d),
        epilogue(params),
        batch_count(count) {}

  [[nodiscard]] int batches() const { return batch_count; }
  [[nodiscard]] int slices() const { return 1; }
  template <class Product>
  void place(Product& product) const {
    RefArguments<Gemm>{problem_size,        {nullptr, layout_A}, {nullptr, layout_B},
                       {nullptr, layout_C}, {nullptr, layout_D}, epilogue}
        .place(product);
    product.a.batch(batch_count, 0, ptr_A);
    product.b.batch(batch_count, 0, ptr_B);
    product.c.batch(batch_count, 0, ptr_C);
    product.d.batch(batch_count, 0, ptr_D);
  }
};

}  // namespace cutlass::detail

namespace cutlass::gemm::device {

template <KUKRI_CUTLASS_PARAMETERS, class ThreadblockSwizzle_ = threadblock::GemmBatchedIdentityThreadblockSwizzle,
          KUKRI_CUTLASS_TUNING, class Operator_ = typename KUKRI_CUTLASS_DEFAULT::Operator>
class GemmArray : public detail::DeviceGemm<KUKRI_CUTLASS_DESCRIPTION, detail::ArrayArguments, false> {};

}  // namespace cutlass::gemm::device
