// Products of 4-bit integer weights with an A of e4m3 or s8 (W4A8).
#include "calls.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using enum Per;
using gemm::Config;

using PackedBytes = GroupedTest;
RUN_ON(PackedBytes, kGpu, kEmulator);

/// A quantised linear layer. Its sums are exact even in the 14 bits of FP8's accumulators.
Call quantized_layer(DataType type, Precision precision, Size size, std::optional<Config> config = {}) {
  if (config) config->precision = precision;
  return {.config = config,
          .size = size,
          .a = {type},
          .d = {bf16},
          .scale_a = {row},
          .scale_b = {column},
          .bias = {column},
          .precision = precision};
}

Call with_gate(Call call) {
  call.alpha = {call.a.type == s8 ? 0x1p-10 : 0x1p-4};
  call.activation = Activation::swiglu;
  return call;
}

constexpr std::pair<DataType, Precision> kByteSums[] = {
    {e4m3, Precision::fast_sums}, {e4m3, Precision::full}, {s8, Precision::full}};

TEST_P(PackedBytes, SplitGroupedGatedAndExpanded) {
  constexpr Size kDeep{21, 139, 523, 2};
  constexpr Size kExperts{150, 64, 150, 6};
  constexpr Precision kFull = Precision::full;
  constexpr Precision kFast = Precision::fast_sums;
  const Config on_ampere{.tile = {64, 64, 64}, .backend = gemm::Backend::ampere};
  Call transposed = quantized_layer(e4m3, kFull, kDeep, Config{.tile = {128, 16, 256}, .swap = true, .slices = 2});
  transposed.a.order = kColumns;
  verify(
      {{.call = quantized_layer(e4m3, kFast, kDeep, Config{.tile = {128, 32, 128}, .cluster = {2, 1}, .swap = true}),
        .format = {4, 128, false, bf16}},
       {.call = transposed, .format = {4, 32, true, f16}},
       {.call = quantized_layer(s8, kFull, kDeep, Config{.tile = {64, 16, 256}, .cluster = {1, 1, 2}, .swap = true}),
        .format = {4, 64, true, bf16},
        .permuted = true},
       {.call = with_gate(quantized_layer(e4m3, kFull, kExperts, Config{.tile = {64, 32, 128}, .swap = true})),
        .kind = Grouping::rows,
        .format = {4, 64}},
       {.call = with_gate(quantized_layer(e4m3, kFast, {150, 64, 160, 6})),
        .kind = Grouping::rows,
        .gather = true,
        .scatter = true,
        .format = {4, 128, true}},
       {.call = with_gate(quantized_layer(s8, kFull, kExperts, on_ampere)), .kind = Grouping::slots, .format = {4, 32}},
       {.call = quantized_layer(e4m3, kFull, kDeep, on_ampere), .format = {4, 128, true, bf16}}});
}

/// Every code, through the identity. The scales reach from those whose weights are all 0 to those that saturate, and
/// with few bits they make ties.
TEST_P(PackedBytes, EachWeightIsRoundedOnceAndSaturates) {
  constexpr int kDepth = 144;
  constexpr int kCols = 70;
  const DeviceVector<float> one(device(), std::vector{1.F});
  for (int i = 0; i < (thorough() ? 36 : 3); ++i) {
    const auto [type, precision] = kByteSums[i % 3];
    const int choice = (i / 3) + (5 * (i % 3));
    const WeightFormat format{4, 32 << (choice % 3), choice / 3 % 2 == 1, choice / 6 % 2 == 0 ? f16 : bf16};
    Quantized q(format, kDepth, kCols);
    for (size_t at = 0; at < q.scales.size(); ++at) {
      const double fraction = at % 3 == 0 ? 1 + (static_cast<double>(at % 16) / 16) : 16 * q.scales[at];
      const double scale = std::ldexp(fraction, static_cast<int>(at % 23) - (type == s8 ? 10 : 14));
      q.scales[at] = static_cast<float>(testing::detail::rounded(format.scale_type, scale));
    }
    if (format.scale_type == bf16) q.scales[0] = 0x1p100F;
    if (format.zero_points) q.zeros[5] = 16;
    testing::Matrix identity(device(), {type, kDepth, kDepth});
    identity.fill([](int64_t down, int64_t across, int64_t /*batch*/) { return down == across ? 1.0 : 0.0; });
    testing::Reference reference;
    for (int at = 0; at < kDepth * kCols; ++at) reference.push_back({q.weight(at / kCols, at % kCols, 0, type)});
    HostWeights host;
    ASSERT_OK(pack_weights(q.source(), q.quantization(), host));
    const DeviceVector<uint8_t> bytes(device(), host.bytes);
    testing::Matrix d(device(), {f32, kDepth, kCols});
    ASSERT_OK(matmul(identity.view(), host.at(bytes.data()), d.view(),
                     {.scale_b = per_tensor(one.data()), .precision = precision}));
    EXPECT_OK(testing::check_exact(d, reference)) << name_of(type) << " in groups of " << format.group;
  }
}

/// Each product is the largest there is. FP8's accumulators would stall, and 32-bit integers would wrap.
TEST_P(PackedBytes, DeepSumsLoseNothing) {
  const DeviceVector<float> one(device(), std::vector{1.F});
  for (const auto& [type, depth, least] : {std::tuple{e4m3, 20000, -448.0}, {s8, 131200, -128.0}}) {
    Quantized q({4}, depth, 2);
    std::ranges::fill(q.values, 0);
    std::ranges::fill(q.scales, 64);
    HostWeights host;
    ASSERT_OK(pack_weights(q.source(), q.quantization(), host));
    const DeviceVector<uint8_t> bytes(device(), host.bytes);
    testing::Matrix a(device(), {type, 1, depth});
    fill_with(a, -128);
    testing::Matrix d(device(), {f32, 1, 2});
    ASSERT_OK(matmul(a.view(), host.at(bytes.data()), d.view(),
                     {.scale_b = per_tensor(one.data()), .batch_invariant = true}));
    EXPECT_OK(testing::check_exact(d, testing::Reference(2, {-128 * least * depth}))) << name_of(type);
  }
}

TEST_P(PackedBytes, OnEachCandidate) {
  if (!thorough()) GTEST_SKIP() << "set KUKRI_TEST_EVERYTHING";
  std::vector<GroupedCall> calls;
  for (const auto& [type, precision] : kByteSums) {
    for (const Call& call : {quantized_layer(type, precision, {277, 139, 523, 1}),
                             with_gate(quantized_layer(type, precision, {150, 192, 272, 6}))}) {
      GroupedCall grouped{call, call.size.batches > 1 ? Grouping::rows : Grouping::none};
      grouped.format = {4, 128, type == s8, bf16};
      const GroupedTrial trial(device(), grouped);
      for (const Config& config : runtime::candidate_configs(trial.problem, DeviceInfo{})) {
        grouped.call.config = config;
        if (config.slices == 1) calls.push_back(grouped);
      }
    }
  }
  ASSERT_FALSE(calls.empty());
  verify(calls);
}

}  // namespace
}  // namespace kukri::test
