// One product whose K may be cut into slices. It runs as a Gemm with SplitKSerial does.
#pragma once

#include <cutlass/epilogue/thread/conversion_op.h>
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/reduction/thread/reduction_operators.h>

namespace cutlass::detail {

template <class Convert, class Reduce>
struct SplitK {
  template <class Gemm>
  struct Arguments : RefArguments<Gemm> {
    int split_k_slices = 1;
    typename Convert::Params convert;
    typename Reduce::Params reduction;

    Arguments() = default;
    Arguments(gemm::GemmCoord size, typename Gemm::TensorRefA a, typename Gemm::TensorRefB b,
              typename Gemm::TensorRefC c, typename Gemm::TensorRefD d,
              typename Gemm::EpilogueOutputOp::Params params = {}, int slice_count = 1,
              typename Convert::Params convert_params = {}, typename Reduce::Params reduce_params = {})
        : RefArguments<Gemm>{size, a, b, c, d, params},
          split_k_slices(slice_count),
          convert(convert_params),
          reduction(reduce_params) {}

    [[nodiscard]] int slices() const { return split_k_slices; }
  };
};

template <class Convert, class Reduce>
inline constexpr bool kAddsSlices = false;
template <class T, int n, class U, class V, class W, int m>
inline constexpr bool kAddsSlices<epilogue::thread::Convert<T, n, U>, reduction::thread::ReduceAdd<V, W, m>> = true;

}  // namespace cutlass::detail

namespace cutlass::gemm::device {

template <KUKRI_CUTLASS_PARAMETERS,
          class ConvertScaledOp_ =
              epilogue::thread::Convert<ElementAccumulator_, EpilogueOutputOp_::kCount, ElementAccumulator_>,
          class ReductionOp_ =
              reduction::thread::ReduceAdd<ElementAccumulator_, ElementAccumulator_, EpilogueOutputOp_::kCount>,
          class ThreadblockSwizzle_ = threadblock::GemmSplitKHorizontalThreadblockSwizzle, KUKRI_CUTLASS_TUNING,
          class Operator_ = typename KUKRI_CUTLASS_DEFAULT::Operator>
class GemmSplitKParallel
    : public detail::DeviceGemm<KUKRI_CUTLASS_DESCRIPTION,
                                detail::SplitK<ConvertScaledOp_, ReductionOp_>::template Arguments, true> {
  static_assert(
      detail::kAddsSlices<ConvertScaledOp_, ReductionOp_>,
      "not supported by kukri's CUTLASS layer: ConvertScaledOp must be a Convert, and ReductionOp a ReduceAdd");

 public:
  using ConvertScaledOp = ConvertScaledOp_;
  using ReductionOp = ReductionOp_;
};

}  // namespace cutlass::gemm::device
