// The three products of a linear layer under PyTorch, by the shortest way there is. kukri/nn/_plan.py uses them.
#include <map>
#include <optional>
#include <tuple>

#include "python/src/common/layer_settings.hpp"
#include "python/src/common/operation.hpp"
#include "python/src/ops/linear/rows.hpp"
#include "runtime/ops/gemm/cover.hpp"

namespace kukri::python {
namespace {

using runtime::KernelSet;
using runtime::Matmul;

/// All that a layer's kernels depend on, but for its number of tokens.
struct Signature {
  Pass pass = Pass::forward;
  DataType type = DataType::bf16;
  std::optional<DataType> bias;  ///< Or in a weight gradient the bias's gradient.
  Precision precision = Precision::full;
  int device = 0;
  int64_t outputs = 0;
  int64_t inputs = 0;
  bool transposed = false;   ///< The weight is inputs x outputs.
  bool accumulates = false;  ///< A weight gradient is added to one that exists.

  auto operator<=>(const Signature&) const = default;
};

/// What Python calls the pass of a Signature that accumulates.
constexpr int kAccumulation = 3;

/// x and y have a row for each token. Each may be a gradient.
struct Matrices {
  AnyView x;
  AnyView weight;
  AnyView y;
  AnyView bias;
};

Matmul::Problem product_of(const Signature& layer, const Matrices& of, const LayerSettings& settings) {
  const AnyView by_inputs = layer.transposed ? of.weight : of.weight.transposed();
  Matmul::Problem problem;
  if (layer.pass == Pass::forward) {
    problem = {of.x, by_inputs, of.y, {.bias = of.bias}};
  } else if (layer.pass == Pass::data_gradient) {
    problem = {of.y, by_inputs.transposed(), of.x, {}};
  } else {
    problem = {of.x.transposed(), of.y, by_inputs, {.bias_gradient = of.bias}};
    if (layer.accumulates) {
      problem.options.beta = 1;
      problem.options.c = by_inputs;
    }
  }
  problem.options.precision = layer.precision;
  problem.options.batch_invariant = settings.is_batch_invariant(layer.pass);
  return problem;
}

/// The layers of one model. Each function returns None for a call that is PyTorch's to make, or to refuse.
class Layers {
 public:
  /// `kernels_for(like, pass, bias_dtype, precision, shape)` gives a KernelSet, or None to leave such calls to PyTorch.
  Layers(const Torch& torch, nb::object kernels_for, nb::handle precision, bool batch_invariant)
      : torch_(torch), kernels_for_(std::move(kernels_for)), settings_("matmul", precision, batch_invariant) {}

  /// With `record`, the result is `record(y)`, which is called before the product is launched.
  nb::object forward(nb::handle x, nb::handle weight, nb::handle bias, bool transposed, nb::handle record) {
    return multiply(Pass::forward, x, weight, bias, transposed, record);
  }
  nb::object data_gradient(nb::handle dy, nb::handle weight, bool transposed) {
    return multiply(Pass::data_gradient, dy, weight, Py_None, transposed);
  }
  /// A list. With a `bias_dtype` it has the bias's gradient too. With `into`, the weight's is added to that instead.
  nb::object weight_gradient(nb::handle x, nb::handle dy, nb::handle bias_dtype, bool transposed, nb::handle into) {
    return multiply(Pass::weight_gradient, x, dy, bias_dtype, transposed, Py_None, into);
  }

  /// For every number of tokens, of layers whose weights have these shapes: (outputs, inputs, transposed).
  [[nodiscard]] KernelSet* cover(nb::handle like, int pass, nb::handle bias_dtype, int precision,
                                 const nb::tuple& shapes) const {
    Request request{torch_};
    DeviceContext context(request, "like", like);
    Signature layer{pass == kAccumulation ? Pass::weight_gradient : static_cast<Pass>(pass),
                    context.first().type,
                    {},
                    static_cast<Precision>(precision)};
    layer.accumulates = pass == kAccumulation;
    if (!bias_dtype.is_none()) layer.bias = type_named("bias", bias_dtype);
    std::vector<Matmul::Problem> problems;
    for (const nb::handle shape : shapes) {
      layer.outputs = nb::cast<int64_t>(shape[0]);
      layer.inputs = nb::cast<int64_t>(shape[1]);
      layer.transposed = nb::cast<bool>(shape[2]);
      add_samples(layer, problems);
    }
    auto set = std::make_unique<KernelSet>();
    check(context.run([&] { return runtime::cover(problems, *set); }));
    return set.release();
  }

  /// The one that a call with these operands would have now.
  [[nodiscard]] int precision_for(nb::handle like) const {
    return static_cast<int>(settings_.precision_for(torch_, torch_.read("like", like)));
  }

 private:
  /// A weight gradient of few tokens hardly takes any time, and has kernels of its own, so a few of those do.
  void add_samples(const Signature& layer, std::vector<Matmul::Problem>& problems) const {
    const auto matrix = [&](int64_t rows, int64_t cols) { return AnyView(nullptr, layer.type, {rows, cols, cols, 1}); };
    const AnyView weight = layer.transposed ? matrix(layer.inputs, layer.outputs) : matrix(layer.outputs, layer.inputs);
    const AnyView bias = layer.bias ? AnyView(nullptr, *layer.bias, {1, layer.outputs, layer.outputs, 1}) : AnyView{};
    for (const int64_t tokens : sampled_tokens(layer.pass == Pass::weight_gradient ? 100 : 0)) {
      const Matrices matrices{matrix(tokens, layer.inputs), weight, matrix(tokens, layer.outputs), bias};
      problems.push_back(runtime::with_placeholders(product_of(layer, matrices, settings_)));
    }
  }

