// What a routine asks of the device under max_sms and workspace, and that a refused call asks nothing.
#include <gmock/gmock.h>

#include <atomic>
#include <list>

#include <kukri/testing/matrix.hpp>

#include "fixture.hpp"
#include "support/spy.hpp"

namespace kukri::test {
namespace {

using ::testing::IsEmpty;

class LinalgWatched : public LinalgTest {
 protected:
  using enum StatusCode;
  using Spoil = std::function<void(RoutineCall&, Options&)>;

  void SetUp() override {
    LinalgTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    ASSERT_OK(start_spying(GetParam()));
  }

  /// Among them are those that take a workspace: for sums in slices, a mirrored A, a turned panel and aligned copies.
  [[nodiscard]] Cases hungry() const {
    const Cases special{{.routine = gemv, .n = 5, .k = 5003},
                        {.routine = lu_factor, .n = 133, .d = {Order::row_major}},
                        {.routine = lu_factor, .n = 700, .cols = 9},
                        {.routine = syrk, .type = f16, .k = 4099, .a = {.spacing = Spacing::odd}, .d_type = f32},
                        {.routine = refined_solve, .k = 2},
                        {.routine = refined_solve, .k = 2, .content = Content::ill_conditioned}};
    const Cases split{{.type = f32, .n = 1411, .precision = Precision::f32x3}};
    return Cases{{.n = 133, .k = 9}}.of(kAsynchronous) + special + (on_gpu() ? split.of(kFactorisations) : Cases{});
  }

  static void expect_refused(RoutineTrial& trial, StatusCode code, const std::string& text) {
    spy.forget();
    EXPECT_TRUE(refused(trial.run(), code, text)) << trial.given;
    EXPECT_THAT(spy.grids, IsEmpty()) << text;
    EXPECT_OK(trial.check_nothing_written());
  }

