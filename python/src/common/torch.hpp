// PyTorch, for which a call runs no Python code. It links nothing of PyTorch's, and so suits any version.
#pragma once

#include <array>

#include "python/src/common/device_context.hpp"
#include "python/src/common/dlpack.hpp"
#include "python/src/common/framework.hpp"

namespace kukri::python {

/// Each shortcut falls back to the adapter where it does not apply, or this version of PyTorch lacks it.
class Torch final : public Framework {
 public:
  Torch(const nb::object& adapter, bool shortcuts) : Framework(adapter, false) {
    const nb::module_ torch = nb::module_::import_("torch");
    const nb::object c = torch.attr("_C");
    parameter_type_ = torch.attr("nn").attr("Parameter");
    is_grad_enabled_ = torch.attr("is_grad_enabled");
    is_autocast_enabled_ = c.attr("_is_any_autocast_enabled");
    watchers_ = {c.attr("_len_torch_dispatch_stack"), c.attr("_are_functorch_transforms_active"),
                 c.attr("_is_tracing")};
    forward_ad_ = nb::module_::import_("torch.autograd.forward_ad");
    if (!shortcuts) return;
    const auto optional = [](nb::handle from, const char* name) { return nb::getattr(from, name, nb::none()); };
    exchange_ = DlExchange::of(array_type());
    const nb::object guards = optional(optional(c, "_dynamo"), "guards");
    empty_on_gpu_ = optional(guards, "_empty_strided_cuda");
    empty_on_host_ = optional(guards, "_empty_strided_cpu");
    current_device_ = optional(c, "_cuda_getDevice");
    current_stream_ = optional(c, "_cuda_getCurrentRawStream");
    for (size_t index = 0; index < dtypes_.size(); ++index) dtypes_[index] = torch.attr(kDtypeNames[index]);
  }

  [[nodiscard]] bool autocasts() const { return is_true(is_autocast_enabled_()); }

  /// Whether a call may bypass PyTorch's dispatcher: nothing traces or differentiates the call, and the tensors among
  /// `values`, which may be nested in tuples and dictionaries, are just memory.
  [[nodiscard]] bool is_unobserved(nb::handle values) const {
    return !is_watched() && is_plain<2>(values, is_true(is_grad_enabled_()));
  }

  /// By a dispatch mode, torch.func, a tracer or forward-mode differentiation.
  [[nodiscard]] bool is_watched() const {
    return std::ranges::any_of(watchers_, [](const nb::object& watcher) { return is_true(watcher()); }) ||
           nb::cast<int>(forward_ad_.attr(current_level_)) >= 0;
  }

  /// Whether kukri takes these operands of a layer: dense floats on a GPU or in emulation, that nothing watches. They
  /// may be None, but for the first.
  [[nodiscard]] bool takes(const nb::args& operands) const {
    if (is_watched()) return false;
    for (size_t index = 0; index < operands.size(); ++index) {
      const nb::handle each = PyTuple_GetItem(operands.ptr(), static_cast<Py_ssize_t>(index));
      if (Array array; !(index > 0 && each.is_none()) && !try_read_floats(each, array)) return false;
    }
    return true;
  }

  /// For one of those. An empty one is not worth it.
  bool try_read_floats(nb::handle object, Array& array) const try {
    if (!is_ordinary(object)) return false;
    array = read("an operand", object);
    const bool floats = array.type == DataType::f16 || array.type == DataType::bf16 || array.type == DataType::f32;
    return floats && array.shape.product() != 0 && (array.device != kHost || is_emulating());
  } catch (const nb::python_error&) {
    return false;
  } catch (const Lazy&) {
    return false;
  }

  /// A tensor or a parameter, and of no other subclass.
  [[nodiscard]] bool is_ordinary(nb::handle object) const {
    return object.type().is(array_type()) || object.type().is(parameter_type_);
  }

  [[nodiscard]] Array read(const char* name, nb::handle object) const override {
    Array array;
    array.name = name;
    DlTensor tensor;
    const bool tries = exchange_ != nullptr && is_ordinary(object);
    if (tries && exchange_->describe(object.ptr(), &tensor) == 0 && from_dlpack(tensor, array)) {
      array.conjugate = is_complex(array.type) && is_true(object.attr(is_conj_)());
    } else {
      PyErr_Clear();
      if (owns(object) && is_true(object.attr("is_meta"))) throw Lazy(name);
      array = Framework::read(name, object);
    }
    // Zeros without memory come from autograd, and negated views from the imaginary part of a conjugate.
    if ((array.data == nullptr && array.shape.product() != 0) || is_true(object.attr(is_neg_)())) throw Lazy(name);
    return array;
  }

  [[nodiscard]] nb::object empty(nb::handle like, int device, const Axes& shape, DataType type,
                                 int innermost) const override {
    const nb::object& make = device == kHost ? empty_on_host_ : empty_on_gpu_;
    if (make.is_none() || (device != kHost && nb::cast<int>(current_device_()) != device)) {
      return Framework::empty(like, device, shape, type, innermost);
    }
    return make(to_tuple(shape), to_tuple(packed_strides(shape, innermost)), dtypes_[static_cast<int>(type)]);
  }

  [[nodiscard]] nb::object scratch(nb::handle like, int device, size_t bytes) const override {
    Axes shape;
    shape.push_back(static_cast<int64_t>(bytes));
    return empty(like, device, shape, DataType::u8, 0);
  }

  [[nodiscard]] cudaStream_t stream(int device) const override {
    if (current_stream_.is_none()) return Framework::stream(device);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<cudaStream_t>(nb::cast<uintptr_t>(current_stream_(device)));
  }

 private:
  static bool is_true(const nb::object& value) { return PyObject_IsTrue(value.ptr()) == 1; }
  static nb::object interned(const char* text) { return nb::steal(PyUnicode_InternFromString(text)); }

  /// `depth` levels of tuples and dictionaries are searched. Reading the arguments refuses any deeper ones.
  template <int depth>
  [[nodiscard]] bool is_plain(nb::handle value, bool records) const {
    const PyTypeObject* const type = Py_TYPE(value.ptr());
    if (value.is_none() || type == &PyFloat_Type || type == &PyLong_Type || type == &PyBool_Type ||
        type == &PyUnicode_Type)
      return true;
    if (is_ordinary(value)) return !records || !is_true(value.attr(requires_grad_));
    if constexpr (depth > 0) {
      if (PyDict_Check(value.ptr())) return is_plain<depth>(nb::tuple(value.attr("values")()), records);
      if (PyTuple_Check(value.ptr())) {
        for (Py_ssize_t index = 0; index < Py_SIZE(value.ptr()); ++index) {  // An iterator would be slower.
          if (!is_plain<depth - 1>(PyTuple_GetItem(value.ptr(), index), records)) return false;
        }
        return true;
      }
    }
    return !owns(value);
  }

  nb::object parameter_type_;
  nb::object is_grad_enabled_;
  nb::object is_autocast_enabled_;
  std::array<nb::object, 3> watchers_;
  nb::object forward_ad_;

  const DlExchange* exchange_ = nullptr;
  nb::object empty_on_gpu_ = nb::none();  ///< On the current GPU, without the dispatcher.
  nb::object empty_on_host_ = nb::none();
  nb::object current_device_ = nb::none();
  nb::object current_stream_ = nb::none();
  std::array<nb::object, std::size(kDtypeNames)> dtypes_;

  nb::object requires_grad_ = interned("requires_grad");
  nb::object is_conj_ = interned("is_conj");
  nb::object is_neg_ = interned("is_neg");
  nb::object current_level_ = interned("_current_level");
};

}  // namespace kukri::python
