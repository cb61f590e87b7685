// Products whose sizes only the device knows.
#include "calls.hpp"
#include "support/fake_platform.hpp"
#include "support/late_writer.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

std::vector<GroupedCall> as_slots(std::vector<GroupedCall> calls) {
  for (GroupedCall& call : calls) call.kind = Grouping::slots;
  return calls;
}

/// Each scheduler on Hopper and on the multistage kernel.
std::vector<GroupedCall> each_scheduler() {
  const std::vector<GroupedCall> rows{calls_by_rows().front(), calls_by_rows().back()};
  std::vector<GroupedCall> calls = as_slots(rows);
  calls.insert(calls.end(), {rows[0], rows[1], calls_by_depth().front(), calls_by_depth().back()});
  return calls;
}

using GroupedProducts = GroupedTest;
RUN_ON(GroupedProducts, kGpu, kEmulator);

TEST_P(GroupedProducts, ByRows) { verify(calls_by_rows()); }
TEST_P(GroupedProducts, InSlots) { verify(as_slots(calls_by_rows())); }
TEST_P(GroupedProducts, ByDepth) { verify(calls_by_depth()); }

TEST_P(GroupedProducts, OfEachTypeOnEachRoute) {
  if (!thorough()) GTEST_SKIP() << "set KUKRI_TEST_EVERYTHING";
  verify(each_type_on_each_route());
}

TEST_P(GroupedProducts, GatherAndScatterPassOverIndicesOutOfRange) {
  std::vector<GroupedCall> calls = calls_by_rows();
  for (GroupedCall& call : calls) call.gather = call.scatter = true;
  calls.push_back({calls[0].call, Grouping::rows, true, false});
  calls.push_back({calls[0].call, Grouping::rows, false, true});
  // Those are copied first. The kernel gathers rows by itself if they are whole 16-byte units.
  for (GroupedCall call : {calls[1], calls[2], packed_calls()[3]}) {
    call.call.size.k = 400;
    call.gather = true;
    if (thorough() || call.format.bits == 0) calls.push_back(call);
  }
  verify(calls);
}

TEST_P(GroupedProducts, ZeroUnusedWritesJustTheOtherRows) {
  std::vector<GroupedCall> calls{calls_by_rows().front(), as_slots(calls_by_rows()).back(), calls_by_rows().back()};
  calls.back().gather = calls.back().scatter = true;
  for_each_trial(calls, [](GroupedTrial& trial, const GroupedCall&) {
    trial.problem.options.groups.zero_unused = true;
    EXPECT_OK(trial.verify());
    EXPECT_OK(trial.verify({-7, 70, 3, INT32_MIN, 71, 0}));
    EXPECT_OK(trial.verify({0, 0, 0, 0, 0, 0}));
  });
}

TEST_P(GroupedProducts, ATileMayCrossABlockOfScales) {
  GroupedTrial trial(device(), {{.config = gemm::Config{.tile = {64, 32, 128}, .swap = true},
                                 .size = {150, 64, 150, 6},
                                 .a = {DataType::e4m3},
                                 .scale_a = {Per::block}},
                                Grouping::rows});
  EXPECT_OK(trial.verify({3, 9, 9, 70, 117, 150}));
}

TEST_P(GroupedProducts, SizesThatDecreaseOrOverrunAreClamped) {
  for_each_trial(each_scheduler(), [](GroupedTrial& trial, const GroupedCall&) {
    EXPECT_OK(trial.verify({-7, 70, 3, INT32_MIN, 151, INT32_MAX}));
    EXPECT_OK(trial.verify({0, 0, -1, 0, 0, 0}));
  });
}

TEST_P(GroupedProducts, ANanStaysInItsGroup) {
  for_each_trial(each_scheduler(),
                 [](GroupedTrial& trial, const GroupedCall&) { EXPECT_OK(trial.verify({3, 9, 64, 70, 70, 133}, 1)); });
}

