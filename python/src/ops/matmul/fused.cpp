// A product with several results, each an expression. Its arrays are matrices, or have one batch axis.
#include <sstream>

#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"
#include "python/src/common/overlap.hpp"
#include "python/src/ops/matmul/shapes.hpp"
#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::python {
namespace {

class FusedCall {
 public:
  struct Fields {
    KUKRI_CALL_FIELDS(a, b, b_right, operand0, operand1, operand2, operand3, operand4, operand5, operand_names, texts,
                      dtypes, blocks, precision, batch_invariant, max_sms, out, out1, out2, out3, out4);
  };

  FusedCall(Request& request, const Fields& given) : context_(request, "a", given.a) {
    Options& options = problem_.options;
    inputs_.push_back(context_.first());
    problem_.a = view_of(context_.first());
    problem_.b = read_input("b", given.b);
    options.epilogue.pairs = !given.b_right.is_none();
    if (options.epilogue.pairs) options.b_right = read_input("b[1]", given.b_right);
    options.precision = read_choice<Precision>("precision", given.precision, "f32");
    options.batch_invariant = read_flag("batch_invariant", given.batch_invariant);
    options.max_sms = read_count("max_sms", given.max_sms);
    factors_ = inputs_.size();

    names_ = split("operands", given.operand_names, ' ');
    const nb::handle operands[] = {given.operand0, given.operand1, given.operand2,
                                   given.operand3, given.operand4, given.operand5};
    for (size_t i = 0; i < std::min(names_.size(), std::size(operands)); ++i)
      options.epilogue.operands[i] = {names_[i].c_str(), read_input(names_[i].c_str(), operands[i])};
    add_results(given);
  }

  void run() {
    problem_.options.stream = context_.stream();
    finish(context_.run([&] { return runtime::run<runtime::Matmul>(problem_); }));
  }
  size_t plan(bool prepares) {
    size_t bytes = 0;
    finish(context_.run([&] { return runtime::prepare<runtime::Matmul>(problem_, prepares, bytes); }));
    return bytes;
  }

 private:
  /// With Python's names for the arguments. What does not compile is the caller's text.
  static void finish(const Status& status) {
    if (status.ok()) return;
    nb::object text = nb::str(status.message());
    for (int i = 0; i < Expression::kMaxOutputs; ++i)
      text =
          text.attr("replace")(nb::str("options.epilogue.outputs[{}]").format(i), nb::str("results[{}]").format(i + 1));
    const nb::str message(text.attr("replace")("options.b_right", "b[1]"));
    fail(status.code() == StatusCode::compile_failed ? PyExc_ValueError : exception_for(status.code()), "%s",
         message.c_str());
  }

  static std::vector<std::string> split(const char* name, nb::handle text, char separator) {
    std::vector<std::string> parts;
    std::istringstream stream(read_text(name, text));
    for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
    return parts;
  }

  AnyView read_input(const char* name, nb::handle object) {
    const Array& array = inputs_.emplace_back(context_.read(name, object));
    AnyView view = view_of(array);
    view.conjugate = array.conjugate;
    return view;
  }

  void add_results(const Fields& given) {
    constexpr const char* kNames[] = {"results[0].out", "results[1].out", "results[2].out", "results[3].out",
                                      "results[4].out"};
    const nb::handle outs[] = {given.out, given.out1, given.out2, given.out3, given.out4};
    texts_ = split("results", given.texts, '\x1e');
    const std::vector<std::string> dtypes = split("results", given.dtypes, ' ');
    const auto numbers = static_cast<int>(3 * std::min(texts_.size(), std::size(outs)));
    const Axes blocks = read_axes("blocks", given.blocks, numbers, numbers);
    std::vector<Array> written;
    for (int i = 0; i < numbers / 3; ++i) {
      const auto reduction = static_cast<Reduction>(blocks[3 * i]);
      const auto [rows, cols] = std::pair{static_cast<int>(blocks[(3 * i) + 1]), static_cast<int>(blocks[(3 * i) + 2])};
      Axes shape;
      if (std::max(inputs_[0].rank(), inputs_[1].rank()) > 2)
        shape.push_back(problem_.a.batch_count == 1 ? problem_.b.batch_count : problem_.a.batch_count);
      shape.push_back(blocks_in(problem_.a.rows, rows));
      shape.push_back(blocks_in(problem_.b.cols, cols));
      const DataType type =
          dtypes.at(i) == "default" ? default_type(reduction) : type_named(kNames[i], nb::str(dtypes[i].c_str()));
      const Array result = context_.add_result(shape, type, {.out = outs[i], .name = kNames[i]});
      if (!outs[i].is_none()) check_own_memory(result, reduction, written);
      AnyView view = view_of(result);
      view.conjugate = result.conjugate;
      if (i == 0) {
        problem_.d = view;
        problem_.options.epilogue.text = texts_[0].c_str();
      } else {
        problem_.options.epilogue.outputs[i - 1] = {texts_[i].c_str(), view, reduction, rows, cols};
      }
    }
  }

  /// A side of 0 is for a result that is no reduction.
  static int64_t blocks_in(int64_t extent, int side) {
    return side == epilogue::kAll ? 1 : ceil_div<int64_t>(extent, std::max(side, 1));
  }

  [[nodiscard]] DataType default_type(Reduction reduction) const {
    const DataType input = problem_.a.type;
    if (reduction != Reduction::none)
      return input == DataType::f64 || input == DataType::c128 ? DataType::f64 : DataType::f32;
    return default_result_type(input, /*scaled=*/true);
  }

  void check_own_memory(const Array& out, Reduction reduction, std::vector<Array>& written) const {
    check_distinct(out);
    for (const Array& other : written) check_apart(out, other, nullptr);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (i < factors_ || reduction != Reduction::none || !same_elements(out, inputs_[i]))
        check_apart(out, inputs_[i], "an operand");
    }
    written.push_back(out);
  }

  DeviceContext context_;
  gemm::detail::Problem problem_{};
  std::vector<Array> inputs_;  ///< The `factors_` that are multiplied, and then the operands.
  size_t factors_ = 0;
  std::vector<std::string> names_;
  std::vector<std::string> texts_;
};

const Registration kFused([](nb::module_& /*module*/) { add_operation<FusedCall>("fused_matmul"); });

}  // namespace
}  // namespace kukri::python
