// The common calls of the CUDA runtime, for a program whose kernels are emulated. Device memory is host memory and
// every launch has finished when it returns, so streams have nothing to order.
#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include <kukri/emulator/device.hpp>

namespace {

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t fail(cudaError_t error) { return last_error = error; }

cudaError_t check(const kukri::Status& status, cudaError_t error) { return status.ok() ? cudaSuccess : fail(error); }

/// What cudaMalloc has given out and cudaFree has not taken back.
class Allocations {
 public:
  static Allocations& all() {
    static auto& allocations = *new Allocations;  // Never destroyed, as static destructors may call cudaFree.
    return allocations;
  }
  void add(void* data) {
    const std::scoped_lock lock(mutex_);
    live_.insert(data);
  }
  bool remove(void* data) {
    const std::scoped_lock lock(mutex_);
    return live_.erase(data) != 0;
  }

 private:
  std::mutex mutex_;
  std::set<void*> live_;
};

/// When it was last recorded.
using Event = std::optional<std::chrono::steady_clock::time_point>;

Event& event_of(cudaEvent_t handle) { return *reinterpret_cast<Event*>(handle); }

struct ErrorText {
  const char* name;
  const char* meaning;
};

ErrorText text_of(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return {"cudaSuccess", "no error"};
    case cudaErrorInvalidValue:
      return {"cudaErrorInvalidValue", "invalid argument"};
    case cudaErrorMemoryAllocation:
      return {"cudaErrorMemoryAllocation", "out of memory"};
    case cudaErrorInvalidDevice:
      return {"cudaErrorInvalidDevice", "invalid device ordinal"};
    case cudaErrorInvalidResourceHandle:
      return {"cudaErrorInvalidResourceHandle", "invalid resource handle"};
    case cudaErrorLaunchFailure:
      return {"cudaErrorLaunchFailure", "unspecified launch failure"};
    default:
      return {"unrecognized error code", "unrecognized error code"};
  }
}

}  // namespace

// The parameters have the names that <cuda_runtime_api.h> gives them.

cudaError_t cudaGetDeviceCount(int* count) {
  if (count == nullptr) return fail(cudaErrorInvalidValue);
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  if (device == nullptr) return fail(cudaErrorInvalidValue);
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : fail(cudaErrorInvalidDevice); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  if (prop == nullptr) return fail(cudaErrorInvalidValue);
  if (device != 0) return fail(cudaErrorInvalidDevice);
  const kukri::DeviceInfo& info = kukri::emulator::settings().info;
  *prop = {};
  std::snprintf(prop->name, sizeof prop->name, "kukri emulator");
  prop->major = info.capability / 10;
  prop->minor = info.capability % 10;
  prop->multiProcessorCount = info.sm_count;
  prop->sharedMemPerBlockOptin = info.shared_bytes;
  prop->l2CacheSize = info.l2_bytes;
  prop->warpSize = 32;
  prop->maxThreadsPerBlock = 1024;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  if (devPtr == nullptr) return fail(cudaErrorInvalidValue);
  *devPtr = nullptr;
  if (size == 0) return cudaSuccess;
  if (!kukri::emulator::device().allocate(*devPtr, size).ok()) return fail(cudaErrorMemoryAllocation);
  Allocations::all().add(*devPtr);
  return cudaSuccess;
}

cudaError_t cudaFree(void* devPtr) {
  if (devPtr == nullptr) return cudaSuccess;
  if (!Allocations::all().remove(devPtr)) return fail(cudaErrorInvalidValue);
  kukri::emulator::device().release(devPtr);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind /*kind*/) {
  if (count == 0) return cudaSuccess;
  if (dst == nullptr || src == nullptr) return fail(cudaErrorInvalidValue);
  return check(kukri::emulator::device().copy(dst, src, count), cudaErrorInvalidValue);
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t /*stream*/) {
  return cudaMemcpy(dst, src, count, kind);
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  if (count == 0) return cudaSuccess;
  if (devPtr == nullptr) return fail(cudaErrorInvalidValue);
  std::memset(devPtr, value, count);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t /*stream*/) {
  return cudaMemset(devPtr, value, count);
}

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  static std::atomic<uintptr_t> next = 16;  // Clear of the handles of CUDA's built-in streams.
  if (pStream == nullptr) return fail(cudaErrorInvalidValue);
  *pStream = reinterpret_cast<cudaStream_t>(next++);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) { return cudaStreamCreate(pStream); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return stream != nullptr ? cudaSuccess : fail(cudaErrorInvalidValue);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return check(kukri::emulator::device().synchronize(stream), cudaErrorLaunchFailure);
}

cudaError_t cudaDeviceSynchronize() { return cudaStreamSynchronize(nullptr); }

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  if (event == nullptr) return fail(cudaErrorInvalidValue);
  *event = reinterpret_cast<cudaEvent_t>(new Event);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  if (event == nullptr) return fail(cudaErrorInvalidResourceHandle);
  delete &event_of(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t /*stream*/) {
  if (event == nullptr) return fail(cudaErrorInvalidResourceHandle);
  event_of(event) = std::chrono::steady_clock::now();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return event != nullptr ? cudaSuccess : fail(cudaErrorInvalidResourceHandle);
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  if (ms == nullptr) return fail(cudaErrorInvalidValue);
  if (start == nullptr || end == nullptr || !event_of(start) || !event_of(end)) {
    return fail(cudaErrorInvalidResourceHandle);
  }
  *ms = std::chrono::duration<float, std::milli>(*event_of(end) - *event_of(start)).count();
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }

const char* cudaGetErrorString(cudaError_t error) { return text_of(error).meaning; }