TEST_P(GroupedProducts, FewBlocksTakeAllTheTiles) {
  for_each_trial(each_scheduler(), [](GroupedTrial& trial, const GroupedCall&) {
    trial.problem.options.max_sms = 2;
    EXPECT_OK(trial.verify());
  });
}

TEST_P(GroupedProducts, EmptyGroupsAndNoGroupsAtAll) {
  GroupedCall call = calls_by_rows().front();
  call.call.size = {135, 128, 128, 4};
  if (thorough()) call.call.config.reset();
  GroupedTrial trial(device(), call);
  EXPECT_OK(trial.verify({0, 0, 0, 0}));
  EXPECT_OK(trial.verify({0, 5, 5, 135}));
  trial.problem.b.batch_count = trial.problem.options.bias.batch_count = 0;
  trial.problem.options.groups.sizes = nullptr;
  EXPECT_OK(trial.verify({0, 0, 0, 0}));
}

// The emulator runs it at a distance that it can reach.
TEST_P(GroupedProducts, WeightsThatLieGigabytesApart) {
  const int64_t stride = (int64_t{1} << (GetParam() == kGpu ? 30 : 16)) + 64;
  constexpr int64_t kElements = int64_t{64} * 64;
  const testing::Buffer far(device(), ((2 * stride) + kElements) * sizeof(bfloat16_t));
  GroupedCall call = calls_by_rows().front();
  call.call.size = {48, 64, 64, 3};
  GroupedTrial trial(device(), call);
  trial.regroup({16, 32, 48});
  const AnyView apart = column_major(far.data<bfloat16_t>(), 64, 64).batched(3, stride);
  for (int group = 0; group < 3; ++group) {
    ASSERT_OK(device().copy(apart.matrix(group), trial.problem.b.matrix(group), kElements * sizeof(bfloat16_t)));
  }
  trial.problem.b = apart;
  ASSERT_OK(trial.run());
  EXPECT_OK(trial.check());
}

using GroupedStreams = GroupedTest;
RUN_ON(GroupedStreams, kGpu);

TEST_P(GroupedStreams, AGraphReplaysWithOtherSizes) {
  std::vector<GroupedCall> calls = each_scheduler();
  calls.push_back({calls_by_rows().front().call, Grouping::rows, true, true});
  calls.push_back(packed_calls()[3]);
  const Stream stream;
  for (const GroupedCall& call : calls) {
    GroupedTrial trial(device(), call);
    trial.problem.options.stream = stream;
    trial.regroup({0, 0, 0, 0, 0, 0});
    Graph graph;
    ASSERT_OK(graph.capture(stream, [&] { return trial.run(); }));
    for (const Sizes& sizes : {Sizes{1, 2, 70, 70, 71, 149}, Sizes{150, 0, 0, 0, 0, 0}}) {
      trial.regroup(sizes);
      ASSERT_OK(graph.replay(stream));
      EXPECT_OK(trial.check()) << call;
    }
  }
}

