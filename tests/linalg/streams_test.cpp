// Routines beside other work: many threads, many streams and graphs. Their bits depend on none of that.
#include <latch>
#include <list>
#include <thread>

#include "fixture.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

/// NaNs are equal here, as the unused triangle has them.
bool same_values(const Dense& x, const Dense& y) {
  bool same = true;
  x.for_each([&](int row, int col) {
    same = same && (x(row, col) == y(row, col) || (std::isnan(x(row, col).real()) && std::isnan(y(row, col).real())));
  });
  return same;
}

class LinalgStreams : public LinalgTest {
 protected:
  /// On a GPU the factorisations look ahead.
  [[nodiscard]] Cases busy() const {
    return Cases{{.n = on_gpu() ? 777 : 133, .k = 6}}.of({gemv, syrk, symm, trmm, trsm, cholesky, lu_factor, lu_solve});
  }

  static void expect_same_again(RoutineTrial& trial, const std::function<Status()>& run) {
    const Dense first = trial.results[0];
    const std::vector<int32_t> pivots = trial.pivots;
    trial.reset();
    ASSERT_OK(run());
    ASSERT_OK(trial.check());
    EXPECT_TRUE(same_values(trial.results[0], first));
    EXPECT_EQ(trial.pivots, pivots);
  }
};
RUN_ON(LinalgStreams, kGpu, kEmulator);

TEST_P(LinalgStreams, EveryRunGivesTheSameBits) {
  for_each_trial(Cases{busy().back()}.of(kSolvers) + Cases{{.routine = refined_solve}}, [&](RoutineTrial& trial) {
    ASSERT_OK(trial.verify());
    for (int run = 0; run < (on_gpu() ? 4 : 1); ++run) expect_same_again(trial, [&] { return trial.run(); });
  });
}

TEST_P(LinalgStreams, ThreadsThatStartTogetherAllGetTheirResults) {
  std::list<RoutineTrial> trials;
  for (const Case& given : busy() + (on_gpu() ? busy() : Cases{})) trials.emplace_back(device(), given);
  forget_kernels();  // So that the threads race to load them.

  std::latch ready(std::ssize(trials));
  std::vector<std::jthread> threads;
  for (RoutineTrial& trial : trials) {
    threads.emplace_back([&] {
      std::optional<Stream> stream;
      if (on_gpu()) trial.options.stream = stream.emplace();
      ready.arrive_and_wait();
      EXPECT_OK(trial.verify()) << trial.given;
    });
  }
}

class LinalgOnStreams : public LinalgStreams {
 protected:
  static Status copy(const AnyView& to, const AnyView& from, cudaStream_t stream) {
    return cuda(cudaMemcpyAsync(to.data, from.data, to.rows * to.cols * size_of(to.type), cudaMemcpyDefault, stream));
  }
};
RUN_ON(LinalgOnStreams, kGpu);

// Nothing but the stream orders a call after the copy that brings its matrix, and before the one that fetches it.
TEST_P(LinalgOnStreams, WorkOnASecondStreamKeepsItsPlaceInTheCallers) {
  const Cases cases = Cases{{.n = 777}}.of(kFactorisations).spaced({Spacing::packed}).with(&Case::seed, {0, 1, 2, 3});
  for_each_trial(cases, [&](RoutineTrial& trial) {
    const Stream stream;
    const PlacedBatch original(device(), f64, 777, 777, 1, {.spacing = Spacing::packed});
    const PlacedBatch work(device(), f64, 777, 777, 1, {.spacing = Spacing::packed});
    const AnyView result = std::exchange(trial.call.d, work.view());
    trial.options.stream = stream;
    ASSERT_OK(copy(original.view(), result, stream));
    for (int round = 0; round < 20; ++round) {
      ASSERT_OK(copy(work.view(), original.view(), stream));
      ASSERT_OK(trial.run());
      ASSERT_OK(copy(result, work.view(), stream));
    }
    EXPECT_OK(trial.check());
  });
}

TEST_P(LinalgOnStreams, RefinedSolveRefusesToBeCaptured) {
  const Stream stream;
  RoutineTrial trial(device(), {.routine = refined_solve});
  trial.options.stream = stream;
  EXPECT_TRUE(refused(Graph().capture(stream, [&] { return trial.run(); }), StatusCode::unsupported, "being captured"));
  EXPECT_OK(trial.verify());
}

TEST_P(LinalgOnStreams, ACallCanBeCapturedAndReplayed) {
  const Stream stream;
  for (const Case& given : busy()) {
    SCOPED_TRACE(given);
    RoutineTrial trial(device(), given);
    trial.options.stream = stream;
    ASSERT_OK(trial.verify());
    size_t bytes = 0;
    ASSERT_OK(routine_workspace(trial.call, trial.options, bytes));
    const DeviceVector<uint8_t> workspace(device(), bytes + 16, 0xff);
    for (const bool own_workspace : {false, true}) {
      if (own_workspace) trial.options.workspace = {workspace.data(), bytes};
      trial.reset();
      Graph graph;
      ASSERT_OK(graph.capture(stream, [&] { return trial.run(); }));
      EXPECT_OK(trial.check_nothing_written()) << "the call ran during its capture";
      for (int round = 0; round < 2; ++round) expect_same_again(trial, [&] { return graph.replay(stream); });
    }
  }
}

}  // namespace
}  // namespace kukri::test
