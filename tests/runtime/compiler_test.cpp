// Compiling and caching need no GPU.
#include "runtime/jit/compiler.hpp"

#include <gmock/gmock.h>

#include <ctime>
#include <fstream>

#include <kukri/gemm/launch.hpp>
#include <kukri/host/packed_weights.hpp>

#include "runtime/jit/cache.hpp"
#include "runtime/jit/kernel.hpp"
#include "runtime/ops/conv/convolve.hpp"
#include "runtime/ops/gemm/candidates.hpp"
#include "runtime/ops/gemm/kernels.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "support/device.hpp"
#include "support/empty_cache.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"

namespace kukri::test {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kTrivial = "__global__ void kernel(int* out) { *out = 1; }";

class Compiler : public EmptyCacheTest {
 protected:
  /// Whether NVRTC had to run.
  static bool compiles(const std::string& source, int capability = 90) {
    runtime::Compiled compiled;
    EXPECT_OK(runtime::compile_for_gpu(source, capability, compiled));
    EXPECT_THAT(compiled.binary, ::testing::StartsWith("\177ELF"));
    return !compiled.log.empty();
  }
};

TEST_F(Compiler, CachesBySourceAndTarget) {
  EXPECT_TRUE(compiles(kTrivial));
  EXPECT_FALSE(compiles(kTrivial));
  EXPECT_TRUE(compiles(kTrivial, 80));
  EXPECT_TRUE(compiles(std::string(kTrivial).append(" ")));
  EXPECT_EQ(runtime::cache_usage().kernels, 3U);
}

TEST_F(Compiler, ReplacesADamagedEntry) {
  EXPECT_TRUE(compiles(kTrivial));
  const fs::path entry = fs::directory_iterator(folder)->path();
  for (const uintmax_t size : {fs::file_size(entry) - 1, uintmax_t{20}, uintmax_t{0}}) {
    fs::resize_file(entry, size);
    EXPECT_TRUE(compiles(kTrivial));
    EXPECT_FALSE(compiles(kTrivial));
  }
}

TEST_F(Compiler, WorksWithoutAWritableCache) {
  std::ofstream(folder / "file") << "in the way";
  cache.set((folder / "file" / "cache").c_str());
  EXPECT_TRUE(compiles(kTrivial));
  EXPECT_TRUE(compiles(kTrivial));
}

TEST_F(Compiler, PassesOnTheCompilersMessage) {
  runtime::Compiled compiled;
  EXPECT_TRUE(refused(runtime::compile_for_gpu("int x = missing;", 90, compiled), StatusCode::compile_failed,
                      "\"missing\" is undefined"));
  EXPECT_EQ(runtime::cache_usage().kernels, 0U);
}

struct Build {
  const runtime::JitKernel* kernel;
  int capability;