TEST_P(GroupedStreams, ACallWaitsForSizesThatTheKernelAheadWritesLate) {
  Kernel writer{.launch = {.threads = 1024}};
  ASSERT_OK(load(kLateWriter, writer));
  const Stream stream;
  GroupedCall fp8 = calls_by_rows()[2];
  fp8.call.size = {512, 128, 128, 4};
  GroupedCall by_depth = calls_by_depth().front();
  by_depth.call.size = {128, 128, 512, 4};
  GroupedCall portable = calls_by_rows().back();
  portable.call.size = fp8.call.size;

  for (const GroupedCall& call : {fp8, by_depth, portable}) {
    GroupedTrial trial(device(), call);
    trial.problem.options.stream = stream;
    const auto& [a, b, d, options, mode] = trial.problem;
    const auto whole = [](const AnyConstView& view) {
      return std::pair(view.data,
                       (view.offset(view.rows - 1, view.cols - 1, view.batch_count - 1) + 1) * size_of(view.type));
    };
    std::vector late{whole(per_row(options.groups.sizes, 4)), whole(a)};
    if (options.scale_a.values.present())
      late.insert(late.end(), {whole(options.scale_a.values), whole(options.scale_b.values)});
    ASSERT_OK(trial.verify({128, 256, 384, 512}));  // Once loaded, the call is enqueued well within the millisecond.
    for (const auto& [address, bytes] : late) {
      trial.regroup({128, 256, 384, 512});
      const testing::Buffer fresh(device(), bytes);
      void* to = const_cast<void*>(address);
      void* from = fresh.data();
      auto count = static_cast<int>(bytes / 16);
      ASSERT_EQ(bytes % 16, 0);
      ASSERT_OK(device().copy(from, to, bytes));
      ASSERT_OK(cuda(cudaMemsetAsync(to, 0, bytes, stream)));
      void* arguments[] = {static_cast<void*>(&to), static_cast<void*>(&from), &count};
      ASSERT_OK(device().launch(writer, 1, arguments, stream));
      ASSERT_OK(trial.run());
      ASSERT_OK(trial.check()) << bytes << " bytes were late in " << call;
    }
  }
}

class GroupRefusals : public FakePlatformTest {
 protected:
  /// Of 4 groups in 100 x 64 x 32, after `change`.
  template <class Change>
  static ::testing::AssertionResult refuses(const char* text, Change change, StatusCode code = kInvalid) {
    gemm::detail::Problem problem = linear(100, 64, 32, {.groups = {Grouping::rows, indices()}});
    problem.b = problem.b.batched(4, int64_t{64} * 32);
    change(problem, problem.options.groups);
    return refused(run(problem), code, text);
  }
  static const int32_t* indices() { return reinterpret_cast<const int32_t*>(nowhere(4)); }

  static constexpr StatusCode kInvalid = StatusCode::invalid_argument;
};

TEST_F(GroupRefusals, NameTheArgumentAndLaunchNothing) {
  using P = gemm::detail::Problem;
  using G = Groups;
  EXPECT_TRUE(refuses("options.groups.sizes is a null pointer", [](P&, G& g) { g.sizes = nullptr; }));
  EXPECT_TRUE(refuses("options.groups.kind is none", [](P&, G& g) { g.kind = Grouping::none; }));
  EXPECT_TRUE(refuses("gather and scatter need rows", [](P&, G& g) { g = {Grouping::slots, indices(), indices()}; }));
  EXPECT_TRUE(refuses("options.groups.rows is 0", [](P&, G& g) { g.gather = indices(); }));
  EXPECT_TRUE(refuses("A has 4 batches", [](P& p, G&) { p.a = p.a.batched(4, 3200); }));
  EXPECT_TRUE(refuses("B has 4", [](P&, G& g) { g.kind = Grouping::depth; }));
  EXPECT_TRUE(refuses("options.bias has a batch count of 3",
                      [](P& p, G&) { p.options.bias = per_column(nowhere(5), 64).batched(3, 64); }));
  EXPECT_TRUE(refuses("overlaps D", [](P& p, G& g) {
    g = {Grouping::rows, indices(), nullptr, indices(), 100};
    p.options.beta = 1;
    p.options.c = p.d;
  }));
  EXPECT_TRUE(refuses(
      "Grouping::depth takes no scales in blocks",
      [](P& p, G& g) {
        g.kind = Grouping::depth;
        p.a.type = p.b.type = DataType::e4m3;
        p.b.batch_count = 1;
        p.d = p.d.batched(4, 6400);
        p.options.scale_a = {row_major(reinterpret_cast<const float*>(nowhere(5)), 100, 1), 1, 128};
      },
      StatusCode::unsupported));
  EXPECT_EQ(fake.launches, 0);
}

}  // namespace
}  // namespace kukri::test
