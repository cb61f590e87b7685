// An expression's further outputs, its sums and maxima, and its pairs of columns. The values are small whole numbers,
// so every order of summing is exact.
#include <gmock/gmock.h>

#include <kukri/kukri.h>

#include <kukri/testing.hpp>

#include "c/c_structs.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "support/fake_platform.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using epilogue::kAll;
using gemm::Config;
using testing::Matrix;

struct Wanted {
  Reduction reduction = Reduction::none;
  int block_rows = 1;
  int block_cols = 1;
  DataType type = f32;
  Order order = Order::row_major;
};

struct Extents {
  int m = 1;
  int n = 1;
  int k = 1;
  int batches = 1;
};

struct Fusion {
  std::optional<Config> config;
  std::vector<Wanted> outputs;
  bool pairs = false;
  DataType type = bf16;
};

/// D is x + gain, less y if there are pairs. Output i is of (i + 1) * x - 99, plus any y, so most are negative.
class FusedCall {
 public:
  FusedCall(Device& device, const Fusion& fusion, Extents size)
      : fusion_(fusion),
        size_(size),
        a_(device, {fusion.type, size.m, size.k, Order::row_major, 0, size.batches}),
        b_(device, {fusion.type, size.k, size.n, Order::column_major}),
        right_(device, b_.layout()),
        gain_(device, {f32, 1, size.n}),
        d_(device, {fusion.type == f64 ? f64 : f16, size.m, size.n, Order::row_major, 0, size.batches}) {
    uint64_t seed = 0;
    for (Matrix* const input : {&a_, &b_, &right_, &gain_}) testing::fill_integers(*input, -2, 2, ++seed);
    problem = {a_.view(), b_.view(), d_.view(), {}};
    problem.options.epilogue = {fusion.pairs ? "x + gain - y" : "x + gain", {{"gain", gain_.view()}}};
    problem.options.epilogue.pairs = fusion.pairs;
    if (fusion.pairs) problem.options.b_right = right_.view();
    for (const Wanted& wanted : fusion.outputs) {
      const size_t i = outputs_.size();
      const testing::MatrixLayout layout{
          wanted.type, ceil_div(size.m, wanted.block_rows), ceil_div(size.n, wanted.block_cols), wanted.order, 0,
          size.batches};
      texts_[i] = std::to_string(i + 1) + " * x - 99" + (fusion.pairs ? " + y" : "");
      const bool in_blocks =
          wanted.reduction != Reduction::none && std::max(wanted.block_rows, wanted.block_cols) != kAll;
      problem.options.epilogue.outputs[i] = {texts_[i].c_str(), outputs_.emplace_back(device, layout).view(),
                                             wanted.reduction, in_blocks ? wanted.block_rows : 0,
                                             in_blocks ? wanted.block_cols : 0};
    }
  }

  [[nodiscard]] Status run() const {
    return fusion_.config ? runtime::run<runtime::Matmul>(problem, *fusion_.config)
                          : runtime::run<runtime::Matmul>(problem);
  }

  Status check() {
    std::vector<std::pair<double, double>> products;
    testing::Reference of_d;
    for (int line = 0; line < size_.batches * size_.m; ++line) {
      for (int col = 0; col < size_.n; ++col) {
        auto& [x, y] = products.emplace_back();
        for (int k = 0; k < size_.k; ++k) {
          x += a_.get(line % size_.m, k, line / size_.m) * b_.get(k, col);
          y += fusion_.pairs ? a_.get(line % size_.m, k, line / size_.m) * right_.get(k, col) : 0;
        }
        of_d.push_back({x + gain_.get(0, col) - y});
      }
    }
    KUKRI_TRY(testing::check_exact(d_, of_d));
    int i = 0;
    for (Matrix& output : outputs_) {
      const Wanted& wanted = fusion_.outputs[i++];
      const testing::MatrixLayout& layout = output.layout();
      const bool takes_maximum = wanted.reduction == Reduction::max;
      testing::Reference expected(layout.rows * layout.cols * size_.batches, {takes_maximum ? -HUGE_VAL : 0});
      for (int at = 0; at < static_cast<int>(products.size()); ++at) {
        const int line = at / size_.n;
        const int64_t row = (line / size_.m * layout.rows) + (line % size_.m / wanted.block_rows);
        double& total = expected[(row * layout.cols) + (at % size_.n / wanted.block_cols)].value;
        const double value = (i * products[at].first) - 99 + products[at].second;
        total = takes_maximum ? std::max(total, value) : total + value;
      }
      KUKRI_TRY(testing::check_exact(output, expected));
    }
    return {};
  }

  gemm::detail::Problem problem;

 private:
  Fusion fusion_;
  Extents size_;
  Matrix a_, b_, right_, gain_, d_;
  std::list<Matrix> outputs_;
  std::string texts_[Expression::kMaxOutputs];
};

