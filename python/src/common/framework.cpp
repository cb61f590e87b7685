#include "python/src/common/framework.hpp"

#include <cstring>

#include "python/src/common/dlpack.hpp"

namespace kukri::python {
namespace {

/// From a Description of kukri/_base/adapter.py.
void read_description(nb::handle description, Array& array) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has addresses only as numbers
  array.data = reinterpret_cast<void*>(nb::cast<uintptr_t>(description.attr("address")));
  array.type = type_named(array.name, description.attr("dtype"));
  array.device = nb::cast<int>(description.attr("device"));
  array.writable = nb::cast<bool>(description.attr("writable"));
  array.conjugate = nb::cast<bool>(description.attr("conjugate"));
  const nb::object shape = description.attr("shape");
  if (nb::len(shape) > Axes::kMax) {
    fail(PyExc_ValueError, "%s has %zu dimensions: kukri takes up to %d", array.name, nb::len(shape), Axes::kMax);
  }
  for (const nb::handle extent : shape) array.shape.push_back(nb::cast<int64_t>(extent));
  const nb::object strides = description.attr("strides");
  if (strides.is_none()) {
    array.strides = packed_strides(array.shape);
    return;
  }
  for (const nb::handle stride : strides) {
    const auto bytes = nb::cast<int64_t>(stride);
    if (bytes % size_of(array.type) != 0 && array.shape[array.strides.size()] > 1) {
      fail(PyExc_ValueError, "%s has strides of %R bytes: for %s they must be multiples of %d", array.name,
           strides.ptr(), dtype_name(array.type), size_of(array.type));
    }
    array.strides.push_back(bytes / size_of(array.type));
  }
}

}  // namespace

DataType type_named(const char* argument, nb::handle name) {
  const char* const text = nb::cast<const char*>(name);
  std::string all;
  for (size_t index = 0; index < std::size(kDtypeNames); ++index) {
    if (std::strcmp(text, kDtypeNames[index]) == 0) return static_cast<DataType>(index);
  }
  for (const char* known : kDtypeNames) all += (all.empty() ? "" : ", ") + std::string(known);
  fail(PyExc_TypeError, "%s has the dtype %s: kukri takes %s", argument, text, all.c_str());
}

nb::object to_tuple(const Axes& axes) {
  nb::object tuple = nb::steal(PyTuple_New(axes.size()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int axis = 0; axis < axes.size(); ++axis) {
    PyTuple_SetItem(tuple.ptr(), axis, nb::int_(axes[axis]).release().ptr());
  }
  return tuple;
}

DataType Framework::read_type(const char* name, nb::handle dtype) const {
  return type_named(name, adapter_.attr("dtype_name")(dtype));
}

Array Framework::read(const char* name, nb::handle object) const {
  if (!owns(object)) {
    fail(PyExc_TypeError, "%s has the type %s: it must be a %S, like the first argument", name, class_of(object),
         nb::getattr(adapter_, "name").ptr());
  }
  Array array;
  array.name = name;
  const nb::object description = adapter_.attr("describe")(name, object);
  if (PyCapsule_IsValid(description.ptr(), "dltensor") == 0) {
    read_description(description, array);
    return array;
  }
  // A DLManagedTensor begins with its DLTensor. The capsule is not consumed, as `object` keeps the memory.
  if (!from_dlpack(*static_cast<const DlTensor*>(PyCapsule_GetPointer(description.ptr(), "dltensor")), array)) {
    fail(PyExc_TypeError, "%s has a dtype or a device that kukri does not take", name);
  }
  return array;
}

nb::object Framework::empty(nb::handle like, int /*device*/, const Axes& shape, DataType type, int innermost) const {
  if (innermost == shape.size() - 1) return adapter_.attr("empty")(like, to_tuple(shape), dtype_name(type));
  return adapter_.attr("empty_moved")(like, to_tuple(shape), dtype_name(type), innermost);
}

nb::object Framework::scratch(nb::handle like, int /*device*/, size_t bytes) const {
  return adapter_.attr("scratch")(like, bytes);
}

cudaStream_t Framework::stream(int device) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<cudaStream_t>(nb::cast<uintptr_t>(adapter_.attr("stream")(device)));
}

}  // namespace kukri::python
