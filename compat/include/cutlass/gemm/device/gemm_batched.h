// A batch of products whose matrices lie at fixed strides.
#pragma once

#include <cutlass/gemm/device/gemm.h>

namespace cutlass::detail {

template <class Gemm>
struct BatchedArguments : RefArguments<Gemm> {
  // In elements.
  std::int64_t stride_A = 0;
  std::int64_t stride_B = 0;
  std::int64_t stride_C = 0;
  std::int64_t stride_D = 0;
  int batch_count = 1;

  BatchedArguments() = default;
  BatchedArguments(gemm::GemmCoord size, typename Gemm::TensorRefA a, std::int64_t step_a, typename Gemm::TensorRefB b,
                   std::int64_t step_b, typename Gemm::TensorRefC c, std::int64_t step_c, typename Gemm::TensorRefD d,
                   std::int64_t step_d, typename Gemm::EpilogueOutputOp::Params params, int count)
      : RefArguments<Gemm>{size, a, b, c, d, params},
        stride_A(step_a),
        stride_B(step_b),
        stride_C(step_c),
        stride_D(step_d),
        batch_count(count) {}

  [[nodiscard]] int batches() const { return batch_count; }
  template <class Product>
  void place(Product& product) const {
    RefArguments<Gemm>::place(product);
    product.a.batch(batch_count, stride_A);
    product.b.batch(batch_count, stride_B);
    product.c.batch(batch_count, stride_C);
    product.d.batch(batch_count, stride_D);
  }
};

}  // namespace cutlass::detail

namespace cutlass::gemm::device {

template <KUKRI_CUTLASS_PARAMETERS, class ThreadblockSwizzle_ = threadblock::GemmBatchedIdentityThreadblockSwizzle,
          KUKRI_CUTLASS_TUNING, class Operator_ = typename KUKRI_CUTLASS_DEFAULT::Operator>
class GemmBatched : public detail::DeviceGemm<KUKRI_CUTLASS_DESCRIPTION, detail::BatchedArguments, false> {};

}  // namespace cutlass::gemm::device
