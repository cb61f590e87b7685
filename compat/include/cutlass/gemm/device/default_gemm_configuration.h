// The defaults of the device GEMMs' template parameters. Only the epilogue bears on a result.
#pragma once

#include <cutlass/arch/mma.h>
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/epilogue/thread/linear_combination_clamp.h>
#include <cutlass/gemm/gemm.h>

namespace cutlass::gemm::device {

template <class OperatorClass, class ArchTag, class ElementA, class ElementB, class ElementC, class ElementAccumulator>
struct DefaultGemmConfiguration {
 private:
  static constexpr bool kSimt = std::is_same_v<OperatorClass, arch::OpClassSimt>;
  static constexpr bool kInt8 = std::is_integral_v<ElementA> && sizeof(ElementA) == 1;
  /// The elements that one access moves.
  template <class T>
  static constexpr int kWidth = kSimt ? 1 : kukri::greater(128 / sizeof_bits<T>::value, 1);

 public:
  static constexpr int kAlignmentA = kWidth<ElementA>;
  static constexpr int kAlignmentB = kWidth<ElementB>;
  static constexpr int kStages = !kSimt && ArchTag::kMinComputeCapability >= 80 ? 3 : 2;

  using ThreadblockShape = std::conditional_t<kSimt, GemmShape<128, 128, 8>, GemmShape<128, 256, 64>>;
  using WarpShape = std::conditional_t<kSimt, GemmShape<32, 64, 8>, GemmShape<64, 64, 64>>;
  using InstructionShape = std::conditional_t<kSimt, GemmShape<1, 1, 1>, GemmShape<16, 8, 2 * kAlignmentA>>;
  using EpilogueOutputOp = std::conditional_t<
      kInt8, epilogue::thread::LinearCombinationClamp<ElementC, kWidth<ElementC>, ElementAccumulator, float>,
      epilogue::thread::LinearCombination<ElementC, kWidth<ElementC>, ElementAccumulator, ElementAccumulator>>;
  using Operator = std::conditional_t<kInt8 && !kSimt, arch::OpMultiplyAddSaturate, arch::OpMultiplyAdd>;
};

}  // namespace cutlass::gemm::device
