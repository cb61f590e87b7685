// Calls beside other work: many threads, many streams, graphs, and a kernel ahead that has not finished.
#include <latch>
#include <list>
#include <thread>

#include "fixture.hpp"
#include "support/late_writer.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

using testing::GuardedTensor;

/// Between them they have copies, slices, and a data gradient in parts.
const std::vector<ConvCall> kBusy{
    {.shape = kDeepShape, .plan = kByTmaSliced},
    {.shape = {.convolution = {.stride = 2, .padding = 1}}, .plan = kByTma, .a = Storage::first, .d = Storage::first},
    {.shape = {.channels = 5}, .plan = kByThreads},
    {.shape = {.channels = 1, .filters = 1, .convolution = {.groups = 24}}, .plan = kDirect}};

using ConvThreads = ConvTest;
RUN_ON(ConvThreads, kGpu, kEmulator);

TEST_P(ConvThreads, ThatStartTogetherAllGetTheirResults) {
  forget_kernels();  // So that the threads race to load them.

  const Calls calls = in_every_pass(kBusy);
  std::list<ConvTrial> trials;
  for (const ConvCall& call : calls) trials.emplace_back(device(), call);
  std::latch ready(std::ssize(trials));
  std::vector<std::jthread> threads;
  for (ConvTrial& trial : trials) {
    threads.emplace_back([&] {
      ready.arrive_and_wait();
      EXPECT_OK(trial.verify()) << trial.call;
    });
  }
}

class ConvStreams : public ConvTest {
 protected:
  static size_t bytes_of(const GuardedTensor& packed) {
    return packed.geometry().count * packed.geometry().count_stride * size_of(packed.type());
  }
  static Status copy(const GuardedTensor& to, const GuardedTensor& from, cudaStream_t stream) {
    return cuda(cudaMemcpyAsync(to.view().data, from.view().data, bytes_of(to), cudaMemcpyDefault, stream));
  }
  /// The same call with other inputs.
  static ConvCall reseeded(ConvCall call, uint64_t seed) {
    call.seed = seed;
    return call;
  }
};
RUN_ON(ConvStreams, kGpu);

TEST_P(ConvStreams, OfManyThreadsKeepTheirOrderAndTheirOwnWorkspaces) {
  for_each_trial(in_every_pass(kBusy), [&](ConvTrial& trial) {
    std::list<ConvTrial> rounds;
    for (int seed = 1; seed <= 4; ++seed) rounds.emplace_back(device(), reseeded(trial.call, seed));
    const Stream stream;
    trial.options.stream = stream;
    for (int repeat = 0; repeat < 25; ++repeat) {
      for (const ConvTrial& round : rounds) {
        ASSERT_OK(copy(trial.a, round.a, stream));
        ASSERT_OK(copy(trial.b, round.b, stream));
        ASSERT_OK(trial.run());
        ASSERT_OK(copy(round.d, trial.d, stream));
      }
    }
    ASSERT_OK(stream.wait());
    for (ConvTrial& round : rounds) EXPECT_OK(round.check(round.expected()));
  });
}

TEST_P(ConvStreams, ACallCanBeCapturedAndReplayed) {
  const Stream stream;
  const DeviceVector<uint8_t> workspace(device(), 16 << 20, 0xff);
  for (const ConvCall& call : in_every_pass(kBusy)) {
    for (const bool own_workspace : {false, true}) {
      SCOPED_TRACE(call);
      ConvTrial trial(device(), call);
      trial.options.stream = stream;
      if (own_workspace) trial.options.workspace = {workspace.data(), 16 << 20};
      Graph graph;
      ASSERT_OK(graph.capture(stream, [&] { return trial.run(); }));
      EXPECT_OK(trial.d.check_unchanged()) << "the call ran during its capture";
      for (int round = 0; round < 3; ++round) {
        testing::fill_integers(trial.b, -2, 2, 10 + round);
        trial.d.reset();
        ASSERT_OK(graph.replay(stream));
        ASSERT_OK(stream.wait());
        EXPECT_OK(trial.check(trial.expected()));
      }
    }
  }
}

TEST_P(ConvStreams, ACallWaitsForWhatTheKernelAheadWritesLate) {
  Kernel writer{.launch = {.threads = 1024}};
  ASSERT_OK(load(kLateWriter, writer));
  const Stream stream;
  const testing::Buffer workspace(device(), 16 << 20);  // An allocation would stand between the kernels.
  for (const ConvCall& call : in_every_pass(kBusy)) {
    ConvTrial trial(device(), call);
    trial.options.stream = stream;
    trial.options.workspace = {workspace.data(), workspace.bytes()};
    const testing::Outputs expected = trial.expected();
    ASSERT_OK(trial.run());  // Once loaded, the call is enqueued well within the millisecond.
    ASSERT_OK(stream.wait());
    const ConvTrial fresh(device(), call);
    const ConvTrial stale(device(), reseeded(call, 1));
    for (const auto tensor : {&ConvTrial::a, &ConvTrial::b, &ConvTrial::d}) {
      void* to = (trial.*tensor).view().data;
      void* from = (fresh.*tensor).view().data;
      auto count = static_cast<int>(ceil_div<size_t>(bytes_of(trial.*tensor), 16));
      void* arguments[] = {static_cast<void*>(&to), static_cast<void*>(&from), &count};
      trial.d.reset();
      ASSERT_OK(copy(trial.*tensor, stale.*tensor, stream));
      ASSERT_OK(device().launch(writer, 1, arguments, stream));
      ASSERT_OK(trial.run());
      ASSERT_OK(stream.wait());
      EXPECT_OK(trial.check(expected)) << call;
    }
  }
}

}  // namespace
}  // namespace kukri::test
