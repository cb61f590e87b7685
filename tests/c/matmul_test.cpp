// The structs of the C interface reach kukri::matmul and its kin whole, whichever version the caller has.
#include <gmock/gmock.h>

#include <cstring>
#include <thread>

#include <kukri/runtime.hpp>

#include "c_status.hpp"
#include "c_structs.hpp"
#include "support/fake_platform.hpp"
#include "support/gemm_case.hpp"
#include "support/runtime.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

using enum StatusCode;

constexpr gemm::detail::Spec kUsual{.b = {DataType::bf16, Order::column_major}};
constexpr Size kSize{21, 35, 75};

kukri_scalar on_host(double real, double imag = 0) { return {real, imag, nullptr, 0}; }

/// A call as C states it.
struct Call {
  Call(Device& device, Size size, const gemm::detail::Spec& spec = kUsual) : test(device, spec, size) {}

  Status run() const { return from_c(kukri_matmul(&a, &b, &d, &options)); }
  Status verify(const testing::Formula& formula = {}) {
    return test.verify([&] { return run(); }, formula);
  }

  GemmCase test;
  kukri_matrix a = describe(test.a.view());
  kukri_matrix b = describe(test.b.view());
  kukri_matrix d = describe(test.d.view());
  kukri_options options = kNoOptions;
};

using CMatmul = RuntimeTest;
RUN_ON(CMatmul, kGpu, kEmulator);

TEST_P(CMatmul, ZeroedOrNoOptionsGiveThePlainProduct) {
  Call call(device(), kSize);
  EXPECT_OK(call.verify());
  call.test.d.reset();
  EXPECT_OK(call.test.verify([&] { return from_c(kukri_matmul(&call.a, &call.b, &call.d, nullptr)); }));
}

TEST_P(CMatmul, ScalesAndAddsInAStridedBatch) {
  Call call(device(), {21, 35, 75, 3});
  testing::Matrix c(device(), padded(kUsual.d, 21, 35));
  testing::fill_integers(c, -9, 9, 3);
  const kukri_matrix addend = describe(c.view());
  const kukri_scalar beta = on_host(-2);
  for (const kukri_scalar alpha : {on_host(0.5), on_host(0)}) {
    call.options.alpha = &alpha;
    call.options.beta = &beta;
    call.options.c = &addend;
    EXPECT_OK(call.verify({.alpha = alpha.real, .beta = beta.real, .c = &c}));
  }
}

TEST_P(CMatmul, PassesOnEveryTermOfTheFormula) {
  using enum DataType;
  Call call(device(), {21, 35, 200}, {.a = {e4m3}, .b = {e5m2, Order::column_major}, .d = {f32}});
  const auto filled = [&](const testing::MatrixLayout& layout) {
    testing::Matrix matrix(device(), layout);
    testing::fill_integers(matrix, 1, 5, layout.rows + layout.cols);
    return matrix;
  };
  const testing::Matrix inputs[] = {filled({f32, 21, 2}), filled({f32, 2, 1}), filled({f16, 1, 35}),
                                    filled({u8, 21, 1})};
  const auto& [scale_a, scale_b, bias, gain] = inputs;
  testing::Matrix before(device(), {f32, 21, 35});
  const kukri_matrix described[] = {describe(scale_a.view()), describe(scale_b.view()), describe(bias.view()),
                                    describe(gain.view()), describe(before.view())};
  const kukri_operand operand{"gain", &described[3]};
  const DeviceVector<double> half(device(), 1, 0.5);
  const kukri_scalar alpha{0, 0, half.data(), KUKRI_F64};
  const kukri_scalar scale_d = on_host(4);
  const DeviceVector<float> amax(device(), 1, 0);
  const Clamp clamp{-1, 90};

  kukri_options& options = call.options;
  options.alpha = &alpha;
  options.scale_a = {&described[0], 1, 128};
  options.scale_b = {&described[1], 128, 128};
  options.bias = &described[2];
  options.pre_activation = &described[4];
  options.activation = KUKRI_ACTIVATION_RELU;
  options.clamp_low = &clamp.low;
  options.clamp_high = &clamp.high;
  options.epilogue = "x * gain";
  options.operands = &operand;
  options.operand_count = 1;
  options.amax = amax.data();
  options.scale_d = &scale_d;
  const testing::Formula formula{
      .alpha = 0.5,
      .scale_a = {&scale_a, 1, 128},
      .scale_b = {&scale_b, 128, 128},
      .bias = &bias,
      .activation = Activation::relu,
      .clamp = clamp,
      .finish = [&](double x, int64_t row, int64_t, int64_t) { return x * inputs[3].get(row, 0); },
      .scale_d = 4};
  EXPECT_OK(call.verify(formula));
  const testing::Outputs expected = testing::reference_outputs(call.test.a, call.test.b, call.test.d, formula);
  EXPECT_OK(testing::check_exact(before, expected.pre_activation));
  EXPECT_EQ(amax.download()[0], expected.amax.value);
}

