// A layer's product with an epilogue of expressions, which keeps to a few kernels for every number of tokens.
#include <span>
#include <tuple>

#include "python/src/ops/linear/covers.hpp"

namespace kukri::python {
namespace {

using runtime::Matmul;

class FusedProduct {
 public:
  /// `names` are those of the operands, and there is one of `texts` for each result. See Covers for the others.
  FusedProduct(const Torch& torch, nb::object load, const nb::tuple& names, const nb::tuple& texts,
               bool batch_invariant, int64_t fewest_tokens)
      : torch_(torch), covers_(std::move(load), fewest_tokens), batch_invariant_(batch_invariant) {
    if (names.size() > Expression::kMaxOperands || nb::len(texts) == 0 || texts.size() > 1 + Expression::kMaxOutputs)
      fail(PyExc_ValueError, "an expression cannot have %zu operands and %zu results", names.size(), texts.size());
    for (const nb::handle each : names) names_.emplace_back(nb::str(each).c_str());
    for (const nb::handle each : texts) texts_.emplace_back(nb::str(each).c_str());
  }

  /// Multiplies x by one weight or a pair of them, each K x N if `by_inputs` and otherwise N x K. The operands are the
  /// `matrices`, which are like the results or have one column, and then the `vectors`. With `offsets`, which are the
  /// ends of groups of rows, each weight has a matrix for each group. False if the call is declined.
  bool run(nb::handle x, const nb::tuple& weights, bool by_inputs, const nb::tuple& matrices, const nb::tuple& vectors,
           const nb::tuple& results, nb::handle offsets) {
    if (nb::len(weights) == 0 || weights.size() > 2 || matrices.size() + vectors.size() != names_.size() ||
        results.size() != texts_.size())
      fail(PyExc_ValueError, "these are not the arrays of the expression %s", texts_[0].c_str());
    Reading a;
    if (torch_.is_watched() || !a.read(torch_, x)) return false;
    std::vector<Reading> others;
    others.reserve(weights.size() + names_.size() + texts_.size());
    for (const nb::tuple* group : {&weights, &matrices, &vectors, &results}) {
      for (const nb::handle each : *group) {
        Reading& other = others.emplace_back();
        const bool has_groups = group == &weights && !offsets.is_none();
        if (!(has_groups ? other.read_groups(torch_, each) : other.read(torch_, each, group != &results))) return false;
        const bool has_own_type = group == &vectors || (group == &matrices && other.rows.cols == 1);
        if (other.array.device != a.array.device || (!has_own_type && other.array.type != a.array.type)) return false;
      }
    }
    const Call call{a.rows,
                    std::span(others).first(weights.size()),
                    by_inputs,
                    std::span(others).subspan(weights.size(), names_.size()),
                    matrices.size(),
                    std::span(others).last(texts_.size()),
                    groups_of(offsets, others.front())};
    // A matrix of one row would count as a vector, which takes a kernel that the model's set lacks.
    if (!call.fits() || (a.rows.rows == 1 && covers_.fewest_tokens() > 1 && call.matrices > 0)) return false;

    Request request{torch_};
    DeviceContext context(request, a.owner, a.array);
    const AnyView b = call.b(call.weights.front());
    const DataType last = call.operands.empty() ? b.type : call.operands.back().array.type;
    covers_.run(context, a.owner, {a.array.device, b.type, last, b.rows, b.cols, b.batch_count, by_inputs},
                problem_of(call), a.rows.rows, [&](int64_t tokens) { return problem_of(call, tokens); });
    return true;
  }

 private:
  struct Call {
    AnyView x;
    std::span<const Reading> weights;
    bool by_inputs;
    std::span<const Reading> operands;
    size_t matrices;  ///< Of the operands.
    std::span<const Reading> results;
    Groups groups;

    [[nodiscard]] AnyView b(const Reading& weight) const { return by_inputs ? weight.rows : weight.rows.transposed(); }
    [[nodiscard]] bool fits() const {
      const Array& left = weights.front().array;
      const Array& right = weights.back().array;
      const AnyView first = b(weights.front());
      bool fit = left.rank() == (groups.kind == Grouping::none ? 2 : 3) && left.shape == right.shape &&
                 left.strides == right.strides && first.rows == x.cols;
      for (size_t i = 0; i < operands.size(); ++i) {
        const AnyView& each = operands[i].rows;
        const bool is_column = i < matrices && each.cols == 1 && groups.kind != Grouping::none;
        fit = fit && each.rows == (i < matrices ? x.rows : 1) && (each.cols == first.cols || is_column);
      }
      return fit;
    }
  };

  [[nodiscard]] Groups groups_of(nb::handle offsets, const Reading& weight) const {
    if (offsets.is_none()) return {};
    const Array ends = torch_.read("offsets", offsets);
    if (ends.type != DataType::s32 || ends.device != weight.array.device || ends.rank() != 1 ||
        ends.shape[0] != weight.rows.batch_count || (ends.shape[0] > 1 && ends.strides[0] != 1))
      fail(PyExc_ValueError, "offsets must be packed int32 on the weights' device, one for each of their matrices");
    return {Grouping::rows, static_cast<const int32_t*>(ends.data)};
  }

  /// With `tokens` it is a sample for the planner: the same call for that many, without memory.
  [[nodiscard]] Matmul::Problem problem_of(const Call& call, std::optional<int64_t> tokens = {}) const {
    const auto view = [&](AnyView given, bool has_tokens) {
      if (tokens) given.data = nullptr;
      if (tokens && has_tokens) given.rows = *tokens;
      return given;
    };
    Matmul::Problem problem{
        view(call.x, true), view(call.b(call.weights.front()), false), view(call.results.front().rows, true), {}};
    Expression& expression = problem.options.epilogue;
    expression.text = texts_[0].c_str();
    expression.pairs = call.weights.size() == 2;
    if (expression.pairs) problem.options.b_right = view(call.b(call.weights.back()), false);
    for (size_t i = 0; i < names_.size(); ++i)
      expression.operands[i] = {names_[i].c_str(), view(call.operands[i].rows, i < call.matrices)};
    for (size_t i = 1; i < texts_.size(); ++i)
      expression.outputs[i - 1] = {texts_[i].c_str(), view(call.results[i].rows, true)};
    problem.options.groups = {call.groups.kind, tokens ? nullptr : call.groups.sizes};
    problem.options.batch_invariant = batch_invariant_;
    return tokens ? runtime::with_placeholders(problem) : problem;
  }

  using Signature = std::tuple<int, DataType, DataType, int64_t, int64_t, int64_t, bool>;

  const Torch& torch_;
  Covers<Signature> covers_;
  std::vector<std::string> names_;
  std::vector<std::string> texts_;
  bool batch_invariant_;
};

const Registration kFusedProduct([](nb::module_& module) {
  using namespace nb::literals;
  nb::class_<FusedProduct>(module, "FusedProduct")
      .def(nb::init<const Torch&, nb::object, const nb::tuple&, const nb::tuple&, bool, int64_t>(),
           nb::keep_alive<1, 2>())
      .def("run", &FusedProduct::run, "x"_a, "weights"_a, "by_inputs"_a, "matrices"_a, "vectors"_a, "results"_a,
           "offsets"_a = nb::none());
});

}  // namespace
}  // namespace kukri::python
