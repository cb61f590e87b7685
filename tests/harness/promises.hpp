// What every operation promises, as tests of an adapter:
//
//   1. It is right for any size, stride and alignment.
//   2. It writes its outputs' elements and nothing else. Every check here includes that.
//   3. It does not read an operand whose coefficient is zero.
//   4. It accumulates in f32 or better.
//   5. The same call gives the same bits.
//   6. It is asynchronous on the caller's stream, safe from many threads, and can be captured in a graph. It keeps to
//      the caller's workspace and limit of SMs.
//   7. It refuses bad input before any launch.
//
// `TEST_PROMISES(Norm, NormAdapter)` makes the suites NormPromises and NormStreamPromises.
#pragma once

#include <gmock/gmock.h>

#include <cstring>
#include <latch>
#include <memory>
#include <thread>

#include <kukri/testing/matrix.hpp>

#include "harness/adapter.hpp"
#include "harness/trial_memory.hpp"
#include "harness/watch.hpp"
#include "support/late_writer.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"

namespace kukri::test {

/// One call, and its memory before and after.
template <PromiseAdapter Adapter>
struct Subject {
  Subject(Device& device, const Adapter::Case& stated, uint64_t seed = 0)
      : given(stated), memory(device), call(memory, given, seed), before(memory.read()) {}

  /// The reference is slow, so it is not asked about the same bytes twice in a row.
  Status check() {
    TrialMemory::Image now = memory.read();
    if (after.empty() || now != after) KUKRI_TRY(call.check());
    after = std::move(now);
    return {};
  }
  Status verify(const Execution& execution = {}) {
    KUKRI_TRY(memory.write(before));
    KUKRI_TRY(call.run(execution));
    return check();
  }

  const Adapter::Case given;
  TrialMemory memory;
  Adapter call;
  const TrialMemory::Image before;
  TrialMemory::Image after;  ///< From the last check that passed.
};

template <PromiseAdapter Adapter>
class Promises : public RuntimeTest {
 protected:
  using Case = Adapter::Case;
  using Call = Subject<Adapter>;
  using Calls = std::vector<std::unique_ptr<Call>>;

  [[nodiscard]] bool on_gpu() const { return GetParam() == kGpu; }
  [[nodiscard]] PromiseCases<Case> cases() const { return Adapter::cases(on_gpu()); }

  /// On all cores.
  void for_each_call(const std::vector<Case>& list, const std::function<void(Call&)>& test) const {
    if (list.empty()) GTEST_SKIP() << "the operation has no such call";
    for_each_in_parallel(list, [&](const Case& given) {
      SCOPED_TRACE(::testing::Message() << given);
      Call call(device(), given);
      test(call);
    });
  }

  /// One for each of the concurrent cases. With `verifies` each has run.
  void make_concurrent_calls(uint64_t seed, bool verifies, Calls& calls) const {
    const std::vector<Case> list = cases().concurrent;
    ASSERT_FALSE(list.empty());
    const size_t first = calls.size();
    calls.resize(first + list.size());
    for_each_in_parallel(list, [&](const Case& given) {
      const auto& call = calls[first + (&given - list.data())] = std::make_unique<Call>(device(), given, seed);
      if (!verifies) return;
      EXPECT_OK(call->verify()) << given;
    });
  }

  static void expect_refused(Call& subject, Watch& watch, const Execution& execution, StatusCode code,
                             const std::string& text) {
    ASSERT_OK(subject.memory.write(subject.before));
    watch.seen.forget();
    EXPECT_TRUE(refused(subject.call.run(execution), code, text)) << "wanted: " << text;
    EXPECT_THAT(watch.seen.grids, ::testing::IsEmpty()) << text;
    EXPECT_TRUE(subject.memory.read() == subject.before) << "memory was written: " << text;
  }

  void are_right(const std::vector<Case>& list) const {
    for_each_call(list, [](Call& subject) { EXPECT_OK(subject.verify()); });
  }

  void give_the_same_bits() const {
    for_each_call(cases().rounding, [&](Call& subject) {
      ASSERT_OK(subject.verify());
      for (int run = 1; run < (on_gpu() ? 100 : 2); ++run) {
        ASSERT_OK(subject.memory.write(subject.before));
        ASSERT_OK(subject.call.run({}));
        ASSERT_TRUE(subject.memory.read() == subject.after) << "run " << run;
      }
    });
  }