TEST_P(CMatmul, ConjugatesAndTakesComplexScalars) {
  constexpr gemm::detail::Operand kComplex{DataType::c64, Order::column_major};
  Call call(device(), kSize, {.a = {DataType::c64}, .b = kComplex, .d = kComplex});
  call.test.a = testing::Matrix(device(), {.type = DataType::c64, .rows = 21, .cols = 75, .conjugate = true});
  testing::fill_integers(call.test.a, -2, 2, 1);
  call.a = describe(call.test.a.view());
  const kukri_scalar alpha = on_host(2, -1);
  call.options.alpha = &alpha;
  EXPECT_OK(call.verify({.alpha = {2, -1}}));
}

TEST_P(CMatmul, SaysWhatIsWrongWithATerm) {
  const Call call(device(), kSize);
  const auto refuses = [&](const char* text, StatusCode code, auto set) {
    kukri_options options = kNoOptions;
    set(options);
    return refused(from_c(kukri_matmul(&call.a, &call.b, &call.d, &options)), code, text);
  };
  const kukri_scalar both{1, 0, call.a.data, KUKRI_F32};
  const kukri_scalar untyped{0, 0, call.a.data, CUDA_R_4I};
  const kukri_operand operands[] = {{nullptr, &call.d}, {"gain", nullptr}};
  EXPECT_TRUE(refuses("beta is (1, 0) and also on the device", invalid_argument, [&](auto& o) { o.beta = &both; }));
  EXPECT_TRUE(refuses("without options.beta", invalid_argument, [&](auto& o) { o.c = &call.d; }));
  EXPECT_TRUE(refuses("scale_d has type 16", unsupported, [&](auto& o) { o.scale_d = &untyped; }));
  EXPECT_TRUE(refuses("activation is 8", invalid_argument, [](auto& o) { o.activation = 8; }));
  EXPECT_TRUE(refuses("operand_count is 7", invalid_argument, [](auto& o) { o.operand_count = 7; }));
  EXPECT_TRUE(refuses("operands is NULL", invalid_argument, [](auto& o) { o.operand_count = 1; }));
  EXPECT_TRUE(refuses("name is NULL", invalid_argument, [&](auto& o) { o.operand_count = 1, o.operands = operands; }));
  EXPECT_TRUE(
      refuses("gain is NULL", invalid_argument, [&](auto& o) { o.operand_count = 1, o.operands = &operands[1]; }));
}

TEST_P(CMatmul, AnEmptyBatchWritesNothing) {
  Call call(device(), kSize);
  call.d.batching = KUKRI_STRIDED;
  EXPECT_OK(call.run());
  EXPECT_OK(call.test.d.check_unchanged());
}

TEST_P(CMatmul, FollowsOffsetsAndArraysOfPointers) {
  Call call(device(), {21, 35, 75, 3});
  std::vector<DeviceVector<uintptr_t>> arrays;
  for (kukri_matrix* matrix : {&call.a, &call.b, &call.d}) {
    matrix->offset = 5;
    matrix->data = static_cast<const bfloat16_t*>(matrix->data) - 5;
    if (matrix == &call.b) continue;
    std::vector<uintptr_t> pointers;
    for (int i = 0; i < 3; ++i) {
      pointers.push_back(reinterpret_cast<uintptr_t>(matrix->data) + (i * matrix->batch_stride * sizeof(bfloat16_t)));
    }
    matrix->data = arrays.emplace_back(device(), pointers).data();
    matrix->batching = KUKRI_POINTER_ARRAY;
  }
  EXPECT_OK(call.verify());
}

