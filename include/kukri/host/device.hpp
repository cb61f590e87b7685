// What host code asks of the thing that runs kernels: memory, tensor maps and launches.
#pragma once

#include <driver_types.h>

#include <kukri/arch/types.hpp>
#include <kukri/core/integers.hpp>
#include <kukri/host/status.hpp>

namespace kukri {

/// All that planning needs to know about a GPU. The defaults describe an H100 SXM.
struct DeviceInfo {
  int capability = 90;  ///< 90 for compute capability 9.0.
  int sm_count = 132;
  int shared_bytes = 232448;  ///< The most shared memory that one block may have.
  int l2_bytes = 50 << 20;
  int memory_gb_per_s = 3352;  ///< The peak.
  int max_cluster = 8;         ///< The most blocks that a cluster may have, on a GPU that has clusters.
  bool partition = false;      ///< `sm_count` and `max_cluster` are those of a green context, and not of the whole GPU.
  int f32_per_f64 = 2;         ///< How many times as fast its arithmetic is in f32 as in f64.
};
KUKRI_FIELDS(DeviceInfo, capability, sm_count, shared_bytes, l2_bytes, memory_gb_per_s, max_cluster, partition,
             f32_per_f64);

namespace detail {

/// The SMs that a call may use.
inline int usable_sms(const DeviceInfo& device, int max_sms) {
  return max_sms > 0 ? lesser(max_sms, device.sm_count) : device.sm_count;
}

}  // namespace detail

/// Whether a device has the instructions, the clusters and the shared memory that a kernel needs.
inline Status check_fits(const arch::Launch& needs, const DeviceInfo& device) {
  if (!arch::runs_on(needs.target, device.capability)) {
    return Status::error(StatusCode::wrong_target, "the kernel needs an %s GPU, and this one is sm_%d",
                         name_of(needs.target), device.capability);
  }
  if (device.partition && needs.cluster > device.max_cluster) {
    return Status::error(StatusCode::unsupported,
                         "the kernel has clusters of %d blocks, and the stream's green context runs those of up to %d: "
                         "use a smaller cluster",
                         needs.cluster, device.max_cluster);
  }
  if (needs.shared_bytes <= device.shared_bytes) return {};
  return Status::error(StatusCode::unsupported,
                       "the kernel needs %d bytes of shared memory, and this GPU gives a block %d: use fewer stages "
                       "or a smaller tile",
                       needs.shared_bytes, device.shared_bytes);
}

/// A batch of matrices as TMA sees it, innermost dimension first, and the box that one copy moves.
struct TensorDescription {
  const void* data = nullptr;
  int element_bytes = 0;
  int64_t inner = 1;  ///< Extents, in elements.
  int64_t outer = 1;
  int64_t batches = 1;
  int64_t outer_stride = 0;  ///< Strides, in bytes.
  int64_t batch_stride = 0;
  int box_inner = 0;  ///< In elements.
  int box_outer = 0;
  int swizzle = 16;      ///< The width of the pattern in shared memory: 16 (none), 32, 64 or 128 bytes.
  bool to_tf32 = false;  ///< The elements are f32, and loads round them to nearest tf32.

  struct Axis {
    int64_t extent = 1;
    int64_t stride = 0;  ///< In bytes.
  };
  int rank = 3;         ///< Or 4 or 5. The instructions that use the map name it too.
  Axis higher[2] = {};  ///< More batch axes, for those ranks. A box has one index along each.
  int box_batches = 1;  ///< Their matrices follow one another in shared memory.
};

/// A batch of channels-last images as TMA's im2col mode sees it, and the box of pixels that one copy moves.
struct Im2colDescription {
  /// Base pixels run from `lower` to `extent - 1 + upper`. For a convolution `lower` is minus the padding ahead,
  /// `upper` is the padding behind less (taps - 1) * dilation, and `step` is its stride.
  struct Axis {
    int64_t extent = 1;
    int64_t stride = 0;  ///< In bytes.
    int lower = 0;       ///< Both corners fit in arch::im2col_bits() bits.
    int upper = 0;
    int step = 1;  ///< 1 to 8.
  };

