// An H100 that runs nothing and notes what it is asked.
#pragma once

#include <atomic>
#include <string>

#include <kukri/host/device.hpp>

namespace kukri::test {

class FakeDevice final : public Device {
 public:
  DeviceInfo info;
  std::atomic<int> compiles = 0;
  std::atomic<int> launches = 0;
  std::atomic<const std::string*> last_source = nullptr;  ///< Of the last kernel launched.

  Status describe(DeviceInfo& described) override {
    described = info;
    return {};
  }
  Status allocate(void*& data, size_t /*bytes*/) override {
    data = this;
    return {};
  }
  void release(void* /*data*/) override {}
  Status copy(void* /*to*/, const void* /*from*/, size_t /*bytes*/) override { return {}; }
  Status encode(const TensorDescription& /*tensor*/, arch::TensorMap& /*map*/) override { return {}; }
  Status encode_im2col(const Im2colDescription& /*tensor*/, arch::TensorMap& /*map*/) override { return {}; }
  Status resident_clusters(const Kernel& kernel, int& count) override {
    count = info.sm_count / kernel.launch.cluster;
    return {};
  }
  Status launch(const Kernel& kernel, int blocks, void** /*arguments*/, cudaStream_t /*stream*/) override {
    if (blocks <= 0) return Status::error(StatusCode::device_error, "a launch has %d blocks", blocks);
    ++launches;
    last_source = static_cast<const std::string*>(kernel.function);
    return {};
  }
  Status synchronize(cudaStream_t /*stream*/) override { return {}; }
};

}  // namespace kukri::test
