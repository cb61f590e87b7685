// Failures as Python exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdarg>
#include <string>

#include <kukri/host/status.hpp>

namespace kukri::python {

namespace nb = nanobind;

/// Raises an exception of this type. The format is PyErr_Format's, in which %R is an object's repr.
[[noreturn]] inline void fail(PyObject* type, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  PyErr_FormatV(type, format, arguments);
  va_end(arguments);
  throw nb::python_error();
}

inline PyObject* exception_for(StatusCode code) {
  if (code == StatusCode::invalid_argument || code == StatusCode::unsupported) return PyExc_ValueError;
  return code == StatusCode::out_of_memory ? PyExc_MemoryError : PyExc_RuntimeError;
}

inline void check(const Status& status) {
  if (!status.ok()) fail(exception_for(status.code()), "%s", status.message());
}

/// Such as "list" or "numpy.ndarray". The text lasts until this thread's next call.
inline const char* class_of(nb::handle object) {
  thread_local std::string text;
  const std::string module = nb::str(nb::getattr(object.type(), "__module__", nb::str("builtins"))).c_str();
  text = (module == "builtins" ? "" : module + ".") + nb::str(nb::getattr(object.type(), "__name__")).c_str();
  return text.c_str();
}

}  // namespace kukri::python
