// The module kukri._core. kukri/_core.pyi describes it.
#include <sstream>

#include <kukri/runtime.hpp>

#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"
#include "python/src/common/torch.hpp"
#include "runtime/jit/compiler.hpp"

namespace kukri::python {
namespace {

/// Finds a registered operation, and the place of each of its fields among those of its record.
Operation bind_operation(const char* name, const nb::tuple& fields) {
  if (!operations.contains(name)) fail(PyExc_LookupError, "the extension has no operation %s", name);
  Operation operation = operations[name];
  std::istringstream names(operation.names);
  for (std::string field; std::getline(names >> std::ws, field, ',');) {
    if (!nb::cast<bool>(fields.attr("__contains__")(field.c_str()))) {
      fail(PyExc_LookupError, "the extension's %s reads the field %s, which its record lacks", name, field.c_str());
    }
    operation.places.push_back(nb::cast<size_t>(fields.attr("index")(field.c_str())));
  }
  return operation;
}

nb::object run_operation(const Framework& framework, const Operation& operation, const nb::tuple& call) {
  return operation.invoke(operation, {framework}, call);
}

nb::object plan_operation(const Framework& framework, const Operation& operation, const nb::tuple& call,
                          bool prepares) {
  return operation.invoke(operation, {framework, prepares ? Mode::prepare : Mode::plan}, call);
}

nb::object try_run(const Torch& torch, const Operation& operation, const nb::tuple& call, bool heeds_autocast) try {
  if ((heeds_autocast && torch.autocasts()) || !torch.is_unobserved(call)) return nb::none();
  return run_operation(torch, operation, call);
} catch (const Lazy&) {
  return nb::none();
}

void define(nb::module_& module) {
  using namespace nb::literals;
  nb::set_leak_warnings(false);  // The package's frameworks last as long as the process.
  module.attr("__version__") = KUKRI_VERSION;
  const runtime::Platform* emulator = nullptr;
  module.attr("has_emulator") = runtime::find_platform(runtime::DeviceKind::emulator, emulator).ok();

  nb::class_<Operation>(module, "Operation").def(nb::new_(&bind_operation));
  nb::class_<Framework>(module, "Framework")
      .def(nb::init<nb::object, bool>(), "adapter"_a, "emulates"_a = false)
      .def("run", run_operation)
      .def("plan", plan_operation);
  nb::class_<Torch, Framework>(module, "Torch")
      .def(nb::init<nb::object, bool>(), "adapter"_a, "shortcuts"_a = true)
      .def("try_run", try_run)
      .def("is_watched", &Torch::is_watched)
      .def("takes", &Torch::takes);
  for (const Registration* each = Registration::first; each != nullptr; each = each->next) each->define(module);

  module.def("enter_emulation", enter_emulation);
  module.def("leave_emulation", leave_emulation);
  module.def("is_emulating", is_emulating);
  module.def("forbid_compiling", forbid_compiling);
  module.def("is_compiling_forbidden", runtime::is_compiling_forbidden);
  module.def(
      "load_tuning", [](nb::handle path) { check(load_tuning(path.is_none() ? nullptr : read_text("path", path))); },
      "path"_a.none());
}

}  // namespace
}  // namespace kukri::python

NB_MODULE(_core, module) { kukri::python::define(module); }  // NOLINT: nanobind's macro