TEST_P(CMatmul, APreparedCallRunsInItsWorkspaceWithoutCompiling) {
  // A row-major B of bytes is copied.
  Call call(device(), kSize, {.a = {DataType::s8}, .b = {DataType::s8, Order::row_major}, .d = {DataType::s32}});
  uint64_t bytes = 0;
  ASSERT_OK(from_c(kukri_prepare_matmul(&call.a, &call.b, &call.d, nullptr, kSize.m, &bytes)));
  ASSERT_GT(bytes, 0U);
  const testing::Buffer workspace(device(), bytes);
  call.options.workspace = workspace.data();
  call.options.workspace_bytes = bytes - 1;
  EXPECT_TRUE(refused(call.run(), invalid_argument, "options.workspace"));
  call.options.workspace_bytes = bytes;

  const ScopedVariable no_cache("KUKRI_CACHE_DIR", "/dev/null/cache");
  kukri_forbid_compiling(1);
  EXPECT_OK(call.verify());
  call.d.type = KUKRI_F16;  // No other test has this kernel.
  EXPECT_EQ(call.run().code(), compile_failed);
  kukri_forbid_compiling(0);
}

TEST_P(CMatmul, AnOlderCallersStructsEndEarly) {
  Call call(device(), kSize);
  for (kukri_matrix* matrix : {&call.a, &call.b, &call.d}) {
    matrix->size = offsetof(kukri_matrix, offset);
    matrix->offset = matrix->batching = matrix->batch_count = -1;
  }
  const kukri_scalar alpha = on_host(2);
  std::memset(&call.options, 0xff, sizeof call.options);
  call.options.size = offsetof(kukri_options, beta);
  call.options.precision = KUKRI_PRECISION_FULL;
  call.options.alpha = &alpha;
  EXPECT_OK(call.verify({.alpha = alpha.real}));
}

TEST_P(CMatmul, ANewerCallerMayNotSetWhatTheLibraryLacks) {
  Call call(device(), kSize);
  struct {
    kukri_matrix known;
    int64_t added;
  } a{call.a, 0};
  struct {
    kukri_options known;
    int64_t added[2];
  } options{kNoOptions, {}};
  a.known.size = sizeof a;
  options.known.size = sizeof options;
  const auto run = [&] { return from_c(kukri_matmul(&a.known, &call.b, &call.d, &options.known)); };
  EXPECT_OK(call.test.verify(run));
  options.added[1] = 1;
  EXPECT_TRUE(refused(run(), unsupported, "options sets a field at byte " + std::to_string(sizeof options - 8)));
  a.added = 1;
  EXPECT_TRUE(refused(run(), unsupported, "A sets a field"));
}

TEST_P(CMatmul, SaysWhatIsWrongWithAStruct) {
  const auto spoiled = [&](auto spoil) {
    Call call(device(), kSize);
    spoil(call);
    return call.run();
  };
  EXPECT_TRUE(refused(spoiled([](Call& c) { c.options.size = 0; }), invalid_argument, "options has a size of 0"));
  EXPECT_TRUE(refused(spoiled([](Call& c) { c.b.size = sizeof(void*); }), invalid_argument, "B has a size of 8"));
  EXPECT_TRUE(refused(spoiled([](Call& c) { c.d.size = 0xcdcdcdc8; }), invalid_argument, "D has a size of"));
  EXPECT_TRUE(refused(spoiled([](Call& c) { c.a.type = 258; }), unsupported, "A has type 258"));
  EXPECT_TRUE(refused(spoiled([](Call& c) { c.a.batch_count = 4; }), invalid_argument, "needs KUKRI_STRIDED"));
  EXPECT_TRUE(refused(spoiled([](Call& c) { c.a.batching = 3; }), invalid_argument, "a batching of 3"));
  EXPECT_TRUE(refused(spoiled([](Call& c) { c.options.precision = 256; }), invalid_argument, "precision is 256"));
  EXPECT_TRUE(refused(spoiled([](Call& c) { c.a.data = nullptr, c.a.offset = 8; }), invalid_argument, "A is a null"));

  const Call call(device(), kSize);
  EXPECT_TRUE(refused(from_c(kukri_matmul(&call.a, nullptr, &call.d, nullptr)), invalid_argument, "B is NULL"));
  kukri_matrix listed = call.a;
  listed.batching = KUKRI_POINTER_ARRAY;
  listed.batch_count = 1;
  listed.data = nullptr;
  uint64_t bytes = 0;
  EXPECT_TRUE(refused(from_c(kukri_matmul_workspace(&listed, &call.b, &call.d, nullptr, &bytes)), invalid_argument,
                      "an array of pointers"));
  EXPECT_EQ(kukri_matmul_workspace(&call.a, &call.b, &call.d, nullptr, nullptr), KUKRI_INVALID_ARGUMENT);
  EXPECT_EQ(kukri_prepare_matmul(&call.a, &call.b, &call.d, nullptr, 1, nullptr), KUKRI_INVALID_ARGUMENT);
}