  void keep_to_max_sms() const {
    const PromiseCases<Case> all = cases();
    for_each_call(all.launching, [&](Call& subject) {
      Watch watch;
      for (const int sms : all.sm_limits) {
        if constexpr (requires(const Case& given) { given.fewest_sms(); }) {
          if (sms < subject.given.fewest_sms()) continue;
        }
        watch.seen.forget();
        EXPECT_OK(subject.verify({.max_sms = sms})) << "on " << sms << " SMs";
        EXPECT_THAT(watch.seen.grids,
                    ::testing::AllOf(::testing::Not(::testing::IsEmpty()), ::testing::Each(::testing::Le(sms))));
      }
    });
  }

  /// The size that it asks for is what it borrows by itself, and the least that it accepts. It uses no more.
  void use_just_their_workspace() const {
    for_each_call(cases().launching, [&](Call& subject) {
      Watch watch;
      size_t bytes = 1;
      ASSERT_OK(subject.call.prepare({}, false, bytes));
      EXPECT_THAT(watch.seen.grids, ::testing::IsEmpty());
      if constexpr (requires(const Case& given) { given.needs_workspace(); }) {
        EXPECT_TRUE(bytes > 0 || !subject.given.needs_workspace());
      }
      ASSERT_OK(subject.verify());
      EXPECT_EQ(watch.seen.borrowed, std::vector<size_t>(bytes > 0 ? 1 : 0, bytes));
      EXPECT_EQ(watch.seen.unreturned, 0);
      if (bytes == 0) return;

      // Aligned to 16 bytes and no more, and full of NaNs.
      testing::Matrix guarded(device(),
                              {.type = DataType::e4m3, .rows = 1, .cols = static_cast<int64_t>(bytes), .offset = 16});
      auto* const data = static_cast<char*>(guarded.view().data);
      for (const Workspace bad : {Workspace{data, bytes - 1}, {data + 8, bytes}}) {
        expect_refused(subject, watch, {.workspace = bad}, StatusCode::invalid_argument,
                       "needs " + std::to_string(bytes));
      }
      EXPECT_OK(subject.verify({.workspace = {data, bytes}}));
      EXPECT_THAT(watch.seen.borrowed, ::testing::IsEmpty());
      EXPECT_OK(guarded.check_guards());
    });
  }

  void compile_nothing_once_prepared() const {
    for_each_call(cases().launching, [](Call& subject) {
      Watch watch(/*cold=*/true);
      size_t asked = 0;
      size_t prepared = 0;
      ASSERT_OK(subject.call.prepare({}, false, asked));
      EXPECT_EQ(watch.loads, 0);
      ASSERT_OK(subject.call.prepare({}, true, prepared));
      EXPECT_GT(std::exchange(watch.loads, 0), 0);
      EXPECT_EQ(prepared, asked);
      EXPECT_THAT(watch.seen.grids, ::testing::IsEmpty());
      EXPECT_OK(subject.verify());
      EXPECT_EQ(watch.loads, 0);
    });
  }

  void serve_many_threads() const {
    Calls calls;
    for (const uint64_t seed : {0, 1}) make_concurrent_calls(seed, false, calls);
    ASSERT_FALSE(HasFailure());
    const std::vector<Stream> streams(on_gpu() ? calls.size() : 0);
    forget_kernels();  // So that the threads race to load them.
    in_threads(calls.size(), [&](size_t index) {
      Call& subject = *calls[index];
      // This is the thread's first use of CUDA.
      EXPECT_OK(subject.call.run({.stream = on_gpu() ? cudaStream_t{streams[index]} : nullptr})) << subject.given;
      EXPECT_OK(subject.check()) << subject.given;
    });
  }

  void refuse_bad_input() const {
    const auto bad_calls = Adapter::bad_calls();
    for_each_in_parallel(bad_calls, [&](const auto& bad) {
      SCOPED_TRACE(::testing::Message() << bad.given);
      Call subject(device(), bad.given);
      Watch watch;
      bad.spoil(subject.call);
      expect_refused(subject, watch, {}, bad.code, bad.text);
    });
    for_each_call(cases().launching, [](Call& subject) {
      Watch watch;
      expect_refused(subject, watch, {.max_sms = -1}, StatusCode::invalid_argument, "max_sms is -1");
    });
  }

