// Calls on the stream of a green context stay on its SMs, and use only clusters that fit there.
#include <kukri/host/green_context.hpp>

#include "fixture.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

/// A function of the driver, by its name and type.
#define FROM_DRIVER(name) decltype(&::name) name = found<decltype(::name)>(#name)  // NOLINT(bugprone-macro-parentheses)

template <class Function>
Function* found(const char* name) {
  Function* function = nullptr;
  detail::find_in_driver(name, 12050, function);
  return function;
}

struct Driver {
  FROM_DRIVER(cuDeviceGetDevResource);
  FROM_DRIVER(cuDevSmResourceSplitByCount);
  FROM_DRIVER(cuDevResourceGenerateDesc);
  FROM_DRIVER(cuGreenCtxCreate);
  FROM_DRIVER(cuGreenCtxDestroy);
  FROM_DRIVER(cuGreenCtxStreamCreate);
  FROM_DRIVER(cuStreamGetGreenCtx);
  FROM_DRIVER(cuCtxFromGreenCtx);
  FROM_DRIVER(cuCtxGetCurrent);
  FROM_DRIVER(cuCtxSetCurrent);
};

/// A green context and a stream in it. The stream is null if CUDA cannot make them.
class Partition {
 public:
  /// `scattered` SMs need not share a processing cluster, so large clusters of blocks do not fit them.
  Partition(unsigned wanted, bool scattered) {
    int gpu = 0;
    CUdevResource whole{};
    CUdevResource part{};
    CUdevResourceDesc description = nullptr;
    unsigned parts = 1;
    const unsigned flags = scattered ? CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING : 0;
    if (driver.cuGreenCtxStreamCreate == nullptr || cudaFree(nullptr) != cudaSuccess ||
        cudaGetDevice(&gpu) != cudaSuccess || driver.cuCtxGetCurrent(&primary_) != CUDA_SUCCESS ||
        driver.cuDeviceGetDevResource(gpu, &whole, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS ||
        driver.cuDevSmResourceSplitByCount(&part, &parts, &whole, nullptr, flags, wanted) != CUDA_SUCCESS ||
        driver.cuDevResourceGenerateDesc(&description, &part, 1) != CUDA_SUCCESS ||
        driver.cuGreenCtxCreate(&context, description, gpu, CU_GREEN_CTX_DEFAULT_STREAM) != CUDA_SUCCESS) {
      return;
    }
    sms = static_cast<int>(part.sm.smCount);
    EXPECT_EQ(driver.cuGreenCtxStreamCreate(&stream, context, CU_STREAM_NON_BLOCKING, 0), CUDA_SUCCESS);
  }
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  ~Partition() {
    if (stream == nullptr) return;
    make_current(false);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
    EXPECT_EQ(driver.cuGreenCtxDestroy(context), CUDA_SUCCESS);
  }

  void make_current(bool is_current) const {
    CUcontext current = primary_;
    if (is_current) {
      EXPECT_EQ(driver.cuCtxFromGreenCtx(&current, context), CUDA_SUCCESS);
    }
    EXPECT_EQ(driver.cuCtxSetCurrent(current), CUDA_SUCCESS);
  }

  Driver driver;
  CUgreenCtx context = nullptr;
  cudaStream_t stream = nullptr;
  int sms = 0;

 private:
  CUcontext primary_ = nullptr;
};

class InGreenContext : public LinalgTest {
 protected:
  /// On the whole GPU these look ahead, or have clusters: for LU's panel, for multicast and for slices of K.
  static Cases cases() {
    return Cases{{.n = 777}}.of(kFactorisations) +
           Cases{{.routine = symm, .type = f32, .n = 1024, .k = 512, .precision = Precision::f32x3},
                 {.routine = syrk, .type = f16, .n = 16, .k = 8192, .d_type = f32}};
  }

  void verify_on(cudaStream_t stream) const {
    for (const Case& given : cases()) {
      RoutineTrial trial(device(), given);
      trial.options.stream = stream;
      EXPECT_OK(trial.verify()) << given;
    }
  }
};
RUN_ON(InGreenContext, kGpu);

TEST_P(InGreenContext, TheDeviceDescribesThePartAndKeepsTheSecondStreamThere) {
  const Partition part(16, false);
  if (part.stream == nullptr) GTEST_SKIP() << "this driver makes no green context";
  DeviceInfo described;
  ASSERT_OK(device().describe_for(part.stream, described));
  EXPECT_TRUE(described.partition);
  EXPECT_EQ(described.sm_count, part.sms);
  EXPECT_EQ(described.max_cluster, 8);
  ASSERT_OK(device().describe_for(nullptr, described));
  EXPECT_FALSE(described.partition);
  EXPECT_EQ(described.sm_count, info.sm_count);

  cudaStream_t second = nullptr;
  CUgreenCtx context = nullptr;
  ASSERT_OK(device().open_urgent_stream(part.stream, second));
  EXPECT_EQ(part.driver.cuStreamGetGreenCtx(second, &context), CUDA_SUCCESS);
  EXPECT_EQ(context, part.context);
  device().close_stream(second);
}

TEST_P(InGreenContext, RoutinesRunInPartsOfAnyShape) {
  for (const auto& [sms, scattered] : {std::pair{16U, false}, {2U, true}, {12U, true}}) {
    const Partition part(sms, scattered);
    if (part.stream == nullptr) GTEST_SKIP() << "this driver makes no such green context";
    SCOPED_TRACE(part.sms);
    verify_on(part.stream);
  }
}

TEST_P(InGreenContext, AProductCanBeCaptured) {
  const Partition part(2, true);
  if (part.stream == nullptr) GTEST_SKIP() << "this driver makes no such green context";
  RoutineTrial trial(device(), cases()[2]);
  trial.options.stream = part.stream;
  size_t bytes = 0;
  ASSERT_OK(prepare_routine(trial.call, trial.options, bytes));
  const testing::Buffer workspace(device(), bytes);
  trial.options.workspace = {workspace.data(), bytes};
  Graph graph;
  ASSERT_OK(graph.capture(part.stream, [&] { return trial.run(); }));
  ASSERT_OK(graph.replay(part.stream));
  EXPECT_OK(trial.check());
}

TEST_P(InGreenContext, KernelsThatAreFirstUsedWhileItIsCurrentRun) {
  const Partition part(2, true);
  if (part.stream == nullptr) GTEST_SKIP() << "this driver makes no such green context";
  forget_kernels();
  part.make_current(true);
  verify_on(nullptr);
  part.make_current(false);
  verify_on(nullptr);
}

}  // namespace
}  // namespace kukri::test
