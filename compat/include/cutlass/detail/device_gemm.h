// What the four device GEMMs share: their member types, the check of those, and their methods.
#pragma once

// Programs count on getting all of these from a device GEMM's header.
#include <cutlass/arch/arch.h>
#include <cutlass/arch/mma.h>
#include <cutlass/detail/kernels.h>
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/epilogue/thread/linear_combination_clamp.h>
#include <cutlass/epilogue/thread/linear_combination_relu.h>
#include <cutlass/gemm/device/default_gemm_configuration.h>
#include <cutlass/gemm/threadblock/threadblock_swizzle.h>
#include <cutlass/layout/permute.h>
#include <cutlass/tensor_view.h>

#include <algorithm>
#include <iostream>
#include <vector>

namespace cutlass::detail {

using kukri::detail::kOneOf;

inline Status to_status(const kukri::Status& status) {
  switch (status.code()) {
    case kukri::StatusCode::success:
      return Status::kSuccess;
    case kukri::StatusCode::invalid_argument:
      return Status::kErrorInvalidProblem;
    case kukri::StatusCode::unsupported:
      return Status::kErrorNotSupported;
    case kukri::StatusCode::no_device:
      return Status::kErrorInsufficientDriver;
    case kukri::StatusCode::wrong_target:
      return Status::kErrorArchMismatch;
    case kukri::StatusCode::out_of_memory:
      return Status::kErrorMemoryAllocation;
    default:
      return Status::kErrorInternal;
  }
}

template <class T>
inline constexpr bool kIsFp8 = kOneOf<T, float_e4m3_t, float_e5m2_t>;
template <class T>
inline constexpr bool kIsInt8 = kOneOf<T, std::int8_t, std::uint8_t>;
template <class... Layouts>
inline constexpr bool kArePlain = (kOneOf<Layouts, layout::RowMajor, layout::ColumnMajor> && ...);

/// The template parameters that all four have.
template <class A, class LA, class B, class LB, class C, class LC, class Accumulator, class Class, class Arch,
          class BlockShape, class Warp, class Instruction, class Epilogue, class Swizzle, int stages, int alignment_a,
          int alignment_b, class Multiply>
struct Description {
  using ElementA = A;
  using LayoutA = LA;
  using ElementB = B;
  using LayoutB = LB;
  using ElementC = C;
  using LayoutC = LC;
  using ElementAccumulator = Accumulator;
  using OperatorClass = Class;
  using ArchTag = Arch;
  using ThreadblockShape = BlockShape;
  using WarpShape = Warp;
  using InstructionShape = Instruction;
  using EpilogueOutputOp = Epilogue;
  using ThreadblockSwizzle = Swizzle;
  using Operator = Multiply;
  using TensorRefA = TensorRef<const A, LA>;
  using TensorRefB = TensorRef<const B, LB>;
  using TensorRefC = TensorRef<const C, LC>;
  using TensorRefD = TensorRef<C, LC>;
  static constexpr int kStages = stages;
  static constexpr int kAlignmentA = alignment_a;
  static constexpr int kAlignmentB = alignment_b;
  static constexpr int kAlignmentC = Epilogue::kCount;
};

/// True for a GEMM that kukri has kernels for. For any other it raises one compile error, and is false so that no more
/// follow.
template <class Gemm, bool in_place>
constexpr bool assert_supported() {
  using A = typename Gemm::ElementA;
  using B = typename Gemm::ElementB;
  using C = typename Gemm::ElementC;
  using Sum = typename Gemm::ElementAccumulator;
  using Epilogue = typename Gemm::EpilogueOutputOp;
  constexpr bool kDouble = std::is_same_v<A, double>;
#define KUKRI_REQUIRE(message, ...)                                                    \
  if constexpr (!(__VA_ARGS__)) {                                                      \
    static_assert(sizeof(A) == 0, "not supported by kukri's CUTLASS layer: " message); \
    return false;                                                                      \
  } else
  KUKRI_REQUIRE("GatherA, GatherB, ScatterD and PermuteDLayout. kukri::Groups gathers and scatters rows", in_place)
  KUKRI_REQUIRE("ElementA and ElementB must both be half_t, bfloat16_t, float, tfloat32_t, double, FP8 or int8",
                (std::is_same_v<A, B> && kOneOf<A, half_t, bfloat16_t, float, tfloat32_t, double>) ||
                    (kIsFp8<A> && kIsFp8<B>) || (kIsInt8<A> && kIsInt8<B>))
  KUKRI_REQUIRE(
      "ElementC must be double for double inputs. For others it may be half_t, bfloat16_t, float, FP8 or int8, and "
      "int32_t for int8",
      kDouble ? std::is_same_v<C, double>
              : kOneOf<C, half_t, bfloat16_t, float> || kIsFp8<C> || kIsInt8<C> ||
                    (kIsInt8<A> && std::is_same_v<C, std::int32_t>))
  KUKRI_REQUIRE(
      "ElementAccumulator must be int32_t for int8 inputs, double for double, and else float, half_t or bfloat16_t",
      kIsInt8<A> ? std::is_same_v<Sum, std::int32_t>
                 : (kDouble ? std::is_same_v<Sum, double> : kOneOf<Sum, float, half_t, bfloat16_t>))
  KUKRI_REQUIRE("each layout must be RowMajor or ColumnMajor",
                kArePlain<typename Gemm::LayoutA, typename Gemm::LayoutB, typename Gemm::LayoutC>)
  KUKRI_REQUIRE(
      "OperatorClass must be OpClassSimt, OpClassTensorOp or OpClassWmmaTensorOp",
      kOneOf<typename Gemm::OperatorClass, arch::OpClassSimt, arch::OpClassTensorOp, arch::OpClassWmmaTensorOp>)
  KUKRI_REQUIRE("Operator must be OpMultiplyAdd or OpMultiplyAddSaturate",
                kOneOf<typename Gemm::Operator, arch::OpMultiplyAdd, arch::OpMultiplyAddSaturate>)
  KUKRI_REQUIRE(
      "EpilogueOutputOp must be LinearCombination, LinearCombinationRelu or LinearCombinationClamp. kukri::gemm::run "
      "takes any functor",
      kIsCombination<Epilogue>)
  KUKRI_REQUIRE(
      "the epilogue's ElementOutput and ElementSource must be ElementC",
      std::is_same_v<typename Epilogue::ElementOutput, C> && std::is_same_v<typename Epilogue::ElementSource, C>)
  KUKRI_REQUIRE("the epilogue's ElementCompute must be float, double, half_t, bfloat16_t or int32_t",
                kOneOf<typename Epilogue::ElementCompute, float, double, half_t, bfloat16_t, std::int32_t>) {
    return true;
  }
#undef KUKRI_REQUIRE
}

/// Float inputs become tf32 on the tensor cores. Halves are summed as halves only on the CUDA cores, where the order of
/// the sums, and so every bit, is that of a plain loop.
template <class Gemm>
constexpr kukri::Precision precision_of() {
  using A = typename Gemm::ElementA;
  const bool simt = std::is_same_v<typename Gemm::OperatorClass, arch::OpClassSimt>;
  if (std::is_same_v<A, tfloat32_t> || (std::is_same_v<A, float> && !simt)) return kukri::Precision::tf32;
  const bool halves = std::is_same_v<A, half_t> && std::is_same_v<typename Gemm::ElementAccumulator, half_t>;
  return halves && simt ? kukri::Precision::f16_sums : kukri::Precision::full;
}

/// The Arguments have `problem_size` and `epilogue`, and the functions `batches()`, `slices()` and `place(product)`.
/// A GEMM that `splits` takes more than one slice, and one that is `in_place` neither gathers nor scatters.
template <class Gemm, template <class> class ArgumentsOf, bool splits, bool in_place = true>
class DeviceGemm : public Gemm {
  static constexpr bool kSupported = assert_supported<Gemm, in_place>();
  static_assert(kSupported || !kSupported);  // It is checked as soon as the class is used.