  /// They all start together.
  static void in_threads(size_t count, const std::function<void(size_t)>& work) {
    std::latch ready(static_cast<ptrdiff_t>(count));
    std::vector<std::jthread> threads;
    for (size_t index = 0; index < count; ++index) {
      threads.emplace_back([&, index] {
        ready.arrive_and_wait();
        work(index);
      });
    }
  }
};

/// Those that need a GPU.
template <PromiseAdapter Adapter>
class StreamPromises : public Promises<Adapter> {
 protected:
  using Call = Promises<Adapter>::Call;

  void SetUp() override {
    RuntimeTest::SetUp();
    if (this->IsSkipped() || this->HasFatalFailure()) return;
    this->make_concurrent_calls(0, true, calls_);
    this->make_concurrent_calls(1, true, twins_);
    ASSERT_FALSE(this->HasFailure());
  }

  /// Over and over: new inputs, the call, and a copy of its outputs. The host waits only now and then.
  void keep_their_place_in_a_stream() const {
    this->in_threads(calls_.size(), [&](size_t index) {
      Call& subject = *calls_[index];
      const Call* const turns[] = {twins_[index].get(), &subject};
      const DeviceVector<uint8_t> inputs[] = {{this->device(), turns[0]->before}, {this->device(), turns[1]->before}};
      const size_t bytes = subject.before.size();
      const size_t in_flight = std::clamp<size_t>((32 << 20) / bytes, 4, 20);
      const size_t rounds = std::clamp<size_t>((512 << 20) / bytes, 20, 1000);
      const testing::Buffer results(this->device(), in_flight * bytes);
      TrialMemory::Image found(results.bytes());
      const Stream stream;
      for (size_t first = 0; first < rounds; first += in_flight) {
        for (size_t i = 0; i < in_flight; ++i) {
          ASSERT_OK(subject.memory.write(inputs[(first + i) % 2].data(), stream));
          ASSERT_OK(subject.call.run({.stream = stream}));
          ASSERT_OK(subject.memory.read(results.data<uint8_t>() + (i * bytes), stream));
        }
        ASSERT_OK(stream.copy(found.data(), results));
        ASSERT_OK(stream.wait());
        for (size_t i = 0; i < in_flight; ++i) {
          ASSERT_EQ(std::memcmp(&found[i * bytes], turns[(first + i) % 2]->after.data(), bytes), 0)
              << "round " << first + i << " of " << subject.given;
        }
      }
    });
  }

  void replay_from_a_graph() const {
    for_each_pair([&](Call& subject, const Call& twin, const Execution& own) {
      this->forget_kernels();  // So that the first capture loads them.
      for (const Execution& execution : {Execution{.stream = own.stream}, own}) {
        ASSERT_OK(subject.memory.write(subject.before));
        Graph graph;
        ASSERT_OK(graph.capture(own.stream, [&] { return subject.call.run(execution); }));
        EXPECT_TRUE(subject.memory.read() == subject.before) << "the call ran during its capture";
        for (const Call* const turn : std::initializer_list<const Call*>{&subject, &twin, &subject}) {
          ASSERT_OK(subject.memory.write(turn->before));
          ASSERT_OK(graph.replay(own.stream));
          EXPECT_TRUE(subject.memory.read() == turn->after);
        }
      }
    });
  }

  /// A call may start, and fetch into L2, while the kernel ahead is still to write one of its arguments.
  void wait_for_the_kernel_ahead() const {
    Kernel writer{.launch = {.threads = 1024}};
    ASSERT_OK(load(kLateWriter, writer));
    for_each_pair([&](Call& subject, const Call& twin, const Execution& execution) {
      const DeviceVector<uint8_t> fresh(this->device(), subject.before);
      EXPECT_OK(subject.memory.for_each_block([&](TrialMemory::Block late, size_t offset) -> Status {
        KUKRI_TRY(subject.memory.write(subject.before));
        KUKRI_TRY(this->device().copy(late.data, &twin.before[offset], late.bytes));
        void* from = fresh.data() + offset;
        auto count = static_cast<int>(late.bytes / 16);
        void* arguments[] = {static_cast<void*>(&late.data), static_cast<void*>(&from), &count};
        KUKRI_TRY(this->device().launch(writer, 1, arguments, execution.stream));
        KUKRI_TRY(subject.call.run(execution));  // It is loaded, and so enqueued well within the millisecond.
        EXPECT_TRUE(subject.memory.read() == subject.after) << "the block at " << offset << " was late";
        return {};
      }));
    });
  }

