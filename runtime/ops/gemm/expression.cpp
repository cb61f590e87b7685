#include "runtime/ops/gemm/expression.hpp"

#include <fmt/format.h>

#include <kukri/gemm/terms.hpp>

#include "runtime/jit/user_code.hpp"

namespace kukri::runtime {
namespace {

const char* spelling_of(DataType type) {
#define KUKRI_CASE(name, T) \
  if (type == DataType::name) return #T;
  KUKRI_FOR_EACH_DATA_TYPE(KUKRI_CASE)
#undef KUKRI_CASE
  return "";
}

}  // namespace

Status expression_source(const gemm::detail::Problem& problem, std::string& source) {
  const Expression& expression = problem.options.epilogue;
  source.clear();
  if (expression.text == nullptr) return {};

  std::vector<std::string_view> taken{"x", "row", "col", "batch"};
  std::string parameters;
  std::string arguments;
  int index = epilogue::detail::operands_of(gemm::detail::terms_of(problem.options)).count;
  for (const auto& [name, values] : expression.operands) {
    if (name == nullptr) break;
    if (!take_name(name, taken)) {
      return Status::error(StatusCode::invalid_argument,
                           "options.epilogue has an operand named '%s': each needs a C++ name of its own, other than "
                           "x, row, col and batch",
                           name);
    }
    parameters += fmt::format(", {} {}", spelling_of(sum_type(values.type)), name);
    arguments += fmt::format(", at.operands.template get<{}>()", index++);
  }
  // The expression is in a function that is no template, so that a mistake in it is reported once, and at its own line.
  source = fmt::format(R"(namespace kukri::epilogue {{
{4}struct UserExpression {{
  template <class Where>
  static KUKRI_DEVICE {0} apply({0} x, const Where& at) {{ return evaluate(x, at.row, at.col, at.batch{2}); }}
  static KUKRI_DEVICE {0} evaluate({0} x, int row, int col, int batch{1}) {{ return (
#line 1 "epilogue"
{3}
); }}
#line 1 "kukri.cu"
}};
}}
)",
                       spelling_of(problem.formula_type()), parameters, arguments, expression.text, kMinAndMax);
  return {};
}

}  // namespace kukri::runtime