 public:
  using Arguments = ArgumentsOf<Gemm>;

  /// Any alignment will do, whatever kAlignmentA and its kin say. Pointers are looked at only by run().
  static Status can_implement(const Arguments& arguments) {
    const bool sized = gemm::GemmCoord() <= arguments.problem_size && arguments.batches() >= 0;
    return sized && (splits || arguments.slices() <= 1) ? Status::kSuccess : Status::kErrorInvalidProblem;
  }

  /// A call that needs scratch memory allocates it in the order of its stream, so no workspace is ever touched.
  static std::size_t get_workspace_size(const Arguments& /*arguments*/) { return 0; }

  Status initialize(const Arguments& arguments, void* /*workspace*/ = nullptr, cudaStream_t /*stream*/ = nullptr) {
    arguments_ = arguments;
    readiness_ = can_implement(arguments);
    return readiness_;
  }
  Status update(const Arguments& arguments, void* workspace = nullptr) { return initialize(arguments, workspace); }

  /// It fails unless initialize() has succeeded.
  Status run(cudaStream_t stream = nullptr) {
    if (readiness_ != Status::kSuccess) return readiness_;
    const kukri::Status status = launch(stream);
    if (!status.ok() && std::getenv("KUKRI_CUTLASS_VERBOSE") != nullptr) {
      std::fprintf(stderr, "kukri: %s\n", status.message());
    }
    return to_status(status);
  }
  Status operator()(cudaStream_t stream = nullptr) { return run(stream); }
  Status operator()(const Arguments& arguments, void* workspace = nullptr, cudaStream_t stream = nullptr) {
    initialize(arguments, workspace, stream);
    return run(stream);
  }

