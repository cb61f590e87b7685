// The runtime takes every valid call: random ones, with any mix of types, layouts, terms and groups, must all get as
// far as their launches. No kernel is compiled and no matrix touched, so they may be many and of any size.
#include <gmock/gmock.h>

#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "support/device.hpp"
#include "support/dice.hpp"
#include "support/fake_platform.hpp"

namespace kukri::test {
namespace {

using enum DataType;

/// A valid call on one GPU.
class RandomCall {
 public:
  explicit RandomCall(int seed) : dice_(seed) {
    if (rarely()) device = {.capability = dice_.one_of({86, 89, 100}), .sm_count = 28, .shared_bytes = 99 << 10};
    if (seed % 4 == 0 && device.capability == 90)
      device = {.sm_count = 6, .max_cluster = 1 + (seed / 4 % 2), .partition = true};
    choose_types();
    choose_matrices();
    choose_scales();
    choose_terms();
    options_.batch_invariant = rarely();
    options_.max_sms = rarely() ? dice_.one_of({1, 3, 100}) : 0;
  }

  DeviceInfo device;
  gemm::detail::Problem problem;

 private:
  bool rarely() { return dice_.below(5) == 0; }
  bool often() { return dice_.below(2) == 0; }
  int64_t extent() { return dice_.one_of({1, 2, 64, 4096, 1 + dice_.below(300), 8 * (1 + dice_.below(2000))}); }

  template <class T>
  T* address() {
    return reinterpret_cast<T*>(++addresses_ << 44);
  }
  AnyView strided(DataType type, int64_t rows, int64_t cols, int64_t batches) {
    const int64_t gap = rarely() ? 1 : 0;
    const Geometry matrix = often() ? Geometry{rows, cols, cols + gap, 1} : Geometry{rows, cols, 1, rows + gap};
    return {address<char>() + (rarely() ? size_of(type) : 0), type,
            matrix.batched(batches, (rows + gap) * (cols + gap))};
  }
  AnyView matrix(DataType type, int64_t rows, int64_t cols, int64_t batches) {
    AnyView view = strided(type, rows, cols, batches);
    if (dice_.below(16) == 0) view.pointers = address<void*>();
    return view;
  }
  int64_t some_batches() { return often() ? 1 : problem.results().batch_count; }
  DataType term_type() { return out_ == s32 ? dice_.one_of({s8, s32}) : dice_.one_of({out_, e4m3, f16, f32, f64}); }

  void choose_types() {
    in_ = dice_.one_of({f16, bf16, bf16, f32, f32, f64, c64, c128, s8, device.capability >= 89 ? e4m3 : u8});
    out_ = size_of(in_) > 4 ? in_ : dice_.one_of({bf16, f32, e5m2, s8, is_int8(in_) ? s32 : f16});
    if (in_ == f32) options_.precision = dice_.one_of({Precision::full, Precision::tf32, Precision::f32x3});
    if (in_ == f16 && rarely()) options_.precision = Precision::f16_sums;
    if (in_ == e4m3 && rarely()) options_.precision = Precision::fast_sums;
    const bool in_bytes = (in_ == e4m3 || in_ == s8) && out_ != s32;
    if ((in_bytes || (size_of(in_) == 2 && options_.precision == Precision::full)) && often()) {
      options_.packing.format = {in_bytes ? 4 : dice_.one_of({4, 8}), dice_.one_of({32, 64, 128}), often()};
      if (rarely()) options_.packing.permutation = address<int32_t>();
    }
    if (!is_complex(in_) && out_ != s32) {
      options_.activation = dice_.one_of({Activation::none, Activation::gelu, Activation::swiglu});
    }
  }

  void choose_matrices() {
    using enum Grouping;
    Groups& groups = options_.groups;
    groups.kind = dice_.one_of({none, none, rows, rows, slots, problem.packed() ? none : depth});
    if (groups.kind != none) groups.sizes = address<int32_t>();
    if (groups.kind == rows && often()) groups.gather = address<int32_t>();
    if (groups.kind == rows && rarely()) groups.scatter = address<int32_t>();
    groups.rows = extent();
    const int64_t k = dice_.below(12) == 0 ? 0 : extent();
    const int64_t width = round_up<int64_t>(extent(), problem.packed() && problem.gated() ? 64 : 1);
    const int64_t n = problem.gated() ? 2 * width : width;
    const int64_t count = dice_.one_of({1, 3, 40});
    const bool one_a = groups.kind == rows || groups.kind == depth || rarely();
    const int64_t count_b = groups.kind == depth ? 1 : count;
    problem.a = matrix(in_, groups.gather != nullptr ? extent() - 1 : groups.rows, k, one_a ? 1 : count);
    problem.b = problem.packed() ? PackedWeights{address<char>(), k, n, count_b}.view()
                                 : AnyConstView(matrix(in_, k, n, count_b));
    problem.d =
        matrix(out_, groups.scatter != nullptr ? extent() : groups.rows, width, groups.kind == rows ? 1 : count);
  }

