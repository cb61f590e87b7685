#include "runtime/ops/attention/kernels.hpp"

#include <fmt/format.h>

#include <kukri/attention/needs.hpp>

#include "runtime/jit/user_code.hpp"

namespace kukri::runtime {
namespace {

/// The functor `UserChange`, or nothing. The backward pass evaluates the expression on a Dual.
std::string change_source(const Attention& call, bool backward) {
  const ScoreExpression& expression = call.options.score_mod;
  if (expression.text == nullptr) return {};
  std::string parameters;
  std::string arguments;
  for (int i = 0; i < ScoreExpression::kMaxOperands; ++i) {
    const auto& [name, values] = expression.operands[i];
    if (name == nullptr) continue;
    parameters += fmt::format(", {} {}", is_integer(values.type) ? "int" : "float", name);
    arguments +=
        fmt::format(", at.operand<Broadcast{}>({})", initializer(attention::detail::broadcast_of(values, call)), i);
  }
  return fmt::format(R"(#ifndef INFINITY
#define INFINITY (::kukri::attention::detail::infinity())
#endif
namespace kukri::attention {{
{4}struct UserChange {{
  KUKRI_DEVICE {0} operator()({0} x, const detail::Place& at) const {{
    return evaluate(x, at.batch, at.head, at.query, at.key{2});
  }}
  static KUKRI_DEVICE {0} evaluate({0} x, int batch, int head, int query, int key{1}) {{ return (
#line 1 "score_mod"
{3}
); }}
#line 1 "kukri.cu"
}};
}}
)",
                     backward ? "Dual" : "float", parameters, arguments, expression.text, kMinAndMax);
}

struct AttentionKernel {
  attention::detail::Spec spec;
  std::string change;

  bool operator==(const AttentionKernel&) const = default;
  [[nodiscard]] size_t hash() const { return hash_of(spec) + hash_of(change); }
  [[nodiscard]] arch::Launch launch() const { return spec.launch(); }

  [[nodiscard]] Source source() const {
    static constexpr KernelTemplate kTemplates[2][2] = {{{"attention", "ampere_forward", "AmpereForward", "Params"},
                                                         {"attention", "ampere_backward", "AmpereBackward", "Params"}},
                                                        {{"attention", "hopper_forward", "HopperForward", "Params"},
                                                         {"attention", "hopper_backward", "HopperBackward", "Params"}}};
    static constexpr KernelTemplate kDecode{"attention", "decode", "Decode", "Params"};
    const KernelTemplate& of =
        spec.config.backend == attention::Backend::decode
            ? kDecode
            : kTemplates[spec.on_hopper() ? 1 : 0][spec.pass == attention::detail::Pass::forward ? 0 : 1];
    Source source = of.source(fmt::format("<kukri::attention::detail::Spec{}{}>", initializer(spec),
                                          change.empty() ? "" : ", kukri::attention::UserChange"),
                              change);
    if (!change.empty()) source.user_code = "score_mod";
    return source;
  }

  [[nodiscard]] std::string description() const {
    return fmt::format("the attention kernel {}{}", initializer(spec), change.empty() ? "" : " with options.score_mod");
  }
};

}  // namespace

Status check_operand_names(const ScoreExpression& expression) {
  if (expression.text == nullptr) return {};
  std::vector<std::string_view> taken{"x", "batch", "head", "query", "key"};
  for (const ScoreOperand& operand : expression.operands) {
    if (operand.name != nullptr && !take_name(operand.name, taken)) {
      return Status::error(StatusCode::invalid_argument,
                           "options.score_mod has an operand named '%s': each needs a C++ name of its own, other than "
                           "x, batch, head, query and key",
                           operand.name);
    }
  }
  return {};
}

const JitKernel& attention_kernel(const attention::detail::Spec& spec, const Attention& call) {
  return jit_kernel(AttentionKernel{spec, change_source(call, spec.pass != attention::detail::Pass::forward)});
}

}  // namespace kukri::runtime