  /// Other libraries' kernels start early and fetch their weights without waiting, if the kernel just ahead does not
  /// write those. So a call must not let the next kernel start before all earlier ones have finished.
  void hold_back_the_kernel_behind() const {
    Kernel writer{.launch = {.threads = 1024}};
    Kernel reader{.launch = {.starts_early = true}};
    ASSERT_OK(load(kLateWriter, writer));
    ASSERT_OK(load(kEarlyReader, reader));
    for_each_pair([&](Call& subject, const Call& /*twin*/, const Execution& execution) {
      ASSERT_OK(subject.memory.write(subject.before));
      const DeviceVector<int> fresh(this->device(), 4, 7);
      const DeviceVector<int> weights(this->device(), 4, 0);
      const DeviceVector<int> seen(this->device(), 1, 0);
      int* addresses[] = {seen.data(), weights.data(), fresh.data()};
      int count = 1;
      void* arguments[] = {static_cast<void*>(&addresses[0]), static_cast<void*>(&addresses[1]),
                           static_cast<void*>(&addresses[2]), &count};
      ASSERT_OK(this->device().launch(writer, 1, &arguments[1], execution.stream));
      ASSERT_OK(subject.call.run(execution));
      ASSERT_OK(this->device().launch(reader, 1, arguments, execution.stream));
      EXPECT_EQ(seen.download()[0], 7);
    });
  }

 private:
  /// One at a time, with a stream and a workspace: an allocation would stand between the kernels.
  void for_each_pair(const std::function<void(Call& subject, const Call& twin, const Execution&)>& test) const {
    const Stream stream;
    for (size_t index = 0; index < calls_.size(); ++index) {
      SCOPED_TRACE(::testing::Message() << calls_[index]->given);
      size_t bytes = 0;
      ASSERT_OK(calls_[index]->call.prepare({}, false, bytes));
      const DeviceVector<uint8_t> workspace(this->device(), bytes + 16, 0xff);
      test(*calls_[index], *twins_[index], {.workspace = {workspace.data(), bytes}, .stream = stream});
    }
  }

  Promises<Adapter>::Calls calls_;
  Promises<Adapter>::Calls twins_;  ///< The same with other inputs.
};

}  // namespace kukri::test

// clang-format off
#define TEST_PROMISES(Name, Adapter)                                                                      \
  using Name##Promises = ::kukri::test::Promises<Adapter>;                                                \
  RUN_ON(Name##Promises, ::kukri::test::kGpu, ::kukri::test::kEmulator);                                  \
  TEST_P(Name##Promises, AnyShapeIsRightAndNothingElseIsWritten) { are_right(cases().shapes); }           \
  TEST_P(Name##Promises, WhatIsNotNeededIsNotRead) { are_right(cases().unread); }                         \
  TEST_P(Name##Promises, AccumulatorsHaveAtLeast32Bits) { are_right(cases().deep_sums); }                 \
  TEST_P(Name##Promises, EveryRunGivesTheSameBits) { give_the_same_bits(); }                              \
  TEST_P(Name##Promises, NoLaunchHasMoreBlocksThanMaxSms) { keep_to_max_sms(); }                          \
  TEST_P(Name##Promises, TheSizeOfTheWorkspaceIsExact) { use_just_their_workspace(); }                    \
  TEST_P(Name##Promises, APreparedCallCompilesNothingMore) { compile_nothing_once_prepared(); }           \
  TEST_P(Name##Promises, ThreadsThatStartTogetherAllGetTheirResults) { serve_many_threads(); }            \
  TEST_P(Name##Promises, BadInputIsRefusedBeforeAnyLaunch) { refuse_bad_input(); }                        \
  using Name##StreamPromises = ::kukri::test::StreamPromises<Adapter>;                                    \
  RUN_ON(Name##StreamPromises, ::kukri::test::kGpu);                                                      \
  TEST_P(Name##StreamPromises, CallsOfManyThreadsKeepTheirOrder) { keep_their_place_in_a_stream(); }      \
  TEST_P(Name##StreamPromises, ACallCanBeCapturedAndReplayed) { replay_from_a_graph(); }                  \
  TEST_P(Name##StreamPromises, ACallWaitsForTheKernelAhead) { wait_for_the_kernel_ahead(); }              \
  TEST_P(Name##StreamPromises, TheKernelBehindACallWaitsForTheOneAhead) { hold_back_the_kernel_behind(); } \
  static_assert(::kukri::test::PromiseAdapter<Adapter>)
// clang-format on