  /// As for A, with K along its rows.
  Scale scale_of(const Geometry& operand, bool may_share_rows) {
    if (out_ == s32 || dice_.below(3) == 0) return {};
    if (!is_fp8(in_) || problem.packed() || problem.grouping() == Grouping::depth || rarely())
      return AnyConstView(strided(f32, often() ? operand.rows : 1, 1, some_batches()));
    const int across = may_share_rows && often() ? 128 : 1;
    return {strided(f32, ceil_div<int64_t>(operand.rows, across), ceil_div<int64_t>(operand.cols, 128), some_batches()),
            across, 128};
  }
  void choose_scales() {
    options_.scale_a = scale_of(problem.a, options_.groups.gather == nullptr);
    const Scale of_b = scale_of(problem.b.transposed(), true);
    options_.scale_b = {of_b.values.transposed(), of_b.block_cols, of_b.block_rows};
    if (problem.packed() && size_of(in_) == 1) options_.scale_b = AnyConstView(strided(f32, 1, problem.b.cols, 1));
  }

  void choose_terms() {
    const int64_t m = problem.results().rows;
    const int64_t n = problem.b.cols;
    const bool crowded = rarely();
    const auto term = [&] {
      return matrix(crowded && out_ != s32 ? f64 : term_type(), crowded || often() ? m : 1, crowded || often() ? n : 1,
                    some_batches());
    };
    if (rarely()) options_.alpha = often() ? Scalar(0) : Scalar(address<char>(), term_type());
    if (often()) {
      options_.beta = often() ? Scalar(1) : Scalar(address<char>(), term_type());
      options_.c = matrix(term_type(), m, n, some_batches());
    }
    if (often()) options_.bias = term();
    if (dice_.below(3) == 0) options_.pre_activation = matrix(term_type(), m, n, problem.d.batch_count);
    if (!is_complex(in_) && rarely()) options_.amax = address<float>();
    if (!crowded && !rarely()) return;
    options_.epilogue.text = "x";
    constexpr const char* kNames[] = {"p", "q", "r", "s", "t", "u"};
    for (int i = dice_.below(Expression::kMaxOperands); i >= 0; --i)
      options_.epilogue.operands[i] = {kNames[i], term()};
  }

  Dice dice_;
  Options& options_ = problem.options;
  DataType in_ = f16;
  DataType out_ = f16;
  uintptr_t addresses_ = 0;
};

TEST(Planning, EveryValidCallIsLaunched) {
  static FakeDevice fake;
  static constexpr runtime::Platform kPlatform{[]() -> Device& { return fake; },
                                               [](const runtime::Source&, int, runtime::Compiled&) { return Status{}; },
                                               [](const std::string&, const void*&) { return Status{}; }};
  const runtime::ThreadPlatform chosen(kPlatform);
  for (int seed = 0; seed < 4000; ++seed) {
    const RandomCall call(seed);
    fake.info = call.device;
    gemm::Config config;
    ASSERT_OK(gemm::detail::check(call.problem)) << seed;
    ASSERT_OK(runtime::choose_config(call.problem, call.device, config)) << seed;
    ASSERT_OK(runtime::run<runtime::Matmul>(call.problem, config)) << seed;
  }
}

using Prepare = FakePlatformTest;

TEST_F(Prepare, CoversAGatherOrAScatterOfSeveralRowsForEachToken) {
  constexpr int kTokens = 150;
  const auto* const indices = reinterpret_cast<const int32_t*>(nowhere(4));
  for (const bool gathers : {false, true}) {
    // K is odd, so A is copied.
    const auto layer = [&](int64_t tokens) {
      gemm::detail::Problem problem = linear(4 * tokens, 512, 1001);
      problem.b = problem.b.batched(8, int64_t{512} * 1001);
      problem.options.groups = {Grouping::rows, indices, nullptr, nullptr, 4 * tokens};
      (gathers ? problem.options.groups.gather : problem.options.groups.scatter) = indices;
      (gathers ? problem.a.rows : problem.d.rows) = tokens;
      return problem;
    };
    const auto [a, b, d, options, mode] = layer(kTokens);
    size_t bytes = 0;
    forbid_compiling(false);
    ASSERT_OK(prepare_matmul(a, b, d, options, 1, bytes));
    forbid_compiling(true);
    for (int tokens = 1; tokens <= kTokens; ++tokens) {
      gemm::detail::Problem problem = layer(tokens);
      problem.options.workspace = {nowhere(5), bytes};
      ASSERT_OK(run(problem)) << tokens;
    }
  }
}

TEST_F(Prepare, TakesScalarsThatAreYetToBeAllocated) {
  const auto [a, b, d, options, mode] = linear(64, 64, 64, {.alpha = static_cast<const float*>(nullptr)});
  size_t bytes = 0;
  EXPECT_OK(matmul_workspace(a, b, d, options, bytes));
  EXPECT_TRUE(refused(matmul(a, b, d, options), StatusCode::invalid_argument, "options.alpha is a null pointer"));
}

}  // namespace
}  // namespace kukri::test
