// Reads and checks the fields of a call. Each function raises TypeError or ValueError, and names the keyword.
#pragma once

#include <climits>
#include <cstring>
#include <optional>

#include <kukri/host/options.hpp>

#include "python/src/common/device_context.hpp"

namespace kukri::python {

/// The text lasts as long as the object.
inline const char* read_text(const char* name, nb::handle value) {
  if (!PyUnicode_Check(value.ptr()))
    fail(PyExc_TypeError, "%s has the type %s: it must be a str", name, class_of(value));
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  if (std::strlen(text) != static_cast<size_t>(size)) fail(PyExc_ValueError, "%s holds a NUL character", name);
  return text;
}

/// None gives the first enumerator, which also goes by `alias`.
template <class Enum>
Enum read_choice(const char* name, nb::handle value, const char* alias) {
  if (value.is_none()) return {};
  const char* const text = read_text(name, value);
  if (std::strcmp(text, alias) == 0) return {};
  const auto name_at = [](int index) { return name_of(static_cast<Enum>(index)); };
  int count = 0;
  for (; std::strcmp(name_at(count), "unknown") != 0; ++count) {
    if (std::strcmp(text, name_at(count)) == 0) return static_cast<Enum>(count);
  }
  std::string choices = alias;
  for (int index = 1; index < count; ++index) choices += std::string(", ") + name_at(index);
  fail(PyExc_ValueError, "%s is %R: it must be None or one of %s", name, value.ptr(), choices.c_str());
}

inline bool read_flag(const char* name, nb::handle value) {
  if (!PyBool_Check(value.ptr())) fail(PyExc_TypeError, "%s is %R: it must be True or False", name, value.ptr());
  return value.ptr() == Py_True;
}

/// None gives 0.
inline int read_count(const char* name, nb::handle value) {
  if (value.is_none()) return 0;
  if (PyIndex_Check(value.ptr()) == 0) fail(PyExc_TypeError, "%s is %R: it must be an int", name, value.ptr());
  const Py_ssize_t count = PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (count == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (count < 0 || count > INT_MAX)
    fail(PyExc_ValueError, "%s is %R: it must be from 0 to %d", name, value.ptr(), INT_MAX);
  return static_cast<int>(count);
}

inline Axes read_axes(const char* name, nb::handle values, int fewest, int most) {
  PyObject* const sequence = values.ptr();
  const Py_ssize_t count = PyTuple_Check(sequence) || PyList_Check(sequence) ? Py_SIZE(sequence) : -1;
  if (count < fewest || count > most) {
    fail(PyExc_ValueError, "%s is %R: it must be a tuple of %d to %d ints", name, sequence, fewest, most);
  }
  Axes axes;
  for (Py_ssize_t index = 0; index < count; ++index) {
    axes.push_back(read_count(name, nb::object(values[index])));
  }
  return axes;
}

inline bool is_number(nb::handle value) {
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return true;
  return nb::isinstance(value, nb::module_::import_("numbers").attr("Number"));
}

inline Scalar read_number(nb::handle value) {
  if (PyFloat_CheckExact(value.ptr())) return PyFloat_AsDouble(value.ptr());
  const nb::object number = nb::handle(&PyComplex_Type)(value);
  return {PyComplex_RealAsDouble(number.ptr()), PyComplex_ImagAsDouble(number.ptr())};
}

inline double read_real(const char* name, nb::handle value) {
  if (is_number(value)) {
    if (const Scalar number = read_number(value); number.imag() == 0) return number.real();
  }
  fail(PyExc_TypeError, "%s is %R: it must be a real number", name, value.ptr());
}

/// A batch of matrices. Axes that it lacks in front have one element.
inline AnyView view_of(const Array& array) {
  const auto extent = [&](int place) { return array.shape.from_end(place); };
  const auto stride = [&](int place) { return array.strides.from_end(place, 0); };
  return {array.data, array.type, {extent(1), extent(0), stride(1), stride(0), extent(2), stride(2)}};
}

inline void check_type(const Array& array, std::initializer_list<DataType> types) {
  if (std::ranges::find(types, array.type) != types.end()) return;
  std::string names;
  for (const DataType& type : types) {
    if (!names.empty()) names += &type + 1 == types.end() ? " or " : ", ";
    names += dtype_name(type);
  }
  fail(PyExc_TypeError, "%s has the dtype %s: it must be %s", array.name, dtype_name(array.type), names.c_str());
}

inline void check_same_type(const Array& array, const Array& like) {
  if (array.type == like.type) return;
  fail(PyExc_TypeError, "%s has the dtype %s and %s %s: they must have the same", array.name, dtype_name(array.type),
       like.name, dtype_name(like.type));
}

inline void check_single(const Array& array) {
  if (array.shape.product() == 1) return;
  fail(PyExc_ValueError, "%s has the shape %s: it must have one element", array.name, array.shape.text().c_str());
}

/// A number, or an array of one element, which `kept` then gets.
inline Scalar read_scalar(const DeviceContext& context, const char* name, nb::handle value,
                          std::optional<Array>& kept) {
  if (PyFloat_CheckExact(value.ptr())) return PyFloat_AsDouble(value.ptr());
  if (!context.framework().owns(value)) {
    if (is_number(value)) return read_number(value);
    fail(PyExc_TypeError, "%s has the type %s: it must be a number, or an array like a with one element", name,
         class_of(value));
  }
  const Array& array = kept.emplace(context.read(name, value));
  check_single(array);
  if (array.conjugate) throw Lazy(name);
  return {array.data, array.type};
}

/// Refuses all but a contiguous vector of int32, with `length` elements unless that is negative.
inline Array read_indices(const DeviceContext& context, const char* name, nb::handle object, int64_t length = -1,
                          const char* each = "") {
  const Array array = context.read(name, object);
  if (array.type != DataType::s32 || array.rank() != 1 || (array.shape[0] > 1 && array.strides[0] != 1)) {
    fail(PyExc_ValueError, "%s is %s with the shape %s: it must be 1-D, contiguous and int32", name,
         dtype_name(array.type), array.shape.text().c_str());
  }
  if (length >= 0 && array.shape[0] != length) {
    fail(PyExc_ValueError, "%s has %ld elements: it needs %ld, one for each %s", name, array.shape[0], length, each);
  }
  return array;
}

inline Clamp read_clamp(nb::handle value) {
  Clamp clamp;
  if (value.is_none()) return clamp;
  const auto is_limit = [](nb::handle limit) {
    return limit.is_none() || (is_number(limit) && read_number(limit).imag() == 0);
  };
  const bool is_pair = (PyTuple_Check(value.ptr()) || PyList_Check(value.ptr())) && nb::len(value) == 2;
  if (!is_pair || !is_limit(value[0]) || !is_limit(value[1])) {
    fail(PyExc_TypeError, "clamp is %R: it must be (low, high), each a real number or None", value.ptr());
  }
  if (!value[0].is_none()) clamp.low = read_number(value[0]).real();
  if (!value[1].is_none()) clamp.high = read_number(value[1]).real();
  if (!(clamp.low <= clamp.high)) fail(PyExc_ValueError, "clamp is %R: low must not be above high", value.ptr());
  return clamp;
}

inline void check_beta_has_c(const Scalar& beta, nb::handle given, bool has_c) {
  if (!has_c && !beta.is(0)) fail(PyExc_ValueError, "beta is %R, and there is no c for it to multiply", given.ptr());
}

/// Reads the fields precision, batch_invariant, max_sms and workspace, and gives the workspace's array. The precision
/// may be SWITCHES of kukri/_base/op.py, which follows the framework's TF32 switch for `operation`.
std::optional<Array> read_settings(const DeviceContext& context, const char* operation, const auto& given,
                                   Options& options) {
  if (given.precision.is_none() || std::strcmp(read_text("precision", given.precision), "switches") != 0) {
    options.precision = read_choice<Precision>("precision", given.precision, "f32");
  } else if (context.first().type == DataType::f32 && context.allows_tf32(operation)) {
    options.precision = Precision::tf32;
  }
  options.batch_invariant = read_flag("batch_invariant", given.batch_invariant);
  options.max_sms = read_count("max_sms", given.max_sms);
  return context.read_workspace(given.workspace, options.workspace);
}

}  // namespace kukri::python
