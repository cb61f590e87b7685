// What the runtime asks of its device.
#pragma once

#include <map>
#include <vector>

#include "runtime/jit/platform.hpp"

namespace kukri::test {

/// Passes everything on to a real device.
class ForwardingDevice : public Device {
 public:
  Status describe(DeviceInfo& info) override { return real->describe(info); }
  Status allocate(void*& data, size_t bytes) override { return real->allocate(data, bytes); }
  void release(void* data) override { real->release(data); }
  Status borrow(void*& data, size_t bytes, cudaStream_t stream) override { return real->borrow(data, bytes, stream); }
  void give_back(void* data, cudaStream_t stream) override { real->give_back(data, stream); }
  Status copy(void* to, const void* from, size_t bytes) override { return real->copy(to, from, bytes); }
  Status encode(const TensorDescription& tensor, arch::TensorMap& map) override { return real->encode(tensor, map); }
  Status encode_im2col(const Im2colDescription& tensor, arch::TensorMap& map) override {
    return real->encode_im2col(tensor, map);
  }
  Status resident_clusters(const Kernel& kernel, int& count) override { return real->resident_clusters(kernel, count); }
  Status launch(const Kernel& kernel, int blocks, void** arguments, cudaStream_t stream) override {
    return real->launch(kernel, blocks, arguments, stream);
  }
  Status synchronize(cudaStream_t stream) override { return real->synchronize(stream); }
  Status narrow(cudaStream_t stream, DeviceInfo& info) override { return real->narrow(stream, info); }
  Status open_urgent_stream(cudaStream_t beside, cudaStream_t& stream) override {
    return real->open_urgent_stream(beside, stream);
  }
  void close_stream(cudaStream_t stream) override { real->close_stream(stream); }
  Status order(cudaStream_t earlier, cudaStream_t later) override { return real->order(earlier, later); }

  Device* real = nullptr;
};

/// Notes the launches and the workspaces.
class Spy final : public ForwardingDevice {
 public:
  Status borrow(void*& data, size_t bytes, cudaStream_t stream) override {
    borrowed.push_back(bytes);
    ++unreturned;
    return real->borrow(data, bytes, stream);
  }
  void give_back(void* data, cudaStream_t stream) override {
    --unreturned;
    real->give_back(data, stream);
  }
  Status encode(const TensorDescription& tensor, arch::TensorMap& map) override {
    if (tensor.data == nullptr) return Status::error(StatusCode::device_error, "a tensor map needs an address");
    return real->encode(tensor, map);
  }
  Status launch(const Kernel& kernel, int blocks, void** arguments, cudaStream_t stream) override {
    kernels.push_back(&kernel);
    grids.push_back(blocks);
    streams.push_back(stream);
    if (inspect != nullptr) inspect(kernel, arguments);
    return real->launch(kernel, blocks, arguments, stream);
  }
  Status synchronize(cudaStream_t /*stream*/) override {
    return Status::error(StatusCode::device_error, "a call must not wait for its stream");
  }
  Status order(cudaStream_t earlier, cudaStream_t later) override {
    ++stream_waits;
    return real->order(earlier, later);
  }

  void forget() {
    kernels.clear();
    grids.clear();
    streams.clear();
    borrowed.clear();
    stream_waits = 0;
  }

  void (*inspect)(const Kernel& kernel, void** arguments) = nullptr;  ///< It sees each launch.
  std::vector<const Kernel*> kernels;                                 ///< This and the next two are of the launches.
  std::vector<int> grids;
  std::vector<cudaStream_t> streams;
  std::vector<size_t> borrowed;
  int unreturned = 0;
  int stream_waits = 0;  ///< How often one stream was made to wait for another.
};

inline Spy spy;

/// Sends the runtime's later calls through `spy` to the current platform, which is of this kind.
inline Status start_spying(runtime::DeviceKind kind) {
  static std::map<runtime::DeviceKind, runtime::Platform> platforms;  // The runtime keeps their addresses.
  const runtime::Platform* real = nullptr;
  KUKRI_TRY(runtime::current_platform(real));
  spy.real = &real->device();
  spy.forget();
  runtime::Platform& watched = platforms[kind] = *real;
  watched.device = []() -> Device& { return spy; };
  runtime::choose_platform(&watched);
  return {};
}

}  // namespace kukri::test
