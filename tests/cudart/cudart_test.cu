// The emulator's stand-in for the CUDA runtime must behave as the real one does. This file includes no CUDA header.
#include <gmock/gmock.h>

#include <kukri/host/launch.hpp>

#include "support/device.hpp"

namespace kukri::test {
namespace {

using CudaRuntime = DeviceTest<default_device>;

struct Clamp {
  static constexpr arch::Launch kLaunch{.target = arch::Target::sm_90a, .threads = 32};
  static __device__ void run(int* values) {
    if (arch::thread_index() < 4) values[arch::thread_index()] = max(min(values[arch::thread_index()], 7), 0);
  }
};

TEST_F(CudaRuntime, SetsCopiesAndLaunchesOnAStream) {
  int* values = nullptr;
  cudaStream_t stream = nullptr;
  int host[] = {3, 9, 0, 0, 0};
  ASSERT_EQ(cudaMalloc(&values, sizeof host), cudaSuccess);
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  EXPECT_EQ(cudaMemsetAsync(values, 0xff, sizeof host, stream), cudaSuccess);
  EXPECT_EQ(cudaMemcpyAsync(values, host, 2 * sizeof(int), cudaMemcpyHostToDevice, stream), cudaSuccess);
  EXPECT_OK(launch<Clamp>(1, stream, values));
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost), cudaSuccess);
  EXPECT_THAT(host, ::testing::ElementsAre(3, 7, 0, 0, -1));
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
  EXPECT_EQ(cudaFree(values), cudaSuccess);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

TEST_F(CudaRuntime, DescribesTheDevice) {
  cudaDeviceProp properties{};
  ASSERT_EQ(cudaGetDeviceProperties(&properties, 0), cudaSuccess);
  EXPECT_EQ((10 * properties.major) + properties.minor, info.capability);
  EXPECT_EQ(properties.multiProcessorCount, info.sm_count);
#if defined(__NVCC__) || defined(KUKRI_EMULATOR)
  EXPECT_EQ((1000 * __CUDACC_VER_MAJOR__) + (10 * __CUDACC_VER_MINOR__), CUDART_VERSION);
#endif
}

TEST_F(CudaRuntime, TimesEventsThatWereRecorded) {
  cudaEvent_t events[2] = {};
  float milliseconds = -1;
  for (cudaEvent_t& event : events) ASSERT_EQ(cudaEventCreate(&event), cudaSuccess);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, events[0], events[1]), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidResourceHandle);
  for (cudaEvent_t event : events) EXPECT_EQ(cudaEventRecord(event), cudaSuccess);
  EXPECT_EQ(cudaEventSynchronize(events[1]), cudaSuccess);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, events[0], events[1]), cudaSuccess);
  EXPECT_GE(milliseconds, 0);
  for (cudaEvent_t event : events) EXPECT_EQ(cudaEventDestroy(event), cudaSuccess);
}

TEST_F(CudaRuntime, KeepsAnErrorUntilItIsRead) {
  void* data = nullptr;
  EXPECT_EQ(cudaMalloc(&data, size_t{1} << 60), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaFree(nullptr), cudaSuccess);
  EXPECT_STREQ(cudaGetErrorString(cudaGetLastError()), "out of memory");
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);

  ASSERT_EQ(cudaMalloc(&data, 1), cudaSuccess);
  EXPECT_EQ(cudaFree(data), cudaSuccess);
  EXPECT_EQ(cudaFree(data), cudaErrorInvalidValue);
  EXPECT_STREQ(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidValue");
}

}  // namespace
}  // namespace kukri::test
