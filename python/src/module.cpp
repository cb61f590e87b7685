// The module kukri._core. kukri/_core.pyi describes it.
#include <kukri/runtime.hpp>

#include "python/src/conv.hpp"
#include "python/src/keywords.hpp"
#include "python/src/matmul.hpp"
#include "python/src/routine.hpp"
#include "python/src/site.hpp"
#include "python/src/torch.hpp"
#include "python/src/weights.hpp"
#include "runtime/ops/gemm/copies.hpp"

namespace kukri::python {
namespace {

/// None if the call has to go through PyTorch.
template <auto operation>
nb::object try_eagerly(const Torch& torch, nb::handle a, nb::handle b, const nb::tuple& keywords,
                       bool heeds_autocast) try {
  if ((heeds_autocast && torch.autocasts()) || !torch.is_unobserved(a, b, keywords)) return nb::none();
  return operation(torch, a, b, keywords);
} catch (const Lazy&) {
  return nb::none();
}

/// The same for a routine, on which autocast has no effect.
nb::object try_routine(const Torch& torch, const nb::tuple& keywords) try {
  return torch.is_unobserved(keywords) ? routine(torch, keywords) : nb::none();
} catch (const Lazy&) {
  return nb::none();
}

/// A copy of a matrix with aligned rows, or None if products would not make one either.
nb::object try_aligned_copy(const Torch& torch, nb::handle object) try {
  if (!torch.is_unobserved(object)) return nb::none();
  const Array array = torch.read("the matrix", object);
  if (array.rank() != 2 || array.strides[1] != 1 || array.shape.product() == 0 || array.conjugate) return nb::none();
  const AnyConstView matrix(array.data, array.type, {array.shape[0], array.shape[1], array.strides[0], 1});
  Site site(torch, object, array);
  size_t bytes = 0;
  check(runtime::aligned_copy_bytes(matrix, bytes));
  if (bytes == 0) return nb::none();
  Axes size;
  size.push_back(static_cast<int64_t>(bytes) / size_of(array.type));
  const nb::object copy = site.empty(size, array.type);
  void* const memory = site.read("the copy", copy).data;
  cudaStream_t stream = site.stream();
  int64_t row_stride = 0;
  check(site.run([&] { return runtime::make_aligned_copy(matrix, memory, stream, row_stride); }));
  return copy.attr("as_strided")(to_tuple(array.shape), nb::make_tuple(row_stride, 1));
} catch (const Lazy&) {
  return nb::none();
}

void define(nb::module_& module) {
  using namespace nb::literals;
  nb::set_leak_warnings(false);  // The package's frameworks last as long as the process.
  module.attr("__version__") = KUKRI_VERSION;
  module.attr("packing_version") = Packing::kVersion;
  const runtime::Platform* emulator = nullptr;
  module.attr("has_emulator") = runtime::find_platform(runtime::DeviceKind::emulator, emulator).ok();

  nb::class_<Framework>(module, "Framework")
      .def(nb::init<nb::object, bool>(), "adapter"_a, "emulates"_a = false)
      .def("matmul", matmul, "a"_a.none(), "b"_a.none(), "options"_a)
      .def("plan_matmul", plan_matmul, "a"_a.none(), "b"_a.none(), "options"_a, "prepares"_a = false,
           "min_rows"_a = nb::none())
      .def("convolve", convolve, "a"_a.none(), "b"_a.none(), "options"_a)
      .def("plan_convolve", plan_convolve, "a"_a.none(), "b"_a.none(), "options"_a, "prepares"_a = false)
      .def("routine", routine, "options"_a)
      .def("plan_routine", plan_routine, "options"_a)
      .def("expand", expand, "data"_a, "packing"_a, "out"_a)
      .def("check_stored", check_stored, "data"_a, "permutation"_a.none(), "packing"_a)
      .def("pack", pack, "source"_a, "values"_a.none(), "scales"_a.none(), "zero_points"_a.none(), "g_idx"_a.none(),
           "bits"_a, "group"_a, "as_bf16"_a)
      .def("default_result_dtype", [](const Framework& framework, nb::handle dtype, bool scaled) {
        return dtype_name(default_result_type(framework.read_type("a", dtype), scaled));
      });
  nb::class_<Torch, Framework>(module, "Torch")
      .def(nb::init<nb::object, bool>(), "adapter"_a, "shortcuts"_a = true)
      .def("try_matmul", try_eagerly<matmul>, nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def("try_convolve", try_eagerly<convolve>, nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def("try_routine", try_routine)
      .def("try_aligned_copy", try_aligned_copy);

  module.def("enter_emulation", enter_emulation);
  module.def("leave_emulation", leave_emulation);
  module.def("is_emulating", is_emulating);
  module.def("forbid_compiling", forbid_compiling);
  module.def(
      "load_tuning", [](nb::handle path) { check(load_tuning(path.is_none() ? nullptr : read_text("path", path))); },
      "path"_a.none());
}

}  // namespace
}  // namespace kukri::python

NB_MODULE(_core, module) { kukri::python::define(module); }  // NOLINT: nanobind's macro
