// Calls can be captured in a CUDA graph, even a process's very first.
#include <cstdio>
#include <future>

#include <kukri/runtime.hpp>

#include "promise.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

constexpr size_t kWorkspaceBytes = 16 << 20;

using Graphs = PromiseTest;
RUN_ON(Graphs, kGpu);

TEST_P(Graphs, CallsThatShareAWorkspaceReplayWithTheSameBits) {
  // Four groups of m rows lie end to end. A is misaligned, so that they use the workspace too.
  const auto groups = [&](int m, int n) {
    return GemmCase(device(), {DataType::bf16, m, 512, Order::row_major, 513, 4}, padded(kUsual.b, 512, n, 4),
                    {.type = DataType::bf16, .rows = m, .cols = n, .batch_count = 4});
  };
  const auto stacked = [](const AnyView& view) { return view.batched(1, 0).block(0, 0, 4 * view.rows, view.cols); };
  const DeviceVector<int32_t> ends(device(), {128, 256, 384, 512, 256, 512, 768, 1024});
  GemmCase tests[] = {groups(128, 256), groups(256, 128), GemmCase(device(), kUsual, {16, 256, 2048})};
  for (GemmCase& test : tests) fill_to_cancel(test);
  const DeviceVector<uint8_t> workspace(device(), kWorkspaceBytes, 0xff);
  const Stream stream;
  const Options options{.workspace = {workspace.data(), kWorkspaceBytes}, .stream = stream};
  const auto enqueue = [&]() -> Status {
    for (const ptrdiff_t i : {0, 1}) {
      KUKRI_TRY(grouped_matmul(stacked(tests[i].a.view()), tests[i].b.view(), stacked(tests[i].d.view()),
                               {Grouping::rows, ends.data() + (4 * i)}, options));
    }
    return runtime::run<runtime::Matmul>(tests[2].problem(options), kSliced);
  };

  Graph graph;
  ASSERT_OK(graph.capture(stream, enqueue));
  std::vector<std::vector<double>> first;
  ASSERT_OK(graph.replay(stream));
  for (GemmCase& test : tests) {
    first.push_back(elements_of(test.d));
    EXPECT_OK(testing::check_close(test.d, testing::reference_product(test.a, test.b, test.d)));
  }
  for (int round = 0; round < 100; ++round) {
    for (GemmCase& test : tests) test.d.reset();
    ASSERT_OK(round == 0 ? enqueue() : graph.replay(stream));
    for (size_t i = 0; i < first.size(); ++i) {
      ASSERT_TRUE(elements_of(tests[i].d) == first[i]) << "call " << i << " of round " << round;
    }
  }
}

TEST_P(Graphs, ACallThatBorrowsAWorkspaceLeavesAnotherThreadsCaptureAlone) {
  const Stream capturing;
  const Stream other;
  Scene scene(device(), PlainCall{kDeep});
  scene.options.stream = other;
  Graph graph;
  ASSERT_OK(graph.capture(capturing,
                          [&] { return std::async(std::launch::async, [&] { return scene.run(kSliced); }).get(); }));
  EXPECT_OK(scene.check());
}

/// The runtime opens the GPU, loads kernels and makes its memory pool inside the capture. Without a workspace it
/// compiles there too.
Status capture_first_calls(bool with_workspace) {
  runtime::choose_platform(&runtime::kGpuPlatform);
  Device& device = runtime::kGpuPlatform.device();
  const Stream stream;
  const DeviceVector<uint8_t> workspace(device, kWorkspaceBytes, 0xff);
  const PlainCall call{.size = {16, 256, 4099}, .a = {.offset = 1}};
  Scene scenes[] = {{device, call}, {device, call}};
  for (Scene& scene : scenes) {
    scene.options.stream = stream;
    if (with_workspace) scene.options.workspace = {workspace.data(), kWorkspaceBytes};
  }

  Graph graph;
  KUKRI_TRY(graph.capture(stream, [&]() -> Status {
    KUKRI_TRY(scenes[0].run(kSliced));
    std::optional<ScopedVariable> no_cache;
    if (!with_workspace) no_cache.emplace("KUKRI_CACHE_DIR", "/dev/null/cache");
    return scenes[1].run();
  }));
  if (scenes[0].check().ok()) return Status::error(StatusCode::device_error, "the call ran during its capture");
  for (int round = 0; round < 3; ++round) {
    KUKRI_TRY(graph.replay(stream));
    for (const Scene& scene : scenes) {
      KUKRI_TRY(scene.check());
      KUKRI_TRY(scene.d.upload());
    }
  }
  return {};
}

[[noreturn]] void exit_with(const Status& status) {
  std::fprintf(stderr, "%s\n", status.message());
  std::_Exit(status.ok() ? 0 : 1);
}

/// Not a RuntimeTest, whose set-up would open the GPU before the call does.
using FirstCall = ::testing::TestWithParam<bool>;
INSTANTIATE_TEST_SUITE_P(, FirstCall, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "with_workspace" : "without_workspace"; });

TEST_P(FirstCall, CanBeCaptured) {
  int major = 0;
  if (!cuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0)).ok() || major != 9) {
    GTEST_SKIP() << "needs an sm_90a GPU";
  }
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // It starts the program anew, where the default only forks.
  EXPECT_EXIT(exit_with(capture_first_calls(GetParam())), ::testing::ExitedWithCode(0), "success");
}

}  // namespace
}  // namespace kukri::test