  const void* data = nullptr;
  int element_bytes = 0;
  int64_t channels = 1;
  int dimensions = 0;  ///< How many of `axes` count: 1, 2 or 3.
  Axis axes[3] = {};   ///< W, H, D.
  int64_t images = 1;
  int64_t image_stride = 0;  ///< In bytes.
  int box_channels = 0;      ///< At most 256.
  int box_pixels = 0;        ///< At most 1024.
  int swizzle = 16;          ///< This and `to_tf32` are as in TensorDescription.
  bool to_tf32 = false;
};

/// A compiled kernel and what each of its blocks needs.
struct Kernel {
  static constexpr int kMaxDevices = 64;

  const void* function = nullptr;
  arch::Launch launch{};
  /// The Device's own note of resident_clusters() for each GPU; 0 until it has been asked.
  mutable int resident[kMaxDevices] = {};
  /// Its note of whether that GPU runs code that can wait for the kernel ahead, which takes sm_90 or later.
  mutable bool waits[kMaxDevices] = {};
};

namespace detail {

/// What calls ask of a Device about streams. The defaults suit one whose launches return only when they have finished.
class Streams {
 public:
  Streams() = default;
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  virtual ~Streams() = default;

  /// Narrows the description of a GPU to the SMs on which the stream's work runs.
  virtual Status narrow(cudaStream_t /*stream*/, DeviceInfo& /*info*/) { return {}; }
  /// A stream on the same SMs as `beside`, whose blocks go ahead of other streams'. It may be closed while it has work.
  virtual Status open_urgent_stream(cudaStream_t /*beside*/, cudaStream_t& /*stream*/) { return {}; }
  virtual void close_stream(cudaStream_t /*stream*/) {}
  /// What `later` gets from now on waits for what `earlier` has now.
  virtual Status order(cudaStream_t /*earlier*/, cudaStream_t /*later*/) { return {}; }
  /// Whether the stream's work goes into a graph, so that nobody may wait for it.
  virtual bool is_capturing(cudaStream_t /*stream*/) { return false; }
};

}  // namespace detail

/// A GPU acts on the calling thread's current CUDA device. Every function is safe to call from many threads.
/// Do not derive from it: any release may add virtual functions.
class Device : public detail::Streams {
 public:
  /// Fails with StatusCode::no_device where there is no GPU.
  virtual Status describe(DeviceInfo& info) = 0;
  /// The same for the part of the GPU that runs this stream's work, which in a green context is not all of it.
  Status describe_for(cudaStream_t stream, DeviceInfo& info) {
    KUKRI_TRY(describe(info));
    return narrow(stream, info);
  }

  virtual Status allocate(void*& data, size_t bytes) = 0;
  virtual void release(void* data) = 0;
  /// Memory for the work that the stream gets between these two calls. The defaults suit a device whose launches
  /// return only when they have finished.
  virtual Status borrow(void*& data, size_t bytes, cudaStream_t /*stream*/) { return allocate(data, bytes); }
  virtual void give_back(void* data, cudaStream_t /*stream*/) { release(data); }
  /// Copies in any direction, after all earlier work, and returns when done.
  virtual Status copy(void* to, const void* from, size_t bytes) = 0;

  virtual Status encode(const TensorDescription& tensor, arch::TensorMap& map) = 0;
  virtual Status encode_im2col(const Im2colDescription& tensor, arch::TensorMap& map) = 0;

  /// How many of the kernel's clusters the whole GPU runs at once. Fails if the kernel cannot run on this device at
  /// all.
  virtual Status resident_clusters(const Kernel& kernel, int& count) = 0;
  /// `arguments` holds the address of each kernel argument.
  virtual Status launch(const Kernel& kernel, int blocks, void** arguments, cudaStream_t stream) = 0;
  /// Waits for the stream's work, and reports what went wrong in it.
  virtual Status synchronize(cudaStream_t stream) = 0;
  /// Copies to the host after this stream's work alone, and returns when done.
  virtual Status fetch(void* to, const void* from, size_t bytes, cudaStream_t /*stream*/) {
    return copy(to, from, bytes);
  }
};

}  // namespace kukri