  const KernelSet* kernels_of(const Signature& layer, nb::handle like) {
    auto known = kernels_.find(layer);
    if (known == kernels_.end()) {
      nb::object found =
          kernels_for_(like, layer.accumulates ? kAccumulation : static_cast<int>(layer.pass),
                       layer.bias ? nb::str(dtype_name(*layer.bias)) : nb::none(), static_cast<int>(layer.precision),
                       nb::make_tuple(layer.outputs, layer.inputs, layer.transposed));
      known = kernels_.try_emplace(layer, std::move(found)).first;
    }
    return known->second.is_none() ? nullptr : nb::inst_ptr<KernelSet>(known->second);
  }

  /// `third` is the bias, or the dtype of its gradient.
  nb::object multiply(Pass pass, nb::handle first, nb::handle second, nb::handle third, bool transposed,
                      nb::handle record = Py_None, nb::handle into = Py_None) {
    const bool weights = pass == Pass::weight_gradient;
    const bool adds_bias = pass == Pass::forward && !third.is_none();
    if (torch_.is_watched()) return nb::none();
    Reading left;
    Reading right;
    Reading bias;
    if (!left.read(torch_, first) || !right.read(torch_, second) || (adds_bias && !bias.read(torch_, third)))
      return nb::none();
    const Array& a = left.array;
    if (right.array.type != a.type || right.array.device != a.device) return nb::none();

    Signature layer{
        pass, a.type, {}, settings_.precision_for(torch_, a), a.device, right.rows.rows, right.rows.cols, transposed};
    if (transposed) std::swap(layer.outputs, layer.inputs);
    if (weights) {
      std::tie(layer.outputs, layer.inputs) = std::pair(right.rows.cols, left.rows.cols);
      if (!third.is_none()) layer.bias = torch_.read_type("bias", third);
    } else if (right.array.rank() != 2 || left.rows.cols != (pass == Pass::forward ? layer.inputs : layer.outputs)) {
      return nb::none();
    }
    if (adds_bias) {
      if (bias.array.rank() != 1 || bias.rows.cols != layer.outputs || bias.array.device != a.device) return nb::none();
      layer.bias = bias.array.type;
    }
    const Axes weight_shape = transposed ? Axes{layer.inputs, layer.outputs} : Axes{layer.outputs, layer.inputs};
    Reading sum;
    layer.accumulates = !into.is_none();
    if (layer.accumulates && !(sum.read(torch_, into, false) && sum.array.shape == weight_shape &&
                               sum.array.type == a.type && sum.array.device == a.device))
      return nb::none();
    const KernelSet* const kernels = kernels_of(layer, first);
    if (kernels == nullptr) return nb::none();

    Request request{torch_};
    DeviceContext context(request, left.owner, a);
    const auto add_result = [&](const Axes& shape, DataType type) { return *as_rows(context.add_result(shape, type)); };
    Matrices matrices{left.rows, right.rows, left.rows, bias.rows};
    if (weights) {
      matrices.y = right.rows;
      matrices.weight = layer.accumulates ? sum.rows : add_result(weight_shape, a.type);
      if (layer.bias) matrices.bias = add_result({layer.outputs}, *layer.bias);
    } else {
      Axes shape = a.shape;
      shape[a.rank() - 1] = pass == Pass::forward ? layer.outputs : layer.inputs;
      (pass == Pass::forward ? matrices.y : matrices.x) = add_result(shape, a.type);
    }
    nb::object result = weights ? nb::object(request.results) : nb::object(request.results[0]);
    if (!record.is_none()) result = record(result);
    Matmul::Problem problem = product_of(layer, matrices, settings_);
    problem.options.stream = context.stream();
    check(context.run([&] { return runtime::run_within<Matmul>(problem, *kernels); }));
    return result;
  }

  const Torch& torch_;
  nb::object kernels_for_;
  LayerSettings settings_;
  std::map<Signature, nb::object> kernels_;  ///< The GIL guards it.
};

const Registration kLinear([](nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Layers>(module, "Layers")
      .def(nb::init<const Torch&, nb::object, nb::handle, bool>(), "torch"_a, "kernels_for"_a, "precision"_a.none(),
           "batch_invariant"_a, nb::keep_alive<1, 2>())
      .def("forward", &Layers::forward, "x"_a.none(), "weight"_a.none(), "bias"_a.none(), "transposed"_a,
           "record"_a = nb::none())
      .def("data_gradient", &Layers::data_gradient)
      .def("weight_gradient", &Layers::weight_gradient, "x"_a, "dy"_a, "bias_dtype"_a.none(), "transposed"_a,
           "into"_a = nb::none())
      .def("cover", &Layers::cover, "like"_a, "which"_a, "bias_dtype"_a.none(), "precision"_a, "shapes"_a)
      .def("precision_for", &Layers::precision_for);
});

}  // namespace
}  // namespace kukri::python
