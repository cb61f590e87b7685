// The Device that is a GPU. It goes through the CUDA runtime alone, so a program loads where there is no driver.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <kukri/host/device.hpp>
#include <kukri/host/green_context.hpp>
#include <kukri/host/status.hpp>

namespace kukri {

namespace detail {

/// A CUDA error as a Status. `doing` completes the sentence "could not ...".
inline Status to_status(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return {};
  static_cast<void>(cudaGetLastError());  // It is reported here, and not again by the caller's next check.
  StatusCode code = error == cudaErrorMemoryAllocation ? StatusCode::out_of_memory : StatusCode::device_error;
  if (error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary) {
    code = StatusCode::no_device;
  }
  return Status::error(code, "could not %s: %s (%s)", doing, cudaGetErrorString(error), cudaGetErrorName(error));
}

/// While it lives, this thread may make set-up calls that a graph capture would otherwise take for a mistake.
class AllowedInCapture {
 public:
  AllowedInCapture() { static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  AllowedInCapture(const AllowedInCapture&) = delete;
  AllowedInCapture& operator=(const AllowedInCapture&) = delete;
  ~AllowedInCapture() { static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class CudaDevice final : public Device {
 public:
  Status describe(DeviceInfo& info) override {
    const Gpu* gpu = nullptr;
    KUKRI_TRY(open_current(gpu));
    info = gpu->info;
    return {};
  }

  Status allocate(void*& data, size_t bytes) override {
    return to_status(cudaMalloc(&data, bytes), "allocate device memory");
  }
  void release(void* data) override { static_cast<void>(cudaFree(data)); }
  Status borrow(void*& data, size_t bytes, cudaStream_t stream) override {
    const Gpu* gpu = nullptr;
    KUKRI_TRY(open_current(gpu));
    const AllowedInCapture allowed;  // Another thread may be capturing.
    const cudaError_t error =
        gpu->pool != nullptr ? cudaMallocFromPoolAsync(&data, bytes, gpu->pool, stream) : cudaErrorNotSupported;
    if (error == cudaSuccess) return {};
    const Status cause = to_status(error, "allocate a workspace");
    return Status::error(cause.code(), "%s; the call needs %zu bytes, which options.workspace can provide",
                         cause.message(), bytes);
  }
  void give_back(void* data, cudaStream_t stream) override {
    const AllowedInCapture allowed;
    static_cast<void>(to_status(cudaFreeAsync(data, stream), "free a workspace"));
  }
  Status copy(void* to, const void* from, size_t bytes) override {
    // cudaMemcpy alone neither waits for non-blocking streams nor, towards the device, for its own end.
    KUKRI_TRY(to_status(cudaDeviceSynchronize(), "finish the GPU's work"));
    KUKRI_TRY(to_status(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copy memory"));
    return synchronize(nullptr);
  }

  Status encode(const TensorDescription& tensor, arch::TensorMap& map) override {
    if (tensor.rank >= 3 && tensor.rank <= 5) return encode_in_context(tensor, map);
    return Status::error(StatusCode::device_error, "a tensor map needs a rank of 3, 4 or 5; found %d", tensor.rank);
  }
  Status encode_im2col(const Im2colDescription& tensor, arch::TensorMap& map) override {
    if (tensor.dimensions >= 1 && tensor.dimensions <= 3) return encode_in_context(tensor, map);
    return Status::error(StatusCode::device_error, "a tensor map needs 1, 2 or 3 spatial dimensions; found %d",
                         tensor.dimensions);
  }

  Status resident_clusters(const Kernel& kernel, int& count) override {
    const Gpu* gpu = nullptr;
    KUKRI_TRY(open_current(gpu));
    return set_up(kernel, *gpu, count);
  }

  Status launch(const Kernel& kernel, int blocks, void** arguments, cudaStream_t stream) override {
    const Gpu* gpu = nullptr;
    KUKRI_TRY(open_current(gpu));
    int resident = 0;
    KUKRI_TRY(set_up(kernel, *gpu, resident));
    arch::Launch needs = kernel.launch;
    if (!__atomic_load_n(&kernel.waits[gpu->ordinal], __ATOMIC_RELAXED)) needs.starts_early = false;
    cudaLaunchAttribute attributes[2];
    const cudaLaunchConfig_t config = configure(needs, blocks, stream, attributes);
    cudaError_t error = cudaLaunchKernelExC(&config, kernel.function, arguments);
    if (error == cudaErrorInvalidValue && allow_shared_memory(kernel) == cudaSuccess) {
      static_cast<void>(cudaGetLastError());  // cudaDeviceReset() makes the driver forget the allowance.
      error = cudaLaunchKernelExC(&config, kernel.function, arguments);
    }
    return to_status(error, "launch the kernel");
  }

  Status synchronize(cudaStream_t stream) override {
    return to_status(cudaStreamSynchronize(stream), "finish the stream's work");
  }

  Status narrow(cudaStream_t stream, DeviceInfo& info) override {
    const GreenContext context(stream);
    if (!context.exists()) return {};
    const AllowedInCapture allowed;
    return context.narrow(stream, info);
  }
  Status open_urgent_stream(cudaStream_t beside, cudaStream_t& stream) override {
    constexpr int kPriority = -100;  // CUDA takes it for the highest that there is.
    const AllowedInCapture allowed;
    if (const GreenContext context(beside); context.exists()) return context.open_stream(kPriority, stream);
    return to_status(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, kPriority), "make a stream");
  }
  void close_stream(cudaStream_t stream) override {
    const AllowedInCapture allowed;
    static_cast<void>(to_status(cudaStreamDestroy(stream), "destroy a stream"));
  }
  Status order(cudaStream_t earlier, cudaStream_t later) override {
    cudaEvent_t event = nullptr;
    KUKRI_TRY(to_status(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event"));
    cudaError_t error = cudaEventRecord(event, earlier);
    if (error == cudaSuccess) error = cudaStreamWaitEvent(later, event, 0);
    static_cast<void>(cudaEventDestroy(event));
    return to_status(error, "make one stream wait for another");
  }
  bool is_capturing(cudaStream_t stream) override {
    cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
    return !to_status(cudaStreamIsCapturing(stream, &state), "ask about a stream").ok() ||
           state != cudaStreamCaptureStatusNone;
  }
  Status fetch(void* to, const void* from, size_t bytes, cudaStream_t stream) override {
    const AllowedInCapture allowed;
    KUKRI_TRY(to_status(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream), "copy memory"));
    return synchronize(stream);
  }

 private:
  /// What is looked up or made once for each GPU.
  struct Gpu {
    int ordinal = 0;
    DeviceInfo info;
    cudaMemPool_t pool = nullptr;  ///< For workspaces. Null where the GPU has no pools.
  };

  Status open_current(const Gpu*& gpu) {
    int ordinal = 0;
    KUKRI_TRY(current_gpu(ordinal));
    if (ordinal >= Kernel::kMaxDevices) {
      return Status::error(StatusCode::unsupported, "the current GPU is number %d: only the first %d can be used",
                           ordinal, Kernel::kMaxDevices);
    }
    gpu = __atomic_load_n(&gpus_[ordinal], __ATOMIC_ACQUIRE);
    if (gpu != nullptr) return {};
    Gpu opened{.ordinal = ordinal, .info = {}};
    const AllowedInCapture allowed;
    KUKRI_TRY(look_up(ordinal, opened.info));
    opened.pool = make_pool(ordinal);
    const Gpu* const mine = new Gpu(opened);
    if (__atomic_compare_exchange_n(&gpus_[ordinal], &gpu, mine, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
      gpu = mine;
    } else {  // Another thread was quicker.
      if (opened.pool != nullptr) static_cast<void>(cudaMemPoolDestroy(opened.pool));
      delete mine;
    }
    return {};
  }

  /// Makes a kernel ready to launch, unless it has been, and counts its resident clusters.
  static Status set_up(const Kernel& kernel, const Gpu& gpu, int& count) {
    int* const note = &kernel.resident[gpu.ordinal];
    count = __atomic_load_n(note, __ATOMIC_ACQUIRE);
    if (count > 0) return {};
    // CUDA counts clusters in the current context. In a green one they are estimated instead, and noted as negative.
    const bool estimates = kernel.launch.cluster > 1 && GreenContext(nullptr).exists();
    count = -count;
    if (count > 0 && estimates) return {};
    const DeviceInfo& info = gpu.info;
    const AllowedInCapture allowed;
    cudaFuncAttributes compiled{};
    KUKRI_TRY(check_runnable(kernel, info, compiled));
    // Hopper also runs PTX for older GPUs, in which griddepcontrol_wait() is empty.
    __atomic_store_n(&kernel.waits[gpu.ordinal], compiled.ptxVersion >= 90, __ATOMIC_RELAXED);
    KUKRI_TRY(to_status(allow_shared_memory(kernel), "reserve the kernel's shared memory"));
    KUKRI_TRY(count_resident(kernel, info, estimates, count));
    __atomic_store_n(note, estimates ? -count : count, __ATOMIC_RELEASE);
    return {};
  }

  static Status look_up(int ordinal, DeviceInfo& info) {
    cudaError_t error = cudaSuccess;
    const auto ask = [&](cudaDeviceAttr attribute) {
      int value = 0;
      if (error == cudaSuccess) error = cudaDeviceGetAttribute(&value, attribute, ordinal);
      return value;
    };
    info = {.capability = (10 * ask(cudaDevAttrComputeCapabilityMajor)) + ask(cudaDevAttrComputeCapabilityMinor),
            .sm_count = ask(cudaDevAttrMultiProcessorCount),
            .shared_bytes = ask(cudaDevAttrMaxSharedMemoryPerBlockOptin),
            .l2_bytes = ask(cudaDevAttrL2CacheSize),
            // Kilohertz and bits, at two transfers a clock.
            .memory_gb_per_s = static_cast<int>(int64_t{ask(cudaDevAttrMemoryClockRate)} *
                                                ask(cudaDevAttrGlobalMemoryBusWidth) / 4000000),
            .f32_per_f64 = ask(cudaDevAttrSingleToDoublePrecisionPerfRatio)};
    return to_status(error, "describe the GPU");
  }

  /// The default pool unmaps its memory at every synchronisation, and may make one stream wait for another's.
  static cudaMemPool_t make_pool(int ordinal) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = ordinal;
    cudaMemPool_t pool = nullptr;
    if (!to_status(cudaMemPoolCreate(&pool, &properties), "make a memory pool").ok()) return nullptr;
    uint64_t kept_bytes = uint64_t{1} << 30;
    int waits = 0;
    static_cast<void>(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    static_cast<void>(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &waits));
    return pool;
  }

  static Status current_gpu(int& gpu) { return to_status(cudaGetDevice(&gpu), "find a GPU"); }

  static cudaError_t allow_shared_memory(const Kernel& kernel) {
    return cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                kernel.launch.shared_bytes);
  }

  static Status check_runnable(const Kernel& kernel, const DeviceInfo& info, cudaFuncAttributes& compiled) {
    KUKRI_TRY(check_fits(kernel.launch, info));
    const cudaError_t error = cudaFuncGetAttributes(&compiled, kernel.function);
    if (error != cudaErrorNoKernelImageForDevice && error != cudaErrorInvalidDeviceFunction) {
      KUKRI_TRY(to_status(error, "load the kernel"));
      if (compiled.maxThreadsPerBlock >= kernel.launch.threads) return {};  // See kukri::entry.
    }
    static_cast<void>(cudaGetLastError());
    const char* const suffix = kernel.launch.target == arch::Target::sm_90a ? "a" : "";
    return Status::error(StatusCode::wrong_target,
                         "this program holds no code for the kernel on this GPU: compile it for sm_%d%s "
                         "(nvcc -arch=sm_%d%s, or CMAKE_CUDA_ARCHITECTURES=%d%s)",
                         info.capability, suffix, info.capability, suffix, info.capability, suffix);
  }

  static Status count_resident(const Kernel& kernel, const DeviceInfo& info, bool estimates, int& count) {
    const arch::Launch& needs = kernel.launch;
    cudaError_t error = cudaSuccess;
    if (needs.cluster > 1 && !estimates) {
      cudaLaunchAttribute attributes[2];
      const cudaLaunchConfig_t config = configure(needs, needs.cluster, nullptr, attributes);
      error = cudaOccupancyMaxActiveClusters(&count, kernel.function, &config);
    } else {
      error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel.function, needs.threads, needs.shared_bytes);
      count = count * info.sm_count / needs.cluster;
    }
    KUKRI_TRY(to_status(error, "count the blocks that fit on the GPU"));
    if (count > 0) return {};
    return Status::error(StatusCode::unsupported, "no cluster of %d blocks fits on this GPU: use a smaller one",
                         needs.cluster);
  }

  static cudaLaunchConfig_t configure(const arch::Launch& needs, int blocks, cudaStream_t stream,
                                      cudaLaunchAttribute (&attributes)[2]) {
    cudaLaunchConfig_t config{dim3(blocks), dim3(needs.threads), static_cast<size_t>(needs.shared_bytes),
                              stream,       attributes,          0};
    if (needs.cluster > 1) {
      cudaLaunchAttribute& cluster = attributes[config.numAttrs++];
      cluster.id = cudaLaunchAttributeClusterDimension;
      cluster.val.clusterDim = {static_cast<unsigned>(needs.cluster), 1, 1};
    }
    if (needs.starts_early) {
      cudaLaunchAttribute& early = attributes[config.numAttrs++];
      early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      early.val.programmaticStreamSerializationAllowed = 1;
    }
    return config;
  }

  struct Driver {
    decltype(&cuTensorMapEncodeTiled) encode_tiled = nullptr;
    decltype(&cuTensorMapEncodeIm2col) encode_im2col = nullptr;
    int version = 0;

    Driver() {
      find_in_driver("cuTensorMapEncodeTiled", 12000, encode_tiled);
      find_in_driver("cuTensorMapEncodeIm2col", 12000, encode_im2col);
      static_cast<void>(cudaDriverGetVersion(&version));
    }
  };

  static const Driver& driver() {
    static const Driver found;
    return found;
  }

  /// A tensor's dimensions as the driver takes them, innermost first.
  struct Shape {
    cuuint32_t rank = 1;
    cuuint64_t extents[5] = {};
    cuuint64_t strides[4] = {};
    cuuint32_t steps[5] = {1, 1, 1, 1, 1};
    int64_t span = 0;  ///< In bytes.

    Shape(int64_t inner, int element_bytes) : extents{static_cast<cuuint64_t>(inner)}, span(inner * element_bytes) {}

    void add(int64_t extent, int64_t stride, int step = 1) {
      extents[rank] = static_cast<cuuint64_t>(extent);
      strides[rank - 1] = static_cast<cuuint64_t>(stride);
      steps[rank++] = static_cast<cuuint32_t>(step);
      span += (extent - 1) * stride;
    }
  };

  template <class Description>
  Status encode_in_context(const Description& tensor, arch::TensorMap& map) {
    const Shape shape = shape_of(tensor);
    CUresult result = ask_driver(tensor, shape, map);
    if (result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_NOT_INITIALIZED) {
      int gpu = 0;  // This thread has made no CUDA call that needed a context yet.
      KUKRI_TRY(current_gpu(gpu));
      KUKRI_TRY(to_status(cudaSetDevice(gpu), "start CUDA on this thread"));
      result = ask_driver(tensor, shape, map);
    }
    if (result == CUDA_SUCCESS) return {};
    const auto extent = [&](cuuint32_t i) { return static_cast<int64_t>(shape.extents[i]); };
    return Status::error(StatusCode::device_error, "the driver refused a tensor map of %ld x %ld x %s%ld (CUresult %d)",
                         extent(0), extent(1), shape.rank > 3 ? "... x " : "", extent(shape.rank - 1),
                         static_cast<int>(result));
  }

  static Shape shape_of(const TensorDescription& tensor) {
    Shape shape(tensor.inner, tensor.element_bytes);
    shape.add(tensor.outer, tensor.outer_stride);
    shape.add(tensor.batches, tensor.batch_stride);
    for (int i = 0; i < tensor.rank - 3; ++i) shape.add(tensor.higher[i].extent, tensor.higher[i].stride);
    return shape;
  }

  static Shape shape_of(const Im2colDescription& tensor) {
    Shape shape(tensor.channels, tensor.element_bytes);
    for (int i = 0; i < tensor.dimensions; ++i) {
      shape.add(tensor.axes[i].extent, tensor.axes[i].stride, tensor.axes[i].step);
    }
    shape.add(tensor.images, tensor.image_stride);
    return shape;
  }

  static CUresult ask_driver(const TensorDescription& tensor, const Shape& shape, arch::TensorMap& map) {
    const cuuint32_t box[] = {static_cast<cuuint32_t>(tensor.box_inner), static_cast<cuuint32_t>(tensor.box_outer),
                              static_cast<cuuint32_t>(tensor.box_batches), 1, 1};
    return call_encoder(driver().encode_tiled, tensor, shape, map, box);
  }

  static CUresult ask_driver(const Im2colDescription& tensor, const Shape& shape, arch::TensorMap& map) {
    // The driver reads the corners innermost first like the extents, though cuda.h writes them as {D, H, W}.
    const int lower[] = {tensor.axes[0].lower, tensor.axes[1].lower, tensor.axes[2].lower};
    const int upper[] = {tensor.axes[0].upper, tensor.axes[1].upper, tensor.axes[2].upper};
    return call_encoder(driver().encode_im2col, tensor, shape, map, lower, upper,
                        static_cast<cuuint32_t>(tensor.box_channels), static_cast<cuuint32_t>(tensor.box_pixels));
  }

  /// The driver's two encoders differ only in the arguments that describe the box.
  template <class Encoder, class Description, class... Box>
  static CUresult call_encoder(Encoder encoder, const Description& tensor, const Shape& shape, arch::TensorMap& map,
                               Box... box) {
    if (encoder == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
    // Integer types, so that TMA moves bits and rounds nothing.
    const CUtensorMapDataType types[] = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                         CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
    const CUtensorMapDataType type =
        tensor.to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : types[__builtin_ctz(tensor.element_bytes)];
    const CUtensorMapSwizzle swizzles[] = {CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B,
                                           CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_SWIZZLE_128B};
    CUtensorMap encoded{};
    const CUresult result =
        encoder(&encoded, type, shape.rank, const_cast<void*>(tensor.data), shape.extents, shape.strides, box...,
                shape.steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzles[__builtin_ctz(tensor.swizzle / 16)],
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    std::memcpy(map.opaque, &encoded, sizeof map);
    // Drivers up to 13.1 may set this bit for a tensor of under 128 KiB, where NVIDIA's own libraries clear it.
    if (driver().version <= 13010 && shape.span < (128 << 10)) map.opaque[1] &= ~(uint64_t{1} << 21);
    return result;
  }

  const Gpu* gpus_[Kernel::kMaxDevices] = {};  ///< Kept until the process ends.
};

}  // namespace detail

inline Device& cuda_device() {
  static detail::CudaDevice device;
  return device;
}

}  // namespace kukri