TEST_P(CMatmul, NoExceptionEscapes) {
  const Call call(device(), kSize);
  static const runtime::Platform exhausted{[]() -> Device& { throw std::bad_alloc(); }, nullptr, nullptr};
  static const runtime::Platform broken{[]() -> Device& { throw std::runtime_error("no entropy"); }, nullptr, nullptr};
  runtime::choose_platform(&exhausted);
  EXPECT_TRUE(refused(call.run(), out_of_memory, "host"));
  runtime::choose_platform(&broken);
  EXPECT_TRUE(refused(call.run(), device_error, "no entropy"));
}

using CStreams = RuntimeTest;
RUN_ON(CStreams, kGpu);

TEST_P(CStreams, TheWorkGoesToTheCallersStream) {
  Call call(device(), kSize);
  const Stream stream;
  call.options.stream = stream;
  Graph graph;
  ASSERT_OK(graph.capture(stream, [&] { return call.run(); }));
  EXPECT_OK(call.test.d.check_unchanged());
  EXPECT_OK(call.test.verify([&] { return graph.replay(stream); }));
}

using CSettings = FakePlatformTest;

TEST_F(CSettings, ReachThePlanner) {
  // So deep that K is split through the workspace, unless a setting stands against it.
  const gemm::detail::Problem problem = linear(8, 8, 1 << 22);
  const kukri_matrix a = describe(problem.a);
  const kukri_matrix b = describe(problem.b);
  const kukri_matrix d = describe(problem.d);
  uint64_t bytes = 0;
  const auto ask = [&](auto set) {
    kukri_options options = kNoOptions;
    set(options);
    return from_c(kukri_matmul_workspace(&a, &b, &d, &options, &bytes));
  };
  ASSERT_OK(ask([](kukri_options&) {}));
  EXPECT_GT(bytes, 0U);
  ASSERT_OK(ask([](kukri_options& options) { options.batch_invariant = 256; }));
  EXPECT_EQ(bytes, 0U);
  EXPECT_TRUE(refused(ask([](kukri_options& options) { options.max_sms = -3; }), invalid_argument, "max_sms is -3"));
  EXPECT_TRUE(refused(ask([](kukri_options& options) { options.precision = KUKRI_PRECISION_F16_SUMS; }),
                      invalid_argument, "needs f16 inputs"));
}

TEST(CErrors, BelongToTheirThreadAndOutlastASuccess) {
  ASSERT_NE(kukri_load_tuning("/no/such/tuning.json"), KUKRI_SUCCESS);
  std::jthread([] {
    EXPECT_STREQ(kukri_last_error(), "");
    EXPECT_TRUE(refused(from_c(kukri_matmul(nullptr, nullptr, nullptr, nullptr)), invalid_argument, "A is NULL"));
  }).join();
  EXPECT_EQ(kukri_load_tuning(nullptr), KUKRI_SUCCESS);
  EXPECT_THAT(kukri_last_error(), ::testing::HasSubstr("/no/such/tuning.json"));
}

}  // namespace
}  // namespace kukri::test
