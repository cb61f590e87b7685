// Green contexts, which run their streams' work on a part of a GPU. CUDA 13.0 has them only in the driver's interface.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <kukri/host/device.hpp>

namespace kukri::detail {

/// A function of the driver, in the form that it had in this version of CUDA. It is null where the driver lacks it.
template <class Function>
void find_in_driver(const char* name, int version, Function*& function) {
  void* address = nullptr;
  if (cudaGetDriverEntryPointByVersion(name, &address, version, cudaEnableDefault) != cudaSuccess)
    static_cast<void>(cudaGetLastError());
  function = reinterpret_cast<Function*>(address);
}

/// The green context of a stream, if it has one. That of the null stream is the current context.
class GreenContext {
 public:
  /// Every call makes this one query, which a graph capture allows.
  explicit GreenContext(cudaStream_t stream) {
    CUcontext primary = nullptr;
    if (driver().contexts_of == nullptr || driver().contexts_of(stream, &primary, &context_) != CUDA_SUCCESS)
      context_ = nullptr;
  }

  [[nodiscard]] bool exists() const { return context_ != nullptr; }

  /// Turns a description of the whole GPU into one of this part, in which `stream` lies.
  Status narrow(cudaStream_t stream, DeviceInfo& info) const {
    CUdevResource resource{};
    KUKRI_TRY(check(driver().resource_of(context_, &resource, CU_DEV_RESOURCE_TYPE_SM), "count the SMs of"));
    const auto sms = static_cast<int>(resource.sm.smCount);
    if (sms <= 0 || sms >= info.sm_count) return {};
    info.partition = true;
    info.sm_count = sms;
    if (info.capability < 90) return {};
    info.max_cluster = lesser(sms, largest_cluster(stream, info));
#if CUDA_VERSION >= 13000
    // A larger cluster may fit some of the SMs, and would leave the others idle.
    const auto together = static_cast<int>(resource.sm.smCoscheduledAlignment);
    if (together > 0) info.max_cluster = lesser(info.max_cluster, together);
#endif
    return {};
  }

  /// A stream from the CUDA runtime would lie in the current context, which need not be this one.
  Status open_stream(int priority, cudaStream_t& stream) const {
    return check(driver().make_stream(&stream, context_, CU_STREAM_NON_BLOCKING, priority), "make a stream in");
  }

 private:
  /// A driver that has the first function has all but the last.
  struct Driver {
    decltype(&cuStreamGetCtx_v2) contexts_of = nullptr;
    decltype(&cuGreenCtxGetDevResource) resource_of = nullptr;
    decltype(&cuGreenCtxStreamCreate) make_stream = nullptr;
    CUresult (*id_of)(CUgreenCtx, unsigned long long*) = nullptr;  // NOLINT(google-runtime-int)

    Driver() {
      find_in_driver("cuGreenCtxGetDevResource", 12050, resource_of);
      find_in_driver("cuGreenCtxStreamCreate", 12050, make_stream);
      // An older driver would give the first form of this one, which has no green context.
      if (resource_of != nullptr && make_stream != nullptr) find_in_driver("cuStreamGetCtx", 12050, contexts_of);
      find_in_driver("cuGreenCtxGetId", 12090, id_of);
    }
  };

  static const Driver& driver() {
    static const Driver found;
    return found;
  }

  static Status check(CUresult result, const char* doing) {
    if (result == CUDA_SUCCESS) return {};
    return Status::error(StatusCode::device_error, "could not %s the stream's green context (CUresult %d)", doing,
                         static_cast<int>(result));
  }

  /// Each thread keeps a few answers by the context's id. A handle would not do, since a later context may reuse it.
  [[nodiscard]] int largest_cluster(cudaStream_t stream, const DeviceInfo& info) const {
    unsigned long long id = 0;  // NOLINT(google-runtime-int)
    if (driver().id_of == nullptr || driver().id_of(context_, &id) != CUDA_SUCCESS) return probe(stream, info);
    struct Answer {
      uint64_t id;
      int blocks;
    };
    constexpr int kKept = 16;
    thread_local Answer answers[kKept] = {};
    Answer& answer = answers[id % kKept];
    if (answer.id != id || answer.blocks == 0) answer = {id, probe(stream, info)};
    return answer.blocks;
  }

  /// CUDA answers only for a kernel, so it is asked about an empty one that fills an SM. Without an answer, every
  /// operation has kernels that need no cluster.
  static int probe(cudaStream_t stream, const DeviceInfo& info) {
    static const void* const kernel = load_empty_kernel();
    const cudaLaunchConfig_t config{
        dim3(info.max_cluster), dim3(128), static_cast<size_t>(info.shared_bytes), stream, nullptr, 0};
    int blocks = 0;
    if (kernel == nullptr ||
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, info.shared_bytes) != cudaSuccess ||
        cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config) != cudaSuccess) {
      static_cast<void>(cudaGetLastError());
      return 1;
    }
    return greater(1, lesser(blocks, info.max_cluster));
  }

  static const void* load_empty_kernel() {
    static constexpr char kPtx[] = ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n";
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    const bool loaded = cudaLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0) == cudaSuccess &&
                        cudaLibraryGetKernel(&kernel, library, "empty") == cudaSuccess;
    return loaded ? kernel : nullptr;
  }

  CUgreenCtx context_ = nullptr;
};

}  // namespace kukri::detail
