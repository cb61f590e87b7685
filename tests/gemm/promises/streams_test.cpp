// Calls beside other work: a GPU that is half taken, and a kernel ahead that has not finished.
#include <chrono>
#include <memory>
#include <thread>
#include <tuple>

#include "promise.hpp"
#include "support/late_writer.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

using gemm::Config;

/// Each block marks its own flag, and stays until flag 0 is set or ten seconds have passed.
const runtime::Source kSquatter{R"(#include <kukri/arch.hpp>
struct Body {
  static constexpr kukri::arch::Launch kLaunch{};
  static KUKRI_DEVICE void run(int* memory) {
    volatile int* const flags = memory;
    const auto start = kukri::arch::globaltimer();
    flags[1 + kukri::arch::block_index()] = 1;
    __threadfence_system();
    while (flags[0] == 0 && kukri::arch::globaltimer() < start + 10000000000) __nanosleep(20000);
  }
};
using Flags = int*;
)",
                                {"Flags"}};

using Streams = PromiseTest;
RUN_ON(Streams, kGpu);

TEST_P(Streams, ACallFinishesWhileAnotherKernelHoldsHalfTheSms) {
  // A block that has all the shared memory keeps the GEMM's blocks off its SM.
  Kernel squatter{.launch = {.shared_bytes = info.shared_bytes}};
  ASSERT_OK(load(kSquatter, squatter));
  const int blocks = info.sm_count / 2;
  void* pinned = nullptr;
  ASSERT_OK(cuda(cudaHostAlloc(&pinned, (1 + blocks) * sizeof(int), cudaHostAllocMapped)));
  const std::unique_ptr<void, decltype(&cudaFreeHost)> owner(pinned, cudaFreeHost);
  volatile int* const flags = static_cast<int*>(pinned);

  const Stream other;
  const Stream stream;
  const testing::Buffer workspace(device(), 128 << 20);
  Scene scene(device(), {{1024, 1024, 16384}});
  scene.options.stream = stream;
  scene.options.workspace = {workspace.data(), workspace.bytes()};
  std::vector<Config> configs = one_of_each_kind(scene.problem());
  configs.insert(configs.end(), {kSliced, kStreamed, kInCluster});
  for (const Config& config : configs) {
    SCOPED_TRACE(runtime::initializer(config));
    ASSERT_OK(scene.run(config));  // Loading a kernel may wait for an idle GPU.
    ASSERT_OK(scene.d.upload());
    std::fill_n(flags, 1 + blocks, 0);
    void* arguments[] = {static_cast<void*>(&pinned)};
    ASSERT_OK(device().launch(squatter, blocks, arguments, other));
    const auto settled = [&] { return std::count(flags + 1, flags + 1 + blocks, 1) == blocks; };
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    while (!settled() && cudaStreamQuery(other) == cudaErrorNotReady && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }

    // Nothing may return before the squatter has been told to leave.
    EXPECT_TRUE(settled());
    EXPECT_OK(scene.run(config));
    EXPECT_OK(stream.wait());
    EXPECT_EQ(cudaStreamQuery(other), cudaErrorNotReady) << "the call waited for the other kernel";
    flags[0] = 1;
    ASSERT_OK(other.wait());
    ASSERT_OK(scene.check());
    if (HasFailure()) return;
  }
}

/// A call may start while the kernel ahead is still to write an operand's array of pointers.
TEST_P(Streams, ACallWaitsForPointersThatTheKernelAheadWritesLate) {
  Kernel writer{.launch = {.threads = 1024}};
  ASSERT_OK(load(kLateWriter, writer));
  const Stream stream;
  const testing::Buffer workspace(device(), 16 << 20);  // An allocation would stand between the kernels.
  PlainCall call{.size = {128, 128, 256, 4}, .c = Placement{}, .beta = 1};
  call.a.batching = call.b.batching = call.c->batching = call.d.batching = Batching::pointers;

  Scene scene(device(), call);
  scene.options.stream = stream;
  scene.options.workspace = {workspace.data(), workspace.bytes()};
  // Its pointers lead to its own matrices, so a kernel that follows them too early is wrong but does not fault.
  ++call.seed;
  const Scene stale(device(), call);
  for (const auto& [name, late, before] :
       {std::tuple("A", &scene.a, &stale.a), std::tuple("B", &scene.b, &stale.b), std::tuple("C", &*scene.c, &*stale.c),
        std::tuple("D", &scene.d, &stale.d)}) {
    const DeviceVector<uint8_t> fresh(device(), late->image());
    void* to = late->memory().data();
    void* from = fresh.data();
    auto count = static_cast<int>(late->image().size() / 16);
    void* arguments[] = {static_cast<void*>(&to), static_cast<void*>(&from), &count};
    for (const Config& config : kRoutes) {
      ASSERT_OK(scene.run(config));  // Once loaded, the call is enqueued well within the millisecond.
      ASSERT_OK(scene.d.upload());
      ASSERT_OK(stream.copy(to, before->memory()));
      ASSERT_OK(device().launch(writer, 1, arguments, stream));
      ASSERT_OK(scene.run(config));
      ASSERT_OK(scene.check()) << name << " was late in " << call << runtime::initializer(config);
    }
  }
}

TEST(StreamKernels, Compile) {
  for_each_in_parallel(std::vector{kSquatter, kLateWriter, kEarlyReader}, [](const runtime::Source& source) {
    runtime::Compiled compiled;
    EXPECT_OK(runtime::kGpuPlatform.compile(source, 90, compiled));
  });
}

}  // namespace
}  // namespace kukri::test
