// _core.KernelSet: kernels to compile ahead. As a context manager it gathers those of the thread's calls, which then
// launch nothing and leave their results unwritten.
#include "runtime/exec/kernel_set.hpp"

#include "python/src/common/operation.hpp"

namespace kukri::python {
namespace {

using runtime::KernelSet;

/// Compiles one, and loads it on the device of `like`. Threads that call it do so in parallel.
void load(const KernelSet& set, const Framework& framework, nb::handle like, size_t index) {
  Request request{framework};
  DeviceContext context(request, "like", like);
  const runtime::JitKernel* const kernel = set.kernels.at(index);
  check(context.run([&]() -> Status {
    const runtime::Platform* platform = nullptr;
    DeviceInfo target;
    KUKRI_TRY(runtime::open_device(platform, target));
    return runtime::JitKernel::load_all({&kernel, 1}, *platform, target.capability);
  }));
}

/// The source of one of them, or None if it is loaded or in the cache for GPUs of this compute capability.
nb::object source_to_compile(const KernelSet& set, size_t index, int capability) {
  const runtime::JitKernel& kernel = *set.kernels.at(index);
  if (kernel.is_loaded(runtime::kGpuPlatform, capability)) return nb::none();
  const std::string source = runtime::translation_unit(kernel.source());
  return runtime::is_cached_for_gpu(source, capability) ? nb::none() : nb::object(nb::str(source.c_str()));
}

bool compile_into_cache(const char* source, int capability) {
  runtime::Compiled compiled;
  return runtime::compile_for_gpu(source, capability, compiled).ok() && compiled.is_cached;
}

const Registration kKernelSet([](nb::module_& module) {
  nb::class_<KernelSet>(module, "KernelSet")
      .def(nb::init<>())
      .def("__len__", [](const KernelSet& set) { return set.kernels.size(); })
      .def("__enter__", [](KernelSet& set) { runtime::rehearsal = &set; })
      .def("__exit__", [](KernelSet& /*set*/, const nb::args& /*error*/) { runtime::rehearsal = nullptr; })
      .def("covers", [](const KernelSet& set, const KernelSet& other) { return set.covers(other); })
      .def("update",
           [](KernelSet& set, const KernelSet& other) {
             for (const runtime::JitKernel* const kernel : other.kernels) set.add(*kernel);
           })
      .def("source_to_compile", source_to_compile)
      .def("load", load);
  module.def("compile_into_cache", compile_into_cache);
});

}  // namespace
}  // namespace kukri::python
