// The descriptors of GEMM's kernels.
#pragma once

#include <kukri/copies/dequantize_params.hpp>
#include <kukri/copies/relayout_params.hpp>
#include <kukri/copies/repack_params.hpp>
#include <kukri/epilogue/terms.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/gemm/rules.hpp>
#include <kukri/gemm/zero_rows_params.hpp>

#include "runtime/jit/kernel.hpp"

namespace kukri::runtime {

/// A kernel template that takes a Spec and a functor.
struct ProductTemplate : KernelTemplate {
  arch::Launch (*launch)(const gemm::detail::Spec& spec) = gemm::detail::launch_of;
  const char* role = "";      ///< What a message adds to its operands.
  bool takes_functor = true;  ///< As arguments, with its operands. Otherwise it makes its own.
};

inline constexpr ProductTemplate kGemmKernel{{"gemm", "kernel", "KernelFor", "Params"}};
inline constexpr ProductTemplate kSplitKReduceKernel{
    {"gemm", "split_k", "SplitKReduce", "SplitKReduceParams"},
    [](const gemm::detail::Spec&) { return gemm::detail::SplitKReduceParams::kLaunch; }};

/// One of those, with the formula as its functor.
struct ProductKernel {
  const ProductTemplate* of = &kGemmKernel;
  gemm::detail::Spec spec{};
  epilogue::Terms terms{};
  DataType formula_type = DataType::f32;
  std::string expression{};  ///< From expression_source().

  bool operator==(const ProductKernel&) const = default;
  [[nodiscard]] size_t hash() const { return hash_of(spec) + std::hash<std::string>{}(expression); }
  [[nodiscard]] arch::Launch launch() const { return of->launch(spec); }
  /// `more` has any template arguments after the functor, each with a comma before it.
  [[nodiscard]] Source source(const std::string& more = "") const;
  [[nodiscard]] std::string description() const;

  /// The kernel that reduces this one's partials.
  [[nodiscard]] ProductKernel split_k_reduce() const {
    return {&kSplitKReduceKernel, gemm::detail::split_k_reduce_spec(spec), terms, formula_type, expression};
  }
};

const JitKernel& repack_kernel();
const JitKernel& relayout_kernel();
const JitKernel& dequantize_kernel(DataType to_type);
const JitKernel& zero_rows_kernel();
const JitKernel& finish_reduction_kernel();

}  // namespace kukri::runtime