 private:
  kukri::Status launch([[maybe_unused]] cudaStream_t stream) const {
    if constexpr (kSupported) {
      using Epilogue = typename Gemm::EpilogueOutputOp;
      constexpr Traits kTraits{Gemm::LayoutA::kOrder, Gemm::LayoutB::kOrder,  Gemm::LayoutC::kOrder,
                               precision_of<Gemm>(),  Epilogue::kOutputRound, splits};
      using Chosen = Kernels<typename Gemm::ElementA, typename Gemm::ElementB, typename Gemm::ElementC,
                             typename Epilogue::Arithmetic, kTraits>;
      typename Chosen::Product product;
      arguments_.place(product);
      product.scalars = Epilogue::scalars_of(arguments_.epilogue);
      return Chosen::run(product, arguments_.slices() > 1, stream);
    } else {
      return {};
    }
  }

  Arguments arguments_;
  Status readiness_ = Status::kErrorInvalidProblem;
};

/// The arguments that those with TensorRefs share.
template <class Gemm>
struct RefArguments {
  gemm::GemmCoord problem_size;
  typename Gemm::TensorRefA ref_A;
  typename Gemm::TensorRefB ref_B;
  typename Gemm::TensorRefC ref_C;
  typename Gemm::TensorRefD ref_D;
  typename Gemm::EpilogueOutputOp::Params epilogue;

  [[nodiscard]] int batches() const { return 1; }
  [[nodiscard]] int slices() const { return 1; }
  template <class Product>
  void place(Product& product) const {
    product.set(problem_size, ref_A, ref_B, ref_C, ref_D);
  }
};

}  // namespace cutlass::detail

// For the four classes' declarations: their defaults, the two runs of template parameters that they share, and the
// Description of those.
#define KUKRI_CUTLASS_DEFAULT \
  DefaultGemmConfiguration<OperatorClass_, ArchTag_, ElementA_, ElementB_, ElementC_, ElementAccumulator_>
#define KUKRI_CUTLASS_PARAMETERS                                                                                    \
  class ElementA_, class LayoutA_, class ElementB_, class LayoutB_, class ElementC_, class LayoutC_,                \
      class ElementAccumulator_ = ElementC_, class OperatorClass_ = arch::OpClassSimt, class ArchTag_ = arch::Sm70, \
            class ThreadblockShape_ = typename KUKRI_CUTLASS_DEFAULT::ThreadblockShape,                             \
            class WarpShape_ = typename KUKRI_CUTLASS_DEFAULT::WarpShape,                                           \
            class InstructionShape_ = typename KUKRI_CUTLASS_DEFAULT::InstructionShape,                             \
            class EpilogueOutputOp_ = typename KUKRI_CUTLASS_DEFAULT::EpilogueOutputOp
#define KUKRI_CUTLASS_TUNING                                                                        \
  int Stages = KUKRI_CUTLASS_DEFAULT::kStages, int AlignmentA = KUKRI_CUTLASS_DEFAULT::kAlignmentA, \
      int AlignmentB = KUKRI_CUTLASS_DEFAULT::kAlignmentB
#define KUKRI_CUTLASS_DESCRIPTION                                                                                  \
  cutlass::detail::Description<ElementA_, LayoutA_, ElementB_, LayoutB_, ElementC_, LayoutC_, ElementAccumulator_, \
                               OperatorClass_, ArchTag_, ThreadblockShape_, WarpShape_, InstructionShape_,         \
                               EpilogueOutputOp_, ThreadblockSwizzle_, Stages, AlignmentA, AlignmentB, Operator_>
