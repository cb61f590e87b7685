// Calls beside other work: many threads, a GPU that is half taken, and a kernel ahead that has not finished.
#include <chrono>
#include <cstring>
#include <latch>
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

using Threads = PromiseTest;
RUN_ON(Threads, kGpu, kEmulator);

TEST_P(Threads, ThatStartTogetherAllGetTheirResults) {
  forget_kernels();  // So that the threads race to load them.

  constexpr uint32_t kThreads = 8;
  std::latch ready(kThreads);
  std::vector<std::jthread> threads;
  for (uint32_t seed = 0; seed < kThreads; ++seed) {
    threads.emplace_back([&, scene = Scene(device(), {.size = kDeep, .a = {.offset = 1}, .seed = seed})] {
      ready.arrive_and_wait();
      for (const Config& config : kRoutes) {
        EXPECT_OK(scene.run(config));  // The first is the thread's first use of CUDA.
        EXPECT_OK(scene.check()) << runtime::initializer(config);
        EXPECT_OK(scene.d.upload());
      }
    });
  }
}

class Streams : public PromiseTest {
 protected:
  /// A thousand times over: new operands, the call, and a copy of D. The host waits only now and then.
  void run_rounds(PlainCall call, const std::optional<Config>& config, std::latch& ready) const {
    constexpr size_t kInFlight = 20;
    std::vector<Scene> sources;
    std::vector<std::vector<uint8_t>> results(3);
    for (std::vector<uint8_t>& result : results) {
      ++call.seed;
      EXPECT_OK(sources.emplace_back(device(), call).verify(config));
      EXPECT_OK(sources.back().d.download(result));
    }
    const Stream stream;
    Scene scene(device(), call);
    scene.options.stream = stream;
    const size_t bytes = scene.d.memory().bytes();
    const testing::Buffer copies(device(), kInFlight * bytes);
    std::vector<uint8_t> found(copies.bytes());
    ready.arrive_and_wait();

    for (size_t first = 0; first < 1000; first += kInFlight) {
      for (size_t i = 0; i < kInFlight; ++i) {
        const Scene& source = sources[(first + i) % sources.size()];
        ASSERT_OK(stream.copy(scene.a.memory().data(), source.a.memory()));
        ASSERT_OK(stream.copy(scene.b.memory().data(), source.b.memory()));
        ASSERT_OK(scene.run(config));
        ASSERT_OK(stream.copy(copies.data<char>() + (i * bytes), scene.d.memory()));
      }
      ASSERT_OK(stream.copy(found.data(), copies));
      ASSERT_OK(stream.wait());
      for (size_t i = 0; i < kInFlight; ++i) {
        ASSERT_EQ(std::memcmp(&found[i * bytes], results[(first + i) % results.size()].data(), bytes), 0)
            << "round " << first + i << " of " << call;
      }
    }
  }
};
RUN_ON(Streams, kGpu);

TEST_P(Streams, OfManyThreadsKeepTheirOrderAndTheirOwnWorkspaces) {
  constexpr int kThreads = 12;
  std::latch ready(kThreads);
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i) {
    // Every other thread repacks A, and the last four split K.
    PlainCall call{.size = {256, 256, 256}, .a = {.offset = i % 2}, .seed = 10U * i};
    if (i < 8) call.a.type = call.b.type = call.d.type = DataType::f16;
    threads.emplace_back([&, call, i] { run_rounds(call, i < 8 ? std::nullopt : std::optional(kSliced), ready); });
  }
}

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

/// A call may start, and fetch into L2, while the kernel ahead is still to write an operand or its array of pointers.
TEST_P(Streams, ACallWaitsForWhatTheKernelAheadWritesLate) {
  Kernel writer{.launch = {.threads = 1024}};
  ASSERT_OK(load(kLateWriter, writer));
  const Stream stream;
  const testing::Buffer workspace(device(), 16 << 20);  // An allocation would stand between the kernels.
  const PlainCall aligned{.size = {128, 128, 256, 4}, .c = Placement{}, .beta = 1};
  PlainCall misaligned = aligned;
  misaligned.a.offset = 1;
  PlainCall listed = aligned;
  listed.a.batching = listed.b.batching = listed.c->batching = listed.d.batching = Batching::pointers;

  for (PlainCall call : {aligned, misaligned, listed}) {
    Scene scene(device(), call);
    scene.options.stream = stream;
    scene.options.workspace = {workspace.data(), workspace.bytes()};
    // Its pointers lead to its own matrices, so a kernel that follows them too early is wrong but does not fault.
    ++call.seed;
    const Scene stale(device(), call);
    for (const auto& [name, late, before] :
         {std::tuple("A", &scene.a, &stale.a), std::tuple("B", &scene.b, &stale.b),
          std::tuple("C", &*scene.c, &*stale.c), std::tuple("D", &scene.d, &stale.d)}) {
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
}

/// Other libraries' kernels start early and fetch their weights without waiting, if the kernel just ahead does not
/// write those. So a call must not let the next kernel start before all earlier ones have finished.
TEST_P(Streams, TheKernelBehindACallStartsAfterTheOneAheadOfIt) {
  Kernel writer{.launch = {.threads = 1024}};
  Kernel reader{.launch = {.starts_early = true}};
  ASSERT_OK(load(kLateWriter, writer));
  ASSERT_OK(load(kEarlyReader, reader));
  const Stream stream;
  const testing::Buffer workspace(device(), 16 << 20);
  Scene scene(device(), {.size = {128, 128, 256, 1}});
  scene.options.stream = stream;
  scene.options.workspace = {workspace.data(), workspace.bytes()};
  for (const Config& config : kRoutes) {
    ASSERT_OK(scene.run(config));
    const DeviceVector<int> fresh(device(), 4, 7);
    const DeviceVector<int> weights(device(), 4, 0);
    const DeviceVector<int> seen(device(), 1, 0);
    int* addresses[] = {seen.data(), weights.data(), fresh.data()};
    int count = 1;
    void* arguments[] = {static_cast<void*>(&addresses[0]), static_cast<void*>(&addresses[1]),
                         static_cast<void*>(&addresses[2]), &count};
    ASSERT_OK(device().launch(writer, 1, &arguments[1], stream));
    ASSERT_OK(scene.run(config));
    ASSERT_OK(device().launch(reader, 1, arguments, stream));
    EXPECT_EQ(seen.download()[0], 7) << runtime::initializer(config);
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
