// One product: D = epilogue(A * B, C).
#pragma once

#include <cutlass/detail/device_gemm.h>

namespace cutlass::detail {

template <class Gemm>
struct GemmArguments : RefArguments<Gemm> {
  int split_k_slices = 1;
  // Unused, as GatherA, GatherB and ScatterD are false.
  const int* gather_A_indices = nullptr;
  const int* gather_B_indices = nullptr;
  const int* scatter_D_indices = nullptr;

  GemmArguments() = default;
  GemmArguments(gemm::GemmCoord size, typename Gemm::TensorRefA a, typename Gemm::TensorRefB b,
                typename Gemm::TensorRefC c, typename Gemm::TensorRefD d,
                typename Gemm::EpilogueOutputOp::Params params = {}, int slice_count = 1, const int* gather_a = nullptr,
                const int* gather_b = nullptr, const int* scatter_d = nullptr)
      : RefArguments<Gemm>{size, a, b, c, d, params},
        split_k_slices(slice_count),
        gather_A_indices(gather_a),
        gather_B_indices(gather_b),
        scatter_D_indices(scatter_d) {}

  [[nodiscard]] int slices() const { return split_k_slices; }
};

}  // namespace cutlass::detail

namespace cutlass::gemm::device {

template <KUKRI_CUTLASS_PARAMETERS, class ThreadblockSwizzle_ = threadblock::GemmIdentityThreadblockSwizzle<>,
          KUKRI_CUTLASS_TUNING, bool SplitKSerial = false, class Operator_ = typename KUKRI_CUTLASS_DEFAULT::Operator,
          bool GatherA = false, bool GatherB = false, bool ScatterD = false, class PermuteDLayout_ = layout::NoPermute>
class Gemm : public detail::DeviceGemm<KUKRI_CUTLASS_DESCRIPTION, detail::GemmArguments, SplitKSerial,
                                       !(GatherA || GatherB || ScatterD) &&
                                           std::is_same_v<PermuteDLayout_, layout::NoPermute>> {
 public:
  using PermuteDLayout = PermuteDLayout_;
  static constexpr bool kSplitKSerial = SplitKSerial;
};

}  // namespace cutlass::gemm::device