  void expect(const Cases& cases, StatusCode code, const char* text, const Spoil& spoil) const {
    for (const Case& given : cases) {
      RoutineTrial trial(device(), given);
      spoil(trial.call, trial.options);
      expect_refused(trial, code, text);
    }
  }
  void expect(const std::vector<Routine>& routines, const char* text, const Spoil& spoil) const {
    expect(Cases{{.n = 7, .k = 5}}.of(routines), invalid_argument, text, spoil);
  }
};
RUN_ON(LinalgWatched, kGpu, kEmulator);

TEST_P(LinalgWatched, NoLaunchHasMoreBlocksThanMaxSms) {
  for (const Case& given : hungry()) {
    RoutineTrial trial(device(), given);
    for (const int sms : {1, 3, 11}) {
      if (sms != 3 && (!thorough() || given.n > 1000)) continue;
      trial.options.max_sms = sms;
      trial.reset();
      spy.forget();
      EXPECT_OK(trial.verify()) << given;
      EXPECT_THAT(spy.grids, ::testing::AllOf(::testing::Not(IsEmpty()), ::testing::Each(::testing::Le(sms)))) << given;
    }
  }
}

TEST_P(LinalgWatched, TheSizeOfTheWorkspaceIsExact) {
  for (const Case& given : hungry()) {
    SCOPED_TRACE(given);
    RoutineTrial trial(device(), given);
    size_t bytes = 1;
    spy.forget();
    ASSERT_OK(routine_workspace(trial.call, trial.options, bytes));
    EXPECT_THAT(spy.grids, IsEmpty());
    ASSERT_OK(trial.verify());
    EXPECT_EQ(spy.borrowed, std::vector<size_t>(bytes > 0 ? 1 : 0, bytes));
    EXPECT_EQ(spy.unreturned, 0);
    if (bytes == 0) continue;

    // Aligned to 16 bytes and no more, and full of NaNs.
    testing::Matrix memory(device(), {.type = e4m3, .rows = 1, .cols = static_cast<int64_t>(bytes), .offset = 16});
    auto* const data = static_cast<char*>(memory.view().data);
    trial.reset();
    for (const Workspace bad : {Workspace{data, bytes - 1}, {data + 8, bytes}}) {
      trial.options.workspace = bad;
      expect_refused(trial, invalid_argument, "needs " + std::to_string(bytes));
    }
    trial.options.workspace = {data, bytes};
    EXPECT_OK(trial.verify());
    EXPECT_THAT(spy.borrowed, IsEmpty());
    EXPECT_OK(memory.check_guards());
  }
}

TEST_P(LinalgWatched, APreparedCallCompilesNothingMore) {
  // A platform of its own has no kernels yet, and this one counts those that it is asked for.
  static const runtime::Platform* real = nullptr;
  static std::atomic<int> compiled;
  static std::list<runtime::Platform> platforms;
  ASSERT_OK(runtime::current_platform(real));
  for (const Case& given : Cases{{.n = 133, .k = 9}}.of({symm, cholesky, lu_factor, lu_solve, refined_solve})) {
    RoutineTrial trial(device(), given);
    runtime::Platform& counting = platforms.emplace_back(*real);
    counting.compile = [](const runtime::Source& source, int capability, runtime::Compiled& result) {
      ++compiled;
      return real->compile(source, capability, result);
    };
    const runtime::ThreadPlatform chosen(counting);

    RoutineCall ahead = trial.call;
    ahead.a.data = ahead.b.data = ahead.d.data = ahead.pivots = nullptr;
    ahead.info = nullptr;
    ahead.outcome = nullptr;
    size_t asked = 0;
    size_t prepared = 0;
    compiled = 0;
    spy.forget();
    ASSERT_OK(routine_workspace(ahead, trial.options, asked));
    EXPECT_EQ(compiled, 0) << given;
    ASSERT_OK(prepare_routine(ahead, trial.options, prepared));
    EXPECT_GT(compiled.exchange(0), 0) << given;
    EXPECT_THAT(spy.grids, IsEmpty());
    EXPECT_OK(trial.verify()) << given;
    EXPECT_EQ(compiled, 0) << given;
    EXPECT_EQ(prepared, asked);
    EXPECT_EQ(spy.borrowed, std::vector<size_t>(asked > 0 ? 1 : 0, asked));
  }
}

using C = RoutineCall&;
using O = Options&;

TEST_P(LinalgWatched, BadShapesAreRefused) {
  expect(kAsynchronous, "is -1 x", [](C call, O) { call.d.rows = -1; });
  expect({gemv}, "gemv: x is 4 x 1: it must be 5 x 1, since A is 7 x 5", [](C call, O) { call.b.rows = 4; });
  expect({gemv}, "y is 6 x 1: it must be 7 x 1", [](C call, O) { call.d.rows = 6; });
  expect({syrk, herk, syr2k, her2k}, "C is 7 x 6: it must be 7 x 7", [](C call, O) { call.d.cols = 6; });
  expect({syr2k, her2k, symm, hemm, refined_solve}, "B is 7 x 4: it must be 7 x 5", [](C call, O) { call.b.cols = 4; });
  expect({symm, hemm, trmm, trsm, cholesky_solve, lu_solve, refined_solve}, "A is 7 x 6: it must be square",
         [](C call, O) { call.a.cols = 6; });
  expect({cholesky}, "cholesky: A is 7 x 6: it must be square", [](C call, O) { call.d.cols = 6; });
  expect({symm, trmm, trsm, lu_solve}, "is 7 x 5: it must be 7 x 7", [](C call, O) { call.side = Side::right; });
  expect({gemv, syrk, trsm, lu_solve}, "A has a batch count of 2", [](C call, O) { call.a.batch_count = 2; });
  expect({{.routine = refined_solve, .batches = 2}}, unsupported, "one matrix at a time", [](C, O) {});
}

TEST_P(LinalgWatched, BadTypesAndChoicesAreRefused) {
  expect({gemv, herk, trsm, cholesky, lu_factor}, "A is f16: it must be f32, f64, c64 or c128",
         [](C call, O) { call.a.type = call.b.type = call.d.type = f16; });
  expect({syrk}, "A is s8: it must be f32, f64, c64 or c128, f16 or bf16", [](C call, O) { call.a.type = s8; });
  expect({syrk}, "C is f64: it must be bf16 like A, or f32", [](C call, O) { call.a.type = bf16; });
  expect({syr2k, symm, refined_solve}, "B is f32: it must be f64 like A", [](C call, O) { call.b.type = f32; });
  expect({trmm, trsm, cholesky_solve, lu_solve}, "B is f32: it must be f64", [](C call, O) { call.d.type = f32; });
  expect({refined_solve}, "A is f32: it must be f64 or c128", [](C call, O) { call.a.type = f32; });
  expect({trsm}, "routine is 14", [](C call, O) { call.routine = Routine{14}; });
  expect({trsm}, "side is 2", [](C call, O) { call.side = Side{2}; });
  expect({trsm}, "triangle 3", [](C call, O) { call.triangle = Triangle{3}; });
  expect({trsm}, "diagonal 4", [](C call, O) { call.diagonal = Diagonal{4}; });
}

TEST_P(LinalgWatched, BadMemoryIsRefused) {
  expect(kAsynchronous, "is a null pointer", [](C call, O) { call.d.data = nullptr; });
  expect(kAsynchronous, "overlaps itself", [](C call, O) { call.d.row_stride = 0; });
  expect({gemv, syrk, trsm, lu_solve}, "A is a null pointer", [](C call, O) { call.a.data = nullptr; });
  expect({symm}, "a multiple of 8", [](C call, O) { call.b.data = static_cast<const char*>(call.b.data) + 4; });
  expect({syrk, trmm, trsm, cholesky_solve}, "memory of its own", [](C call, O) { call.a.data = call.d.data; });
  expect({gemv, symm, refined_solve}, "memory of its own", [](C call, O) { call.b.data = call.d.data; });
  expect(kFactorisations, "info is a null pointer", [](C call, O) { call.info = nullptr; });
  expect({lu_factor, lu_solve}, "pivots is a null pointer", [](C call, O) { call.pivots = nullptr; });
  expect({lu_factor}, "overlaps pivots", [](C call, O) { call.info = call.pivots; });
  expect(kFactorisations, "overlaps A", [](C call, O) { call.info = static_cast<int32_t*>(call.d.data); });
  expect({lu_solve}, "overlaps B", [](C call, O) { call.pivots = static_cast<int32_t*>(call.d.data); });
  expect({refined_solve}, "outcome is a null pointer", [](C call, O) { call.outcome = nullptr; });
}

TEST_P(LinalgWatched, OptionsThatARoutineDoesNotTakeAreRefused) {
  const char* const text = "options has a field that this routine does not take";
  expect({cholesky, cholesky_solve, lu_factor, lu_solve, refined_solve}, text, [](C, O options) { options.alpha = 2; });
  expect({trmm, trsm, cholesky}, text, [](C, O options) { options.beta = 1; });
  expect(kAsynchronous, text, [](C, O options) { options.activation = Activation::relu; });
  expect({syrk}, "only alpha, beta, precision", [](C call, O options) { options.c = call.d; });
  expect({gemv}, text, [](C call, O options) { options.bias = call.b; });
  expect({gemv}, text, [](C, O options) { options.batch_invariant = true; });
  expect({gemv, trsm}, "options.alpha is 1+2i: it must be real", [](C, O options) { options.alpha = {1, 2}; });
  const Cases complex{{.type = c128}};
  expect(complex.of({herk}), invalid_argument, "options.alpha is 1+2i", [](C, O options) { options.alpha = {1, 2}; });
  expect(complex.of({herk, her2k}), invalid_argument, "options.beta is 0-1i",
         [](C, O options) { options.beta = {0, -1}; });
  expect({syrk, trmm}, "options.alpha points to f32: it must point to f64",
         [](C call, O options) { options.alpha = {call.a.data, f32}; });
  expect(kAsynchronous, "needs f32 inputs", [](C, O options) { options.precision = Precision::f32x3; });
  expect({syrk}, "options.precision is f16_sums", [](C, O options) { options.precision = Precision::f16_sums; });
  expect(kAsynchronous, "options.max_sms is -1", [](C, O options) { options.max_sms = -1; });
}

}  // namespace
}  // namespace kukri::test
