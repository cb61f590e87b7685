// The three passes of a convolutional layer under PyTorch, by the shortest way there is. kukri/nn/_passes.py uses them.
#include <unordered_map>

#include <kukri/runtime.hpp>

#include "python/src/common/layer_settings.hpp"
#include "python/src/common/operation.hpp"
#include "python/src/common/torch.hpp"
#include "python/src/ops/conv/images.hpp"

namespace kukri::python {
namespace {

/// Each function returns None for a call that it does not take. `window` is a layer's stride, padding, dilation and
/// groups.
class ConvolutionalLayers {
 public:
  /// `fit(x, weight, window)` checks the shapes. It gives y's, and whether y, dx and dweight have their channels last.
  ConvolutionalLayers(const Torch& torch, nb::object fit, nb::handle precision, bool batch_invariant)
      : torch_(torch), fit_(std::move(fit)), settings_("conv", precision, batch_invariant) {}

  nb::object forward(nb::handle x, nb::handle weight, nb::handle bias, const nb::tuple& window) {
    Call call;
    if (!read(x, weight, window, call)) return nb::none();
    Options options = options_for(Pass::forward, call);
    if (Array array; !bias.is_none()) {
      if (!torch_.try_read_floats(bias, array) || array.shape != Axes{call.w.shape[0]} || array.device != call.x.device)
        return nb::none();
      options.bias = view_of(array);
    }
    Request request{torch_};
    DeviceContext context(request, x, call.x);
    const Array y = add_result(context, call, Pass::forward, call.fitted.shape);
    run(context, call, Pass::forward, call.x, call.w, y, options);
    return request.results[0];
  }

  /// A list of those that are asked for. With a `bias_dtype` the weight's is followed by the bias's.
  nb::object gradients(nb::handle dy, nb::handle x, nb::handle weight, const nb::tuple& window, bool of_x,
                       bool of_weight, nb::handle bias_dtype) {
    Call call;
    Array of_y;
    if (!read(x, weight, window, call) || !torch_.try_read_floats(dy, of_y) || of_y.device != call.x.device)
      return nb::none();
    Request request{torch_};
    DeviceContext context(request, x, call.x);
    if (of_x) {
      const Array dx = add_result(context, call, Pass::data_gradient, call.x.shape);
      run(context, call, Pass::data_gradient, of_y, call.w, dx, options_for(Pass::data_gradient, call));
    }
    if (of_weight) {
      const Array dw = add_result(context, call, Pass::weight_gradient, call.w.shape);
      Options options = options_for(Pass::weight_gradient, call);
      if (!bias_dtype.is_none())
        options.bias_gradient = view_of(context.add_result({call.w.shape[0]}, dw.type, {.dtype = bias_dtype}));
      run(context, call, Pass::weight_gradient, call.x, of_y, dw, options);
    }
    return request.results;
  }

 private:
  static constexpr size_t kMostKnown = 4096;

  struct Fitted {
    Axes shape;
    bool channels_last[3];  ///< Of each Pass's result.
  };
  struct Call {
    Array x;
    Array w;
    Convolution convolution;
    Fitted fitted;

    [[nodiscard]] int dimensions() const { return x.rank() - 2; }
  };

  bool read(nb::handle x, nb::handle weight, const nb::tuple& window, Call& call) {
    if (torch_.is_watched() || !torch_.try_read_floats(x, call.x) || !torch_.try_read_floats(weight, call.w))
      return false;
    if (call.x.type != call.w.type || call.x.device != call.w.device || call.x.rank() != call.w.rank()) return false;
    Axes numbers[3];
    for (int i = 0; i < 3; ++i) {
      const nb::object each = window[i];
      if (!PyTuple_Check(each.ptr()) || Py_SIZE(each.ptr()) != call.dimensions()) return false;
      numbers[i] = read_axes("the layer's stride, padding or dilation", each, 1, 3);
    }
    const auto per_axis = [&](int i) { return PerAxis::of(numbers[i].begin(), call.dimensions()); };
    call.convolution = {.stride = per_axis(0),
                        .padding = per_axis(1),
                        .dilation = per_axis(2),
                        .groups = read_count("groups", nb::object(window[3]))};

    key_.assign(reinterpret_cast<const char*>(&call.convolution.groups), sizeof(int64_t));
    for (const Axes* const axes :
         {&call.x.shape, &call.x.strides, &call.w.shape, &call.w.strides, numbers + 0, numbers + 1, numbers + 2})
      key_.append(reinterpret_cast<const char*>(axes->begin()), axes->size() * sizeof(int64_t));
    if (const auto found = known_.find(key_); found != known_.end()) {
      call.fitted = found->second;
      return true;
    }
    std::string key = key_;  // Another thread may run while Python does.
    const nb::object fitted = fit_(x, weight, window);
    call.fitted = {read_axes("the result's shape", nb::object(fitted[0]), 3, 5),
                   {nb::cast<bool>(fitted[1]), nb::cast<bool>(fitted[2]), nb::cast<bool>(fitted[3])}};
    if (known_.size() == kMostKnown) known_.clear();
    known_.emplace(std::move(key), call.fitted);
    return true;
  }

  [[nodiscard]] Options options_for(Pass pass, const Call& call) const {
    return {.precision = settings_.precision_for(torch_, call.x),
            .batch_invariant = settings_.is_batch_invariant(pass)};
  }

  static Array add_result(DeviceContext& context, const Call& call, Pass pass, const Axes& shape) {
    return context.add_result(shape, call.x.type,
                              {.innermost = call.fitted.channels_last[static_cast<int>(pass)] ? 1 : -1});
  }

  static void run(DeviceContext& context, const Call& call, Pass pass, const Array& a, const Array& b, const Array& d,
                  Options options) {
    options.stream = context.stream();
    const AnyTensor tensors[] = {images_of(a, call.dimensions()), images_of(b, call.dimensions()),
                                 images_of(d, call.dimensions())};
    check(context.run([&] { return convolve(pass, tensors[0], tensors[1], tensors[2], call.convolution, options); }));
  }

  const Torch& torch_;
  nb::object fit_;
  LayerSettings settings_;
  // The GIL guards these.
  std::string key_;
  std::unordered_map<std::string, Fitted> known_;
};

const Registration kConvolutionalLayers([](nb::module_& module) {
  using namespace nb::literals;
  nb::class_<ConvolutionalLayers>(module, "ConvolutionalLayers")
      .def(nb::init<const Torch&, nb::object, nb::handle, bool>(), "torch"_a, "fit"_a, "precision"_a.none(),
           "batch_invariant"_a, nb::keep_alive<1, 2>())
      .def("forward", &ConvolutionalLayers::forward, "x"_a.none(), "weight"_a.none(), "bias"_a.none(), "window"_a)
      .def("gradients", &ConvolutionalLayers::gradients, "dy"_a, "x"_a, "weight"_a, "window"_a, "of_x"_a, "of_weight"_a,
           "bias_dtype"_a.none());
});

}  // namespace
}  // namespace kukri::python
