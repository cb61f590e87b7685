// Products with packed weights.
#include "calls.hpp"
#include "support/fake_platform.hpp"

namespace kukri::test {
namespace {

using PackedProducts = GroupedTest;
RUN_ON(PackedProducts, kGpu, kEmulator);

TEST_P(PackedProducts, SplitGroupedGatedAndExpanded) { verify(packed_calls()); }

TEST_P(PackedProducts, WithSlotsAndReorderedRows) {
  std::vector<GroupedCall> calls;
  for (GroupedCall call : packed_calls()) {
    if (call.kind != Grouping::rows) continue;
    call.permuted = true;
    calls.push_back(call);
    calls.back().kind = Grouping::slots;
    call.gather = call.scatter = true;
    calls.push_back(call);
  }
  verify(calls);
}

TEST_P(PackedProducts, OfSmallAndRaggedSizes) {
  std::vector<GroupedCall> calls;
  for (const Size size : {Size{1, 3, 2}, Size{3, 65, 31}, Size{17, 63, 129, 3}, Size{5, 9, 0}}) {
    for (const int route : {1, 2}) {
      calls.push_back(packed_calls()[route]);
      calls.back().call.size = size;
    }
  }
  verify(calls);
}

TEST_P(PackedProducts, OfEachFormat) {
  if (!thorough()) GTEST_SKIP() << "set KUKRI_TEST_EVERYTHING";
  verify(each_weight_format());
}

TEST_P(PackedProducts, PowersOfTwoAsScalesGiveExactResults) {
  std::vector<GroupedCall> calls;
  for (const int group : {32, 64, 128}) {
    if (thorough() || group == 64) calls.push_back({.call = {.size = {16, 256, 512}}, .format = {4, group}});
  }
  verify(calls);
}

/// Ordinary scales go through tile::SubnormalDequantizer, and the others must not, although the calls are alike.
TEST_P(PackedProducts, EachWeightIsRoundedOnceAtEveryMagnitudeOfScales) {
  constexpr int kDepth = 32;
  constexpr int kCols = 128;
  testing::Matrix identity(device(), {DataType::bf16, kDepth, kDepth});
  identity.fill([](int64_t row, int64_t col, int64_t /*batch*/) { return row == col ? 1.0 : 0.0; });
  for (const int exponent : {0, -14, 11, -120, 20, 120}) {
    Quantized q({4, kDepth, false, DataType::bf16}, kDepth, kCols);
    testing::Reference reference;
    for (int col = 0; col < kCols; ++col)
      q.scales[col] = std::ldexp(col % 2 == 0 ? 128 + col : -128 - col, exponent - 7);
    for (int i = 0; i < kDepth * kCols; ++i) reference.push_back({q.weight(i / kCols, i % kCols, 0, DataType::bf16)});
    HostWeights host;
    ASSERT_OK(pack_weights(q.source(), q.quantization(), host));
    EXPECT_EQ(host.scale_beyond_f16 != 0, std::abs(exponent) > 14);
    const DeviceVector<uint8_t> bytes(device(), host.bytes);
    testing::Matrix d(device(), {DataType::f32, kDepth, kCols});
    ASSERT_OK(matmul(identity.view(), host.at(bytes.data()), d.view()));
    EXPECT_OK(testing::check_exact(d, reference)) << "scales from 2^" << exponent;
  }
}

/// Every code, through the identity. A scale beyond f16 takes bf16 the way that does not fold.
TEST_P(PackedProducts, EachFloatIsRoundedAsDocumented) {
  constexpr int kDepth = 144;
  constexpr int kCols = 70;
  const std::vector<WeightFormat> formats = float_weight_formats();
  for (size_t i = 0; i < (thorough() ? 3 * formats.size() : 4); ++i) {
    const WeightFormat& format = formats[i % formats.size()];
    const size_t way = (i + (i / formats.size()) + 1) % 3;
    const DataType type = way == 0 ? DataType::f16 : DataType::bf16;
    Quantized q(format, kDepth, kCols);
    if (way == 2 && format.scale_type == DataType::bf16) q.scales[0] = 0x1p60F;
    if (way == 2 && format.scale_type == DataType::u8) q.scales[0] = std::ldexp(1.F, (q.scale_bytes[0] = 187) - 127);
    testing::Matrix identity(device(), {type, kDepth, kDepth});
    identity.fill([](int64_t row, int64_t col, int64_t /*batch*/) { return row == col ? 1.0 : 0.0; });
    testing::Reference reference;
    for (int at = 0; at < kDepth * kCols; ++at) reference.push_back({q.weight(at / kCols, at % kCols, 0, type)});
    HostWeights host;
    ASSERT_OK(pack_weights(q.source(), q.quantization(), host));
    const DeviceVector<uint8_t> bytes(device(), host.bytes);
    testing::Matrix d(device(), {DataType::f32, kDepth, kCols});
    ASSERT_OK(matmul(identity.view(), host.at(bytes.data()), d.view()));
    EXPECT_OK(testing::check_exact(d, reference))
        << name_of(format.encoding) << " in groups of " << format.group << ", way " << way;
  }
}

using PackedRefusals = FakePlatformTest;

TEST_F(PackedRefusals, NameWhatWouldWorkAndLaunchNothing) {
  constexpr auto kInvalid = StatusCode::invalid_argument;
  constexpr auto kUnsupported = StatusCode::unsupported;
  const auto attempt = [](const auto& change) {
    gemm::detail::Problem problem = linear(16, 256, 512);
    PackedWeights weights{nowhere(2), 512, 256, 1, {.format = {4, 64}}};
    change(problem, weights);
    return matmul(problem.a, weights, problem.d, problem.options);
  };
  using P = gemm::detail::Problem;
  using W = PackedWeights;
  const auto in_bytes = [&](DataType type, WeightFormat format) {
    return attempt([&](P& p, W& w) {
      p.a.type = type;
      w.packing = {format.version(), format};
    });
  };
  EXPECT_TRUE(refused(in_bytes(DataType::e5m2, {4}), kUnsupported, "A is e5m2 and the packed weights are int4"));
  EXPECT_TRUE(refused(in_bytes(DataType::u8, {4}), kUnsupported, "only int4 also takes e4m3 or s8"));
  EXPECT_TRUE(refused(in_bytes(DataType::s8, {8}), kUnsupported, "the packed weights are int8"));
  EXPECT_TRUE(refused(in_bytes(DataType::e4m3, float_weight_formats()[3]), kUnsupported, "weights are nf4"));
  EXPECT_TRUE(refused(in_bytes(DataType::s8, {4}), kInvalid, "undo that with scale_b"));
  const auto in_strips = [](P& p, W&) {
    p.a.type = DataType::e4m3;
    p.options.scale_a = {{nowhere(4), DataType::f32, {16, 4, 4, 1}}, 1, 128};
  };
  EXPECT_TRUE(refused(attempt(in_strips), kUnsupported, "scale_a in blocks"));
  EXPECT_TRUE(refused(attempt([](P&, W& w) { w.packing.version = 2; }), kUnsupported, "version 2"));
  EXPECT_TRUE(refused(attempt([](P&, W& w) { w.packing.format.group = 0; }), kInvalid, "group size of 0"));
  EXPECT_TRUE(refused(attempt([](P&, W& w) { w.packing.format.bits = 3; }), kInvalid, "3 bits"));
  EXPECT_TRUE(refused(attempt([](P&, W& w) { w.rows = 500; }), kInvalid, "B is 500 x 256"));
  EXPECT_TRUE(refused(attempt([](P&, W& w) { w.data = nowhere(2) + 4; }), kInvalid, "multiple of 16"));
  EXPECT_TRUE(refused(attempt([](P&, W& w) { w.data = nullptr; }), kInvalid, "B is a null pointer"));
  const auto tiny_scale = [](P& p, W& w) {
    p.a.type = DataType::f16;
    w.packing.scale_beyond_f16 = 1e-7F;
  };
  EXPECT_TRUE(refused(attempt(tiny_scale), kInvalid, "a scale of 1e-07"));
  const auto narrow_gate = [](P& p, W& w) {
    p.options.activation = Activation::swiglu;
    p.d.cols = 96;
    w.cols = 192;
  };
  EXPECT_TRUE(refused(attempt(narrow_gate), kUnsupported, "multiple of 64"));
  EXPECT_EQ(fake.launches, 0);
}

}  // namespace
}  // namespace kukri::test
