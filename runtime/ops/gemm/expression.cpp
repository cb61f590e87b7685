#include "runtime/ops/gemm/expression.hpp"

#include <fmt/format.h>

#include <span>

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

/// It is no template, so that a mistake in the text is reported once, and at its own line.
std::string function_of(std::string_view name, const char* type, const std::string& parameters, const char* text) {
  return fmt::format(R"(  static KUKRI_DEVICE {} {}({}) {{ return (
#line 1 "epilogue"
{}
); }}
#line 1 "kukri.cu"
)",
                     type, name, parameters, text);
}

/// Whether the text has only `floats`, numbers, arithmetic and the activations. Then nothing can notice a
/// call outside D, and the kernel needs no second epilogue for the tiles at the edges.
bool is_arithmetic(std::string_view text, std::span<const std::string_view> floats) {
  static constexpr std::string_view kFunctions[] = {
      "relu",          "gelu",          "gelu_tanh",          "silu",          "sigmoid", "clamp",  "fminf", "fmaxf",
      "relu_backward", "gelu_backward", "gelu_tanh_backward", "silu_backward", "fabsf",   "rsqrtf", "tanhf", "expf"};
  constexpr std::string_view kOperators = " +-*/(),";
  const bool divides = text.find('/') != std::string_view::npos;  // Integers could trap then.
  for (size_t start = 0; (start = text.find_first_not_of(kOperators, start)) != std::string_view::npos;) {
    const std::string_view word = text.substr(start, text.find_first_of(kOperators, start) - start);
    const bool is_float = word.find('.') != std::string_view::npos;
    const bool is_number = is_float ? word.find_first_not_of("0123456789.f") == std::string_view::npos
                                    : !divides && word.find_first_not_of("0123456789") == std::string_view::npos;
    if (!is_number && std::ranges::count(floats, word) == 0 && std::ranges::count(kFunctions, word) == 0) return false;
    start += word.size();
  }
  return true;
}

}  // namespace

Status expression_source(const gemm::detail::Problem& problem, std::string& source) {
  const Expression& expression = problem.options.epilogue;
  source.clear();
  if (expression.text == nullptr) return {};

  std::vector<std::string_view> taken{"x", "row", "col", "batch"};
  if (expression.pairs) taken.emplace_back("y");
  std::vector<std::string_view> floats{"x", "y"};
  if (is_integer(problem.formula_type())) floats.clear();
  const char* const real = spelling_of(problem.formula_type());
  const std::string partner = expression.pairs ? fmt::format(", {} y", real) : "";
  std::string parameters = fmt::format("{} x, int row, int col, int batch{}", real, partner);
  std::string arguments = expression.pairs ? "x, at.row, at.col, at.batch, y" : "x, at.row, at.col, at.batch";
  int index = epilogue::detail::operands_of(gemm::detail::terms_of(problem.options)).count;
  for (const auto& [name, values] : expression.operands) {
    if (name == nullptr) break;
    if (!take_name(name, taken)) {
      return Status::error(StatusCode::invalid_argument,
                           "options.epilogue has an operand named '%s': each needs a C++ name of its own, other than "
                           "x, row, col and batch, and y with pairs",
                           name);
    }
    std::erase(floats, name);
    if (!is_integer(values.type)) floats.emplace_back(name);
    parameters += fmt::format(", {} {}", spelling_of(sum_type(values.type)), name);
    arguments += fmt::format(", at.operands.template get<{}>()", index++);
  }
  std::string functions = function_of("evaluate", real, parameters, expression.text);
  bool arithmetic = !problem.reduces() && is_arithmetic(expression.text, floats);
  std::string puts;
  for (const ExpressionOutput& output : expression.outputs) {
    if (output.text == nullptr) break;
    arithmetic = arithmetic && is_arithmetic(output.text, floats);
    // An integer comes by rounding, where C++ would cut the fraction off.
    const bool rounds = is_integer(output.values.type) && !is_integer(problem.formula_type());
    const std::string name = fmt::format("output{}", index);
    functions += function_of(name,
                             rounds ? (problem.formula_type() == DataType::f64 ? "double" : "float")
                                    : spelling_of(sum_type(output.values.type)),
                             parameters, output.text);
    puts += fmt::format("at.operands.template get<{}>().put({}({})); ", index++, name, arguments);
  }
  source = fmt::format(R"(namespace kukri::epilogue {{
{0}struct UserExpression {{
  static constexpr bool kIsArithmetic = {6};
  template <class Where>
  static KUKRI_DEVICE {1} apply({1} x, const Where& at{2}) {{ {3}return evaluate({4}); }}
{5}}};
}}
)",
                       kMinAndMax, real, partner, puts, arguments, functions, arithmetic);
  return {};
}

}  // namespace kukri::runtime
