#include "runtime/ops/gemm/kernels.hpp"

#include <fmt/format.h>

#include <utility>

#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::runtime {

std::string initializer(const gemm::Config& config) {
  constexpr std::string_view kStreamK = ".slices = 0";
  std::string text = initializer(config, {.tile = {0, 0, config.tile.k + 1}});
  if (const size_t at = text.find(kStreamK); at != std::string::npos) {
    text.replace(at, kStreamK.size(), ".slices = kukri::gemm::kStreamK");
  }
  return text;
}

Source ProductKernel::source(const std::string& more) const {
  Source source =
      of->source(fmt::format("<kukri::gemm::detail::Spec{}, Functor{}>", initializer(spec), more),
                 fmt::format("#include <kukri/epilogue/formula.hpp>\n"
                             "{}using Functor = kukri::epilogue::detail::Formula<kukri::epilogue::Terms{}, {}{}>;\n",
                             expression, initializer(terms), initializer(formula_type),
                             expression.empty() ? "" : ", kukri::epilogue::UserExpression"));
  if (!expression.empty()) source.user_code = "epilogue";
  if (!of->takes_functor) return source;
  source.arguments.emplace_back("Functor");
  source.arguments.push_back(fmt::format("kukri::epilogue::detail::Bindings<{}>", spec.binding_count()));
  return source;
}

std::string ProductKernel::description() const {
  const auto text = [](const auto& operand) { return label({operand.type, operand.order}); };
  epilogue::Terms others = terms;
  const epilogue::Declared c = std::exchange(others.c, {});
  const std::string outputs = fmt::format("{}D {}{}{}", c.present() ? fmt::format("C {}, ", text(c)) : "",
                                          of != &kSplitKReduceKernel ? text(spec.d) : name_of(spec.d.type),
                                          others == epilogue::Terms{} ? "" : " with " + initializer(others),
                                          expression.empty() ? "" : " and options.epilogue");
  if (of == &kSplitKReduceKernel) return "the kernel that adds up slices for " + outputs;
  return fmt::format("the kernel {} for A {}, B {}, {}{}{}{}", initializer(spec.config), text(spec.a),
                     spec.packed.bits != 0 ? fmt::format("int{}", spec.packed.bits) : text(spec.b), outputs, of->role,
                     spec.grouping != Grouping::none ? " in groups" : "",
                     spec.lower || spec.triangular_a ? " in a triangle" : "");
}

const JitKernel& repack_kernel() {
  static constexpr KernelTemplate kRepack{"copies", "repack", "Repack", "RepackParams"};
  return jit_kernel(kRepack, copies::detail::RepackParams::kLaunch);
}

const JitKernel& relayout_kernel() {
  static constexpr KernelTemplate kRelayout{"copies", "relayout", "Relayout", "RelayoutParams"};
  return jit_kernel(kRelayout, copies::detail::RelayoutParams::kLaunch);
}

const JitKernel& dequantize_kernel(DataType to_type) {
  static constexpr KernelTemplate kDequantize{"copies", "dequantize", "Dequantize", "DequantizeParams"};
  static constexpr KernelTemplate kToBytes{"copies", "dequantize", "DequantizeToBytes", "DequantizeParams"};
  return jit_kernel(size_of(to_type) == 1 ? kToBytes : kDequantize, copies::detail::DequantizeParams::kLaunch);
}

const JitKernel& finish_reduction_kernel() {
  static constexpr KernelTemplate kFinish{"epilogue", "finish_reduction", "FinishReduction", "FinishReductionParams"};
  return jit_kernel(kFinish, epilogue::detail::FinishReductionParams::kLaunch);
}

const JitKernel& zero_rows_kernel() {
  static constexpr KernelTemplate kZeroRows{"gemm", "zero_rows", "ZeroRows", "ZeroRowsParams"};
  return jit_kernel(kZeroRows, gemm::detail::ZeroRowsParams::kLaunch);
}

}  // namespace kukri::runtime
