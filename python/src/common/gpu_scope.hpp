// Goes to another GPU for a while, and leaves the thread as it was.
#pragma once

#include <map>
#include <mutex>

#include <kukri/host/cuda_device.hpp>

#include "python/src/common/errors.hpp"

namespace kukri::python {

/// While it lives, a context of this GPU is current, and so the CUDA runtime's calls go there.
///
/// It uses the driver's stack of contexts. cudaSetDevice() cannot go back: a new thread counts as being on GPU 0 though
/// it has no context, and the call would make one there. It would also replace a context that is not the primary one.
class GpuScope {
 public:
  explicit GpuScope(int gpu) {
    int current = 0;
    check(kukri::detail::to_status(cudaGetDevice(&current), "find a GPU"));
    CUcontext context = nullptr;
    check_driver(driver().get_current(&context));
    if (current == gpu && context != nullptr) return;
    check_driver(driver().push(primary_context(gpu)));
    pushed_ = true;
  }
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the constructor has found the driver
  ~GpuScope() {
    CUcontext popped = nullptr;
    if (pushed_) static_cast<void>(driver().pop(&popped));
  }

 private:
  template <class Function>
  static Function find(const char* name) {
    void* address = nullptr;
    check(kukri::detail::to_status(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault),
                                   "find the driver's functions"));
    if (address == nullptr) fail(PyExc_RuntimeError, "the CUDA driver has no %s", name);
    return reinterpret_cast<Function>(address);
  }

  struct Driver {
    decltype(&cuDeviceGet) get_device = find<decltype(get_device)>("cuDeviceGet");
    decltype(&cuDevicePrimaryCtxRetain) retain = find<decltype(retain)>("cuDevicePrimaryCtxRetain");
    decltype(&cuCtxGetCurrent) get_current = find<decltype(get_current)>("cuCtxGetCurrent");
    decltype(&cuCtxPushCurrent) push = find<decltype(push)>("cuCtxPushCurrent");
    decltype(&cuCtxPopCurrent) pop = find<decltype(pop)>("cuCtxPopCurrent");
  };

  static const Driver& driver() {
    static const Driver found;
    return found;
  }

  static void check_driver(CUresult result) {
    if (result == CUDA_SUCCESS) return;
    fail(PyExc_RuntimeError, "could not go to the arrays' GPU (CUresult %d)", static_cast<int>(result));
  }

  /// Each is retained until the process ends, like the kernels that are loaded into it.
  static CUcontext primary_context(int gpu) {
    static std::mutex mutex;
    static auto* const contexts = new std::map<int, CUcontext>;  // Never destroyed: threads may outlive main().
    const std::scoped_lock lock(mutex);
    CUcontext& context = (*contexts)[gpu];
    if (context == nullptr) {
      CUdevice device = 0;
      check_driver(driver().get_device(&device, gpu));
      check_driver(driver().retain(&context, device));
    }
    return context;
  }

  bool pushed_ = false;
};

}  // namespace kukri::python