  bool operator==(const Build&) const = default;
};

const runtime::JitKernel* product_kernel(const gemm::detail::Spec& spec, const epilogue::Terms& terms = {}) {
  return &runtime::jit_kernel(runtime::ProductKernel{.spec = spec, .terms = terms});
}

/// Each takes seconds, so by default every fourth stands for the others.
void expect_clean(const std::vector<Build>& all) {
  std::vector<Build> builds;
  for (size_t i = 0; i < all.size(); i += tests_everything() ? 1 : 4) builds.push_back(all[i]);
  for_each_in_parallel(builds, [](const Build& build) {
    const runtime::Source source = build.kernel->source();
    SCOPED_TRACE(source.declarations + "for sm_" + std::to_string(build.capability));
    runtime::Compiled compiled;
    ASSERT_OK(runtime::kGpuPlatform.compile(source, build.capability, compiled));
    EXPECT_THAT(compiled.log, HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"));
    EXPECT_THAT(compiled.log, Not(HasSubstr("Performance Loss")));
    EXPECT_THAT(compiled.log, Not(HasSubstr("warning")));
  });
}

TEST_F(Compiler, NoHopperKernelOfThePlannerSpillsOrSerialisesWgmma) {
  std::vector<Build> builds{{&runtime::jit_kernel(runtime::ProductKernel{}.split_k_reduce()), 90},
                            {&runtime::relayout_kernel(), 90},
                            {&runtime::repack_kernel(), 90}};
  for (const gemm::Config& config : runtime::candidate_kernels(gemm::Backend::hopper)) {
    // The kinds of epilogue take turns.
    const gemm::detail::Operand d{builds.size() % 3 == 0 ? DataType::f32 : DataType::bf16, Order::row_major};
    const epilogue::Terms terms{
        .c = {builds.size() % 3 == 2 ? epilogue::Role::per_element : epilogue::Role::none, d.type}};
    const gemm::detail::Spec spec{.config = config,
                                  .b = {DataType::bf16, Order::column_major},
                                  .d = d,
                                  .operands = epilogue::detail::operands_of(terms)};
    builds.push_back({product_kernel(spec, terms), 90});
  }
  expect_clean(builds);
}

/// A layer of 4096 rows and columns.
gemm::detail::Problem layer(DataType in, DataType out, const Options& options = {}, int64_t depth = 4096,
                            int64_t groups = 1) {
  const auto matrix = [](DataType type, int64_t cols) { return AnyView(nullptr, type, {4096, cols, cols, 1}); };
  const AnyConstView b = options.packing.format.bits != 0 ? PackedWeights{nullptr, depth, 4096}.view()
                                                          : AnyConstView(matrix(in, depth).transposed());
  return {matrix(in, depth), b.batched(groups, 1 << 24), matrix(out, is_gated(options.activation) ? 2048 : 4096),
          options};
}

void add_kernels(const gemm::detail::Problem& problem, const std::vector<gemm::Config>& configs,
                 std::vector<Build>& builds, const DeviceInfo& target = {}) {
  for (const gemm::Config& config : configs) {
    runtime::Requirements needs;
    ASSERT_OK(runtime::find_requirements<runtime::Matmul>(problem, config, target, needs));
    const Build build{needs.kernels.front(), target.capability};
    if (std::ranges::count(builds, build) == 0) builds.push_back(build);
  }
}

TEST_F(Compiler, NorDoThoseOfPlainLayers) {
  using enum DataType;
  std::vector<Build> builds;
  const float* const none = nullptr;
  for (const gemm::detail::Problem& problem :
       {layer(bf16, bf16), layer(bf16, bf16, {.packing = {.format = {4, 128, false, bf16}}}),
        layer(e4m3, bf16, {.scale_a = per_row(none, 4096), .scale_b = per_column(none, 4096)}),
        layer(e4m3, bf16,
              {.scale_a = {row_major(none, 4096, 32), 1, 128}, .scale_b = {row_major(none, 32, 32), 128, 128}})}) {
    std::vector<gemm::Config> configs = runtime::candidate_configs(problem, {});
    // Of the others, only those are short of registers that share an SM or have two sets of accumulators.
    std::erase_if(configs, [&](const gemm::Config& config) {
      const gemm::detail::HopperTraits traits(gemm::detail::spec_of(problem, config));
      return config.widest == 0 && traits.blocks_per_sm == 1 && !(traits.main_loop.overlapped && config.tile.n == 128);
    });
    add_kernels(problem, configs, builds);
  }
  expect_clean(builds);
}

TEST_F(Compiler, NorDoThoseForOtherTypesEpiloguesAndGroups) {
  using enum DataType;
  constexpr auto kPingpong = gemm::Schedule::pingpong;
  std::vector<Build> builds;
  const float* const none = nullptr;
  const gemm::detail::Problem grouped = layer(bf16, bf16, {.groups = {Grouping::rows}}, 4096, 8);
  std::vector<gemm::Config> best = runtime::candidate_configs(grouped, {});
  best.resize(3);
  add_kernels(grouped, best, builds);
  add_kernels(layer(bf16, bf16, {.bias = per_column(none, 4096), .activation = Activation::gelu}),
              {{.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = kPingpong},
               {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong, .swap = true, .widest = 192}},
              builds);
  add_kernels(layer(bf16, bf16, {.activation = Activation::swiglu}), {{.tile = {128, 64, 64}, .schedule = kPingpong}},
              builds);
  add_kernels(layer(s8, s32), {{.tile = {128, 208, 128}, .cluster = {2, 1}, .schedule = kPingpong}}, builds);
  add_kernels(layer(f32, f32), {{.tile = {128, 128, 32}, .precision = Precision::f32x3}}, builds);
  expect_clean(builds);
}

TEST_F(Compiler, NorDoThoseForPackedWeightsWithAnAOf8Bits) {
  using enum DataType;
  std::vector<Build> builds;
  const float* const none = nullptr;
  for (const auto& [type, precision] :
       {std::pair{e4m3, Precision::fast_sums}, {e4m3, Precision::full}, {s8, Precision::full}}) {
    for (const int variant : {0, 1, 2, 3, 4, 5, 6, 7}) {
      const bool grouped = (variant & 4) != 0;
      const Options options{.scale_a = per_row(none, 4096),
                            .scale_b = per_column(none, 4096),
                            .bias = per_column(none, 4096),
                            .activation = (variant & 1) != 0 ? Activation::swiglu : Activation::none,
                            .groups = {grouped ? Grouping::rows : Grouping::none},
                            .packing = {.format = {4, (variant & 2) != 0 ? 32 : 128, (variant & 2) != 0}},
                            .precision = precision};
      const gemm::detail::Problem problem = layer(type, bf16, options, 4096, grouped ? 8 : 1);
      std::vector<gemm::Config> configs = runtime::candidate_configs(problem, {});
      if (!tests_everything()) configs.resize(variant < 3 ? 1 : 0);
      add_kernels(problem, configs, builds);
    }
  }
  expect_clean(builds);
}

TEST_F(Compiler, NorDoThoseForFp8ByDepthOrOnLaterGpus) {
  std::vector<Build> builds;
  const auto add = [&](const gemm::detail::Problem& problem, const DeviceInfo& target) {
    std::vector<gemm::Config> best = runtime::candidate_configs(problem, target);
    best.resize(2);
    add_kernels(problem, best, builds, target);
  };
  const float* const none = nullptr;
  gemm::detail::Problem by_depth = layer(DataType::e4m3, DataType::bf16, {.groups = {Grouping::depth}});
  by_depth.d = by_depth.d.batched(8, 1 << 24);
  add(by_depth, {});
  const Options blocks{.scale_a = {row_major(none, 4096, 32), 1, 128}, .scale_b = {row_major(none, 32, 32), 128, 128}};
  for (const int capability : {89, 100, 120}) {
    for (const gemm::detail::Problem& problem : {by_depth, layer(DataType::e4m3, DataType::bf16, blocks)})
      add(problem, {.capability = capability, .shared_bytes = 99 << 10});
  }
  expect_clean(builds);
}

TEST_F(Compiler, NorDoThoseForUnalignedOperands) {
  std::vector<Build> builds;
  std::vector<gemm::Config> configs = runtime::candidate_configs(layer(DataType::bf16, DataType::bf16, {}, 101), {});
  std::erase_if(configs, [](const gemm::Config& config) { return !config.unaligned || config.slices != 1; });
  ASSERT_FALSE(configs.empty());
  for (const gemm::Config& config : configs) {
    const Order order = builds.size() % 2 == 0 ? Order::column_major : Order::row_major;
    builds.push_back({product_kernel({.config = config, .b = {DataType::bf16, order}}), 90});
  }
  expect_clean(builds);
}

TEST_F(Compiler, NorDoThoseOfConvolutions) {
  std::vector<Build> builds;
  const auto add = [&](DataType type, int64_t channels, int64_t groups, const DeviceInfo& target) {
    const auto tensor = [&](int64_t count, int64_t side, int64_t depth) {
      return AnyTensor(nullptr, type, channels_last<float>(nullptr, count, {side, side}, depth));
    };
    const AnyTensor x = tensor(target.capability == 90 ? 128 : 1, 28, channels);
    const AnyTensor w = tensor(channels, 3, channels / groups);
    const AnyTensor y = tensor(x.count, 14, channels);
    const Convolution convolution{.stride = 2, .padding = 1, .groups = groups};
    const Options with_bias{.bias_gradient =
                                row_major<float>(static_cast<float*>(conv::detail::nowhere(4)), 1, channels)};
    for (const conv::detail::Problem& problem :
         {conv::detail::Problem{Pass::forward, x, w, y, convolution, {}},
          conv::detail::Problem{Pass::weight_gradient, x, y, w, convolution, with_bias},
          conv::detail::Problem{Pass::data_gradient, y, w, x, convolution, {}},
          conv::detail::Problem{Pass::weight_gradient, x, y, w, convolution, {}}}) {
      runtime::ConvConfig plan;
      ASSERT_OK(runtime::Convolve::choose(problem, target, plan));
      runtime::Requirements needs;
      ASSERT_OK(runtime::find_requirements<runtime::Convolve>(problem, plan, target, needs));
      for (const runtime::JitKernel* const kernel : needs.kernels) {
        const Build build{kernel, target.capability};
        // One that came from the cache would have no log.
        if (std::ranges::count(builds, build) == 0) builds.push_back(build);
      }
    }
  };
  add(DataType::bf16, 256, 1, {});
  add(DataType::bf16, 256, 256, {});
  add(DataType::bf16, 64, 1, {.capability = 86, .shared_bytes = 99 << 10});
  add(DataType::f32, 64, 1, {.capability = 75, .shared_bytes = 64 << 10});
  expect_clean(builds);
}

// With its scattered stores unrolled, it takes about 30 times as long as the plain kernel, and otherwise 5.
TEST_F(Compiler, AGroupedKernelWithEveryTermCompilesInAFewTimesThePlainOnesTime) {
  using enum epilogue::Role;
  const auto time_with = [](const epilogue::Terms& terms) {
    const gemm::detail::Operand f32{DataType::f32};
    const gemm::detail::Spec spec{.config = runtime::candidate_kernels(gemm::Backend::cuda_cores, DataType::f32).back(),
                                  .a = f32,
                                  .b = f32,
                                  .d = f32,
                                  .gated = is_gated(terms.activation),
                                  .operands = epilogue::detail::operands_of(terms),
                                  .grouping = Grouping::rows};
    runtime::Compiled compiled;
    const std::clock_t start = std::clock();
    EXPECT_OK(runtime::kGpuPlatform.compile(product_kernel(spec, terms)->source(), 90, compiled));
    return std::clock() - start;
  };
  const epilogue::Declared scalar{per_tensor, DataType::f32};
  const epilogue::Terms all{.alpha = scalar,
                            .scale_a = {per_row, DataType::f32},
                            .scale_b = {per_column, DataType::f32},
                            .beta = scalar,
                            .c = {per_element, DataType::f32},
                            .bias = {per_column, DataType::f32},
                            .pre_activation = {second_output, DataType::f32},
                            .activation = Activation::swiglu,
                            .scale_d = scalar};
  EXPECT_LT(time_with(all), 15 * time_with({}));
}

TEST_F(Compiler, TheOtherBackEndsCompileForEveryGpuThatHasTheirInstructions) {
  using enum gemm::Backend;
  std::vector<Build> builds;
  for (const int capability : {75, 80, 86, 89, 90, 100, 120}) {
    for (const gemm::Backend backend : {ampere, volta, cuda_cores, half2}) {
      if (backend == ampere && capability < 80) continue;
      const DataType type = backend == cuda_cores ? DataType::f32 : DataType::f16;
      const std::span<const gemm::Config> menu = runtime::candidate_kernels(backend);
      builds.push_back(
          {product_kernel({menu[capability % menu.size()], {type}, {type, Order::column_major}, {type}}), capability});
    }
  }
  expect_clean(builds);
}

}  // namespace
}  // namespace kukri::test