constexpr Wanted kRowSums{Reduction::sum, 1, kAll};
constexpr Wanted kRowMaxima{Reduction::max, 1, kAll, f64};
constexpr Wanted kColumnSums{Reduction::sum, kAll, 1};
constexpr Wanted kColumnMaxima{Reduction::max, kAll, 1};
constexpr Wanted kTotal{Reduction::sum, kAll, kAll, f64};
constexpr Wanted kCopy{.type = bf16};

using Outputs = RuntimeTest;
RUN_ON(Outputs, kGpu, kEmulator);

TEST_P(Outputs, AreRightOnEveryWayOutOfAKernel) {
  constexpr auto kAmpere = gemm::Backend::ampere;
  const std::vector<Wanted> lines{kRowSums, kCopy, kColumnMaxima, kTotal};
  const std::vector<Wanted> blocks{
      {Reduction::max, 1, 64}, {Reduction::sum, 128, 1, f32, Order::column_major}, {Reduction::sum, 3, 128}};
  const std::vector<Wanted> copies{{.type = f32, .order = Order::column_major}, {.type = s8}, kRowMaxima};
  std::vector<Fusion> fusions{
      {Config{.tile = {128, 152, 64}, .cluster = {2, 1}, .widest = 192}, lines},
      {Config{.tile = {64, 24, 64}, .cluster = {1, 1, 2}, .swap = true}, lines},
      {Config{.tile = {128, 64, 64}, .schedule = gemm::Schedule::pingpong}, blocks},
      {Config{.tile = {64, 80, 64}}, copies, true},
      {Config{.tile = {64, 128, 64}, .widest = 128}, {{.type = s8}, kCopy}},
      {Config{.tile = {64, 136, 64}, .schedule = gemm::Schedule::pingpong, .swap = true}, {kCopy, {.type = s8}}},
      {Config{.tile = {128, 64, 64}, .swap = true}, blocks, true},
      {Config{.tile = {64, 64, 32}, .backend = kAmpere, .slices = 2}, {kCopy, kColumnSums, blocks[0]}, true},
      {Config{.tile = {64, 32, 16}}, {kRowMaxima, {.type = f64}}, false, f64},
  };
  for (const DataType type : {bf16, f16, f32, f64}) {
    for (int i = 0; i < 6 && (GetParam() == kGpu || tests_everything()); ++i)
      fusions.push_back({{}, i / 2 == 0 ? lines : (i / 2 == 1 ? blocks : copies), i % 2 == 0, type});
  }
  for_each_in_parallel(fusions, [&](const Fusion& fusion) {
    for (const Extents size : {Extents{1, 1, 8}, {147, 333, 72, 2}, {261, 67, 0}}) {
      FusedCall call(device(), fusion, size);
      ASSERT_OK(call.run()) << "fusion " << &fusion - fusions.data() << " with " << size.m << " rows";
      EXPECT_OK(call.check()) << "fusion " << &fusion - fusions.data() << " with " << size.m << " rows";
    }
  });
}

TEST_P(Outputs, KeepANanAndGiveARowTheSameBitsInAnyBatch) {
  Matrix a(device(), {bf16, 200, 64});
  Matrix b(device(), {bf16, 64, 456, Order::column_major});
  const Matrix d(device(), {bf16, 200, 456});
  testing::fill_normal(a, 1);
  testing::fill_normal(b, 2);
  a.set(9, 0, 0, NAN);
  a.upload();
  const auto reduce = [&](int first, int rows, Matrix& results) -> Status {
    const AnyView both = results.view().block(first, 0, rows, 2);
    KUKRI_TRY(matmul(a.view().block(first, 0, rows, 64), b.view(), d.view().block(0, 0, rows, 456),
                     {.epilogue = {.text = "x",
                                   .outputs = {{"x * x", both.block(0, 0, rows, 1), Reduction::sum},
                                               {"col == 77 ? x : 1", both.block(0, 1, rows, 1), Reduction::max}}},
                      .batch_invariant = true}));
    return results.check_guards();
  };
  Matrix together(device(), {f32, 200, 2});
  Matrix apart(device(), {f32, 200, 2});
  ASSERT_OK(reduce(0, 200, together));
  for (const auto& [first, rows] : {std::pair{0, 1}, {1, 50}, {51, 149}}) ASSERT_OK(reduce(first, rows, apart));
  for (int i = 0; i < 400; ++i) {
    const double found = apart.get(i / 2, i % 2);
    EXPECT_TRUE(i / 2 == 9 ? std::isnan(found) : found == together.get(i / 2, i % 2)) << i;
  }
}

TEST_P(Outputs, FromC) {
  FusedCall call(device(), {{}, {{Reduction::max, 1, 64}}, true}, {5, 72, 16});
  const auto& [a, b, d, given, mode] = call.problem;
  const ExpressionOutput& output = given.epilogue.outputs[0];
  const kukri_matrix m[] = {describe(a),
                            describe(b),
                            describe(d),
                            describe(given.b_right),
                            describe(given.epilogue.operands[0].values),
                            describe(output.values)};
  const kukri_operand gain{"gain", m + 4};
  const kukri_output maxima{output.text, m + 5, KUKRI_REDUCTION_MAX, 1, 64};
  kukri_options options{};
  options.size = sizeof options;
  options.epilogue = given.epilogue.text;
  options.operands = &gain;
  options.outputs = &maxima;
  options.operand_count = options.output_count = options.pairs = 1;
  options.b_right = m + 3;
  ASSERT_EQ(kukri_matmul(m, m + 1, m + 2, &options), KUKRI_SUCCESS) << kukri_last_error();
  EXPECT_OK(call.check());
}

