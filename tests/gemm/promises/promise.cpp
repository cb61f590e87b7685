#include "promise.hpp"

#include <set>
#include <tuple>

#include "runtime/ops/gemm/candidates.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::test {

PlainCall KernelChoice::call(Size size) const {
  const auto placed = [](gemm::detail::Operand operand) { return Placement{operand.type, operand.order}; };
  PlainCall call{size, placed(spec.a), placed(spec.b), placed(spec.d)};
  if (c) call.c = placed(*c);
  call.beta = c ? 1 : 0;
  return call;
}

void PromiseTest::SetUp() {
  RuntimeTest::SetUp();
  static std::set<runtime::DeviceKind> compiled;
  if (IsSkipped() || HasFatalFailure() || !compiled.insert(GetParam()).second) return;
  for_each_in_parallel(kernels(), [&](const KernelChoice& kernel) {
    EXPECT_OK(Scene(device(), kernel.call(kDeep)).verify(kernel.spec.config)) << runtime::initializer(kernel.spec);
  });
}

std::vector<KernelChoice> PromiseTest::kernels() const {
  using enum DataType;
  using enum gemm::Backend;
  constexpr Order kRows = Order::row_major;
  constexpr Order kColumns = Order::column_major;
  std::vector<KernelChoice> list;
  for (const gemm::Config& config : {kSliced, kInCluster, kPredicated}) {
    list.push_back({{config, kUsual.a, kUsual.b, kUsual.d}});
    list.push_back({{config, kUsual.a, kUsual.b, kUsual.d}, kUsual.d});
  }
  constexpr gemm::Config kShared{.tile = {128, 40, 32}, .cluster = {2, 1}, .swap = true, .slices = 2};
  list.push_back({{kShared, {f16, kColumns}, {f16, kRows}, {f32, kColumns}}, {{f16, kColumns}}});
  constexpr gemm::Config kCores{.tile = {64, 64, 16}, .backend = cuda_cores};
  list.push_back({{kCores, {f32, kColumns}, {f32, kRows}, {f32, kRows}}, {{f32, kRows}}});
  if (!on_gpu()) return list;

  for (const gemm::Backend backend : {cuda_cores, half2, volta, ampere, hopper}) {
    const DataType type = backend == cuda_cores ? f32 : backend == hopper ? bf16 : f16;
    for (const gemm::Config& config : runtime::candidate_kernels(backend)) {
      list.push_back({.spec = {config, {type}, {type, kColumns}, {type}}, .on_menu = true});
    }
  }
  return list;
}

void PromiseTest::verify_planned(const std::vector<PlainCall>& calls) const {
  for_each_in_parallel(calls, [&](const PlainCall& call) { EXPECT_OK(Scene(device(), call).verify()) << call; });
}

void PromiseTest::verify_on_every_route(const std::vector<PlainCall>& calls) const {
  for_each_in_parallel(calls, [&](const PlainCall& call) {
    const Scene scene(device(), call);
    for (const gemm::Config& config : kRoutes) EXPECT_OK(scene.verify(config)) << call << runtime::initializer(config);
  });
}

std::vector<gemm::Config> PromiseTest::one_of_each_kind(const gemm::detail::Problem& problem) const {
  std::set<std::tuple<gemm::Schedule, bool, bool, bool, int>> kinds;
  std::vector<gemm::Config> configs;
  for (const gemm::Config& config : runtime::candidate_configs(problem, info)) {
    const auto [m, n, k] = config.cluster;
    if (kinds.emplace(config.schedule, config.swap, m * n > 1, k > 1, std::min(config.slices, 2)).second) {
      configs.push_back(config);
    }
  }
  EXPECT_FALSE(configs.empty());
  return configs;
}

void fill_to_cancel(GemmCase& test) {
  testing::Matrix& a = test.a;
  testing::Matrix& b = test.b;
  const int64_t depth = a.layout().cols;
  std::mt19937_64 engine(1);
  std::normal_distribution<double> normal;
  // Both are called in the order of K, so the first half is there to be mirrored.
  a.fill([&](int64_t row, int64_t k, int64_t batch) {
    return k < depth / 2 ? normal(engine) : -a.get(row, depth - 1 - k, batch);
  });
  b.fill([&](int64_t k, int64_t col, int64_t batch) {
    return k < depth / 2 ? normal(engine) : b.get(depth - 1 - k, col, batch);
  });
}

std::vector<double> elements_of(testing::Matrix& matrix) {
  EXPECT_OK(matrix.check_guards());
  const testing::MatrixLayout& layout = matrix.layout();
  std::vector<double> elements;
  for (int64_t batch = 0; batch < layout.batch_count; ++batch) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      for (int64_t col = 0; col < layout.cols; ++col) elements.push_back(matrix.get(row, col, batch));
    }
  }
  return elements;
}

}  // namespace kukri::test
