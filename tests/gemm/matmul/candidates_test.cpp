// What the planner weighs for plain layers, for wide elements, for batches and on other GPUs: which kernels, and that
// each is right.
#include <set>

#include <kukri/gemm/launch.hpp>

#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "support/dice.hpp"
#include "support/gemm_case.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using gemm::Backend;
using gemm::Config;
using testing::MatrixLayout;

class Candidates : public RuntimeTest {
 protected:
  struct Case {
    MatrixLayout a;
    MatrixLayout b;
    MatrixLayout d;
    Config config;
  };

  /// Each tile of the planner's gets a random layout and a random way of slicing. The emulator takes one in `share`.
  void check(DataType type, Size size, std::optional<Backend> backend, int share,
             Precision precision = Precision::full) {
    const auto draw = [&](DataType of, int rows, int cols) {
      MatrixLayout layout = padded({of, dice_.one_of({Order::row_major, Order::column_major})}, rows, cols,
                                   size.batches, dice_.one_of({0, 0, 1}));
      layout.conjugate = is_complex(of) && dice_.below(2) == 0;
      return layout;
    };
    std::vector<Case> cases;
    std::set<std::string> seen;
    for (int turn = 0; turn < 60; ++turn) {
      const Case drawn{
          draw(type, size.m, size.k), draw(type, size.k, size.n), draw(sum_type(type), size.m, size.n), {}};
      const GemmCase test(device(), drawn.a, drawn.b, drawn.d);
      const std::vector<Config> configs =
          runtime::candidate_configs(test.problem({.precision = precision}), info, backend);
      ASSERT_FALSE(configs.empty());
      const Config config = configs[dice_.below(std::ssize(configs))];
      const Config tile{.tile = {config.tile.m, config.widest != 0 ? 0 : config.tile.n, config.tile.k},
                        .cluster = config.cluster,
                        .backend = config.backend,
                        .warps = config.warps,
                        .widest = config.widest};
      if (seen.insert(runtime::initializer(tile)).second && (GetParam() == kGpu || (seen.size() - 1) % share == 0))
        cases.emplace_back(drawn).config = config;
    }
    for_each_in_parallel(cases, [&](const Case& given) {
      GemmCase test(device(), given.a, given.b, given.d);
      EXPECT_OK(test.verify([&] {
        return runtime::run<runtime::Matmul>(test.problem({.precision = precision}), given.config);
      })) << name_of(type)
          << " " << size << " with " << runtime::initializer(given.config);
    });
  }

 private:
  Dice dice_{1};
};
RUN_ON(Candidates, kGpu, kEmulator);

TEST_P(Candidates, OfWideElements) {
  for (const DataType type : {f32, c64, f64, c128}) check(type, {141, 139, 275}, {}, 4);
}

TEST_P(Candidates, OfPlainLayers) {
  for (const DataType type : {bf16, e4m3, s8}) check(type, {341, 339, 555}, {}, 8);
  check(f16, {200, 136, 1608}, {}, 12);
  check(bf16, {541, 39, 24}, {}, 8);
}

TEST_P(Candidates, OfGpusWithoutWgmma) {
  for (const DataType type : {bf16, s8}) check(type, {141, 139, 555}, Backend::ampere, 5);
  for (const DataType type : {f32, c64}) {
    check(type, {141, 75, 275}, Backend::ampere, 4, Precision::f32x3);
    check(type, {141, 75, 275}, {}, 4, Precision::fma);
  }
}

TEST_P(Candidates, OfBatchesOfSmallMatrices) {
  for (const DataType type : {bf16, s8, f32, c64, f64, c128})
    check(type, {13, 35, 6, (5 * info.sm_count) + 3}, Backend::batched, 9);
  check(f32, {33, 5, 41, 7}, Backend::batched, 9, Precision::tf32);
}

/// The product is large enough for the multistage kernel to get aligned copies of 16-bit operands.
TEST_P(Candidates, UnalignedNarrowOperandsAreCopiedForALargeProduct) {
  GemmCase test(device(), {f16, 330, 331}, {f16, 331, 333}, {f32, 330, 333});
  const Config config{.tile = {64, 64, 64}, .backend = Backend::ampere};
  EXPECT_TRUE(gemm::detail::Repacking(test.problem(), gemm::detail::spec_of(test.problem(), config)).needs_repack());
  EXPECT_OK(test.verify([&] { return runtime::run<runtime::Matmul>(test.problem(), config); }));
}

using LongCandidates = RuntimeTest;
RUN_ON(LongCandidates, kGpu);

/// Whether TMA overwrites a stage too soon shows only when every SM goes round its ring many times.
TEST_P(LongCandidates, DoublesBehindTmaAgreeWithTheMultistageKernel) {
  for (const DataType type : {f64, c128}) {
    GemmCase test(device(), {type, 2144, 1056}, {type, 1056, 576}, {type, 2144, 576});
    const auto results = [&](const Config& config) {
      EXPECT_OK(runtime::run<runtime::Matmul>(test.problem(), config));
      std::vector<double> values(size_t{2144} * 576 * size_of(type) / sizeof(double));
      EXPECT_OK(device().copy(values.data(), test.d.view().data, values.size() * sizeof(double)));
      return values;
    };
    const std::vector<double> expected = results({.tile = {64, 64, 16}, .backend = Backend::ampere});
    for (const Config& config : runtime::candidate_configs(test.problem(), info, Backend::hopper))
      EXPECT_TRUE(results(config) == expected) << runtime::initializer(config);
  }
}

/// The back ends and precisions of the candidates for f32.
std::set<std::pair<Backend, Precision>> families(const DeviceInfo& device, int64_t depth,
                                                 Precision precision = Precision::full) {
  const auto matrix = [](int64_t rows, int64_t cols) { return AnyView(nullptr, f32, {rows, cols, cols, 1}); };
  const gemm::detail::Problem problem{
      matrix(512, depth), matrix(depth, 512), matrix(512, 512), {.precision = precision}};
  std::set<std::pair<Backend, Precision>> found;
  for (const Config& config : runtime::candidate_configs(runtime::with_placeholders(problem), device))
    found.emplace(config.backend, config.precision);
  return found;
}

TEST(Families, F32TakesTheTensorCoresOnlyWhereTheyAreExactAndFaster) {
  using Set = decltype(families({}, 0));
  constexpr std::pair kWgmma(Backend::hopper, Precision::f32x3);
  constexpr std::pair kWidened(Backend::ampere, Precision::full);
  constexpr std::pair kSplit(Backend::ampere, Precision::f32x3);
  constexpr std::pair kCores(Backend::cuda_cores, Precision::full);
  EXPECT_EQ(families({}, 512), (Set{kWgmma, kWidened}));
  EXPECT_EQ(families({}, runtime::kLeastSplitDepth - 1), Set{kWidened});
  EXPECT_EQ(families({}, 512, Precision::fma), Set{kCores});
  EXPECT_EQ(families({.f32_per_f64 = 64}, 512), (Set{kWgmma, kSplit}));
  EXPECT_EQ(families({.capability = 80}, 512), Set{kSplit});
  EXPECT_EQ(families({.capability = 80}, runtime::kLeastSplitDepth - 1), Set{kCores});
  EXPECT_EQ(families({.capability = 89}, 512), Set{kCores});
  EXPECT_EQ(families({.capability = 89}, 512, Precision::f32x3), Set{kSplit});
  EXPECT_EQ(families({.capability = 89}, runtime::kLeastSplitDepth - 1, Precision::f32x3), Set{kCores});
}

}  // namespace
}  // namespace kukri::test