TEST_P(Outputs, RefuseMistakes) {
  using Problem = gemm::detail::Problem;
  const auto output = [](Problem& problem, int i) -> auto& { return problem.options.epilogue.outputs[i]; };
  const std::pair<const char*, std::function<void(Problem&)>> mistakes[] = {
      {"outputs but no text",
       [](Problem& p) { p.options.epilogue.text = p.options.epilogue.operands[0].name = nullptr; }},
      {"outputs[0] has the reduction sum: it needs a text", [&](Problem& p) { output(p, 0).text = nullptr; }},
      {"blocks need sum or max", [&](Problem& p) { output(p, 1).block_cols = 64; }},
      {"outputs[0] is 8 x 1 in 1 batches: it must be 9 x 1", [&](Problem& p) { --output(p, 0).values.rows; }},
      {"outputs[1] is 9 x 71 in 1 batches: it must be 9 x 72", [&](Problem& p) { --output(p, 1).values.cols; }},
      {"blocks of 1 x 48", [&](Problem& p) { output(p, 0).block_cols = 48; }},
      {"sums and maxima are f32 or f64", [&](Problem& p) { output(p, 0).values.type = bf16; }},
      {"overlaps D", [&](Problem& p) { output(p, 1).values = p.d; }},
      {"overlaps options.epilogue.outputs[0]",
       [&](Problem& p) { output(p, 1).values.data = output(p, 0).values.data; }},
      {"options.workspace", [&](Problem& p) { p.options.workspace = {output(p, 1).values.data, 1 << 20}; }},
      {"but D is empty", [](Problem& p) { p.d.cols = p.b.cols = p.options.b_right.cols = 0; }},
      {"it must be like B", [](Problem& p) { ++p.options.b_right.col_stride; }},
      {"options.b_right needs a gated epilogue", [](Problem& p) { p.options.epilogue.pairs = false; }},
      {"uses them up", [](Problem& p) { p.options.activation = Activation::swiglu; }},
      {"an operand named 'y'", [](Problem& p) { p.options.epilogue.operands[0].name = "y"; }},
      {"oops", [&](Problem& p) { output(p, 1).text = "oops"; }},
  };
  for (const auto& [text, spoil] : mistakes) {
    FusedCall call(device(), {{}, {kRowSums, kCopy}, true}, {9, 72, 16});
    spoil(call.problem);
    EXPECT_THAT(call.run().message(), ::testing::HasSubstr(text));
  }
  for (const Config& config : {Config{.tile = {64, 72, 64}}, {.tile = {64, 64, 64}, .slices = 2}}) {
    EXPECT_THAT(FusedCall(device(), {config, {{Reduction::sum, 1, 64}}}, {9, 72, 16}).run().message(),
                ::testing::HasSubstr(config.slices == 1 ? "multiple of 64" : "slices must be 1"));
  }
}

using OutputPlans = FakePlatformTest;

TEST_F(OutputPlans, ExistForEveryKindOfProduct) {
  for (const int capability : {90, 80}) {
    fake.info.capability = capability;
    for (const DataType type : {bf16, e4m3, s8, f32, f64}) {
      for (unsigned choices = 0; choices < 128 && (capability == 90 || type != e4m3); ++choices) {
        const auto chosen = [&](int bit) { return (choices >> bit & 1) != 0; };
        const auto matrix = [](DataType of, int64_t rows, int64_t cols, bool by_rows = true) {
          return AnyView(nullptr, of, {rows, cols, by_rows ? cols : 1, by_rows ? 1 : rows});
        };
        const int m = chosen(0) ? 3 : 1400;
        const int n = chosen(1) ? 250 : 4096;
        const int k = chosen(1) ? 100 : 4096;
        Options options{.epilogue = {.text = "x",
                                     .outputs = {{"x", matrix(f32, m, n)},
                                                 {"x", matrix(f32, m, ceil_div(n, 128)), Reduction::max, 1, 128}},
                                     .pairs = chosen(2)},
                        .batch_invariant = chosen(3)};
        if (chosen(4)) options.epilogue.outputs[2] = {"x", matrix(f32, ceil_div(m, 64), n), Reduction::sum, 64, 1};
        size_t bytes = 0;
        EXPECT_OK(matmul_workspace(matrix(type, m, k), matrix(type, k, chosen(2) ? 2 * n : n, chosen(5)),
                                   matrix(type == f64 ? f64 : bf16, m, n, chosen(6)), options, bytes))
            << name_of(type) << " with choices " << choices << " on sm_" << capability;
      }
    }
  }
}

}  // namespace
}  // namespace kukri::test
