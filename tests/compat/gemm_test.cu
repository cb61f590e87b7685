// The device GEMMs, against kukri's own reference. Each set of types, layouts and activation costs several kernels, so
// the tests share a few.
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/gemm/device/gemm_array.h>
#include <cutlass/gemm/device/gemm_batched.h>
#include <cutlass/gemm/device/gemm_splitk_parallel.h>
#include <cutlass/util/device_memory.h>
#include <gmock/gmock.h>

#include "support/gemm_case.hpp"

namespace kukri::test {
namespace {

namespace front = cutlass::gemm::device;
using cutlass::arch::OpClassTensorOp;
using cutlass::epilogue::thread::LinearCombination;
using cutlass::epilogue::thread::LinearCombinationRelu;
using cutlass::epilogue::thread::ScaleType;
using cutlass::gemm::GemmShape;
using Half = cutlass::half_t;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;
constexpr auto kSuccess = cutlass::Status::kSuccess;
constexpr auto kInvalidProblem = cutlass::Status::kErrorInvalidProblem;

#define SGEMM float, Column, float, Column, float, Column
#define HGEMM(...)                                                                                           \
  Half, Row, Half, Column, float, Row, float, OpClassTensorOp, cutlass::arch::Sm80, GemmShape<128, 128, 32>, \
      GemmShape<64, 64, 32>, GemmShape<16, 8, 16>,                                                           \
      LinearCombination<float, 4, float, float __VA_OPT__(, ) __VA_ARGS__>
using Sgemm = front::Gemm<SGEMM>;
using Hgemm = front::Gemm<HGEMM()>;
using SerialHgemm = front::Gemm<HGEMM(), cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<4>, 3, 8, 8, true>;
using Igemm = front::Gemm<int8_t, Row, int8_t, Row, int32_t, Row, int32_t, OpClassTensorOp, cutlass::arch::Sm75,
                          GemmShape<128, 256, 64>, GemmShape<64, 64, 64>, GemmShape<8, 8, 16>,
                          LinearCombination<int32_t, 4, int32_t, int32_t>>;
using Tf32BiasRelu = front::Gemm<float, Row, float, Column, float, Column, float, OpClassTensorOp, cutlass::arch::Sm80,
                                 GemmShape<128, 128, 16>, GemmShape<64, 64, 16>, GemmShape<16, 8, 8>,
                                 LinearCombinationRelu<float, 4, float, float, ScaleType::NoBetaScaling>>;

static_assert(std::is_same_v<Sgemm::ElementAccumulator, float> && std::is_same_v<Sgemm::ArchTag, cutlass::arch::Sm70> &&
              Sgemm::kAlignmentA == 1 && !Sgemm::kSplitKSerial);
static_assert(SerialHgemm::kStages == 3 && SerialHgemm::kAlignmentC == 4 && SerialHgemm::WarpShape::kK == 32 &&
              SerialHgemm::kSplitKSerial);

template <class Element, class Layout>
constexpr gemm::detail::Operand kOperand{kDataTypeOf<cutlass::detail::Stored<Element>>, Layout::kOrder};

template <class Ref>
Ref ref_of(const testing::Matrix& matrix) {
  const testing::MatrixLayout& layout = matrix.layout();
  return {static_cast<typename Ref::Element*>(matrix.view().data), layout.leading};
}

/// A GemmCase with a C. Its lines are `gap` elements off the alignment that TMA needs.
template <class Gemm>
struct Trial : GemmCase {
  testing::Matrix c;
  cutlass::gemm::GemmCoord size;

  Trial(Device& device, Size of, int gap = 0)
      : GemmCase(device, padded(kOperand<typename Gemm::ElementA, typename Gemm::LayoutA>, of.m, of.k, of.batches, gap),
                 padded(kOperand<typename Gemm::ElementB, typename Gemm::LayoutB>, of.k, of.n, of.batches, gap),
                 padded(kOperand<typename Gemm::ElementC, typename Gemm::LayoutC>, of.m, of.n, of.batches, gap)),
        c(device, d.layout()),
        size(of.m, of.n, of.k) {
    testing::fill_integers(c, -9, 9, 3);
  }

  [[nodiscard]] typename Gemm::Arguments arguments(typename Gemm::EpilogueOutputOp::Params params) const {
    typename Gemm::Arguments result;
    result.problem_size = size;
    result.ref_A = ref_of<typename Gemm::TensorRefA>(a);
    result.ref_B = ref_of<typename Gemm::TensorRefB>(b);
    result.ref_C = ref_of<typename Gemm::TensorRefC>(c);
    result.ref_D = ref_of<typename Gemm::TensorRefD>(d);
    result.epilogue = params;
    return result;
  }

  /// Runs it, checks D, and makes that poison again.
  Status check(const typename Gemm::Arguments& arguments, const testing::Formula& formula) {
    Status status = verify(
        [&] {
          const cutlass::Status result = Gemm()(arguments);
          return result == kSuccess ? Status{}
                                    : Status::error(StatusCode::device_error, "%s", cutlassGetStatusString(result));
        },
        formula);
    d.reset();
    return status;
  }
};

class CompatGemm : public DeviceTest<default_device> {
 protected:
  /// It is enough for each back end to choose its wide tiles.
  [[nodiscard]] Size large() const { return {250, (160 * info.sm_count) - 7, 40}; }

  template <class Gemm>
  void expect_right(Size size, int gap = 0, int slices = 1) {
    SCOPED_TRACE(::testing::Message() << size << ", gap " << gap);
    Trial<Gemm> trial(device, size, gap);
    typename Gemm::Arguments arguments = trial.arguments({2, -3});
    arguments.split_k_slices = slices;
    EXPECT_OK(trial.check(arguments, {.alpha = 2, .beta = -3, .c = &trial.c}));
    arguments.ref_C = {nullptr, 0};
    arguments.epilogue = {-1};
    EXPECT_OK(trial.check(arguments, {.alpha = -1}));
  }

  template <class Gemm>
  void expect_right_at_any_size() {
    for (const Size size : {Size{1, 1, 1}, Size{70, 40, 0}, Size{0, 5, 5}, Size{131, 150, 77}})
      expect_right<Gemm>(size);
    expect_right<Gemm>({67, 129, 35}, 1);
    expect_right<Gemm>(large());
  }

  template <class Gemm>
  void expect_scalars_from_the_device() {
    Trial<Gemm> trial(device, {70, 130, 20});
    const DeviceVector<float> scalars(device, {2, -3, 0});
    const float* const values = scalars.data();
    EXPECT_OK(trial.check(trial.arguments({values, values + 1}), {.alpha = 2, .beta = -3, .c = &trial.c}));
    typename Gemm::Arguments arguments = trial.arguments({5, 7});
    arguments.ref_C = arguments.ref_D;  // It is poison.
    arguments.epilogue.beta_ptr = values + 2;
    EXPECT_OK(trial.check(arguments, {.alpha = 5}));
    arguments.ref_C.reset();
    arguments.epilogue = {values + 1};
    EXPECT_OK(trial.check(arguments, {.alpha = -3}));
  }

  template <class Batched, class Array>
  void expect_right_in_batches(int gap) {
    Trial<Batched> trial(device, {70, 45, 33, 3}, gap);
    auto strided = trial.arguments({2, -3});
    strided.stride_A = trial.a.layout().batch_stride;
    strided.stride_B = trial.b.layout().batch_stride;
    strided.stride_C = strided.stride_D = trial.d.layout().batch_stride;
    strided.batch_count = 3;
    EXPECT_OK(trial.check(strided, {.alpha = 2, .beta = -3, .c = &trial.c}));

    const auto backwards = [&]<class Ref>(const Ref& ref, int64_t stride) {
      typename Ref::Element* const addresses[] = {ref.data() + (2 * stride), ref.data() + stride, ref.data()};
      cutlass::DeviceAllocation<typename Ref::Element*> array(3);
      array.copy_from_host(addresses);
      return array;
    };
    Trial<Array> other(device, {70, 45, 33, 3}, gap);
    const auto a = backwards(strided.ref_A, strided.stride_A);
    const auto b = backwards(strided.ref_B, strided.stride_B);
    const auto c = backwards(strided.ref_C, strided.stride_C);
    const auto d = backwards(ref_of<typename Array::TensorRefD>(other.d), strided.stride_D);
    const int64_t leading = strided.ref_D.stride(0);
    EXPECT_OK(other.check({trial.size,
                           a.get(),
                           strided.ref_A.stride(0),
                           b.get(),
                           strided.ref_B.layout(),
                           c.get(),
                           leading,
                           d.get(),
                           leading,
                           {2, -3},
                           3},
                          {.alpha = 2, .beta = -3, .c = &trial.c}));
  }

  void expect_bias_and_relu(Size size) {
    Trial<Tf32BiasRelu> trial(device, size);
    testing::Matrix bias(device, {.rows = size.m, .cols = 1});
    testing::fill_integers(bias, -9, 9, 4);
    Tf32BiasRelu::Arguments arguments = trial.arguments({2, 0, -1});
    arguments.ref_C = {static_cast<const float*>(bias.view().data), 0};
    EXPECT_OK(trial.check(arguments, {.alpha = 2, .bias = &bias, .clamp = {.low = -1}})) << size;
  }
};

TEST_F(CompatGemm, MultipliesFloatsWithAllDefaults) { expect_right_at_any_size<Sgemm>(); }
TEST_F(CompatGemm, MultipliesHalvesOnTensorCores) { expect_right_at_any_size<Hgemm>(); }
TEST_F(CompatGemm, MultipliesInt8) { expect_right_at_any_size<Igemm>(); }

TEST_F(CompatGemm, ScalesIntegersWithoutRounding) {
  Trial<Igemm> trial(device, {9, 9, 99});
  EXPECT_OK(trial.check(trial.arguments({(1 << 24) + 1, 1}), {.alpha = (1 << 24) + 1, .beta = 1, .c = &trial.c}));
}

TEST_F(CompatGemm, IntegersSaturateOnTheTrueValue) {
  Trial<Igemm> deep(device, {3, 3, 131072});
  testing::fill_with(deep.a, -128);
  testing::fill_with(deep.b, -128);
  EXPECT_OK(deep.check(deep.arguments({1, 1}), {.beta = 1, .c = &deep.c}));
  Trial<Igemm> scaled(device, {9, 9, 99});
  EXPECT_OK(
      scaled.check(scaled.arguments({1 << 30, -(1 << 30)}), {.alpha = 1 << 30, .beta = -(1 << 30), .c = &scaled.c}));
}

TEST_F(CompatGemm, AddsABiasAndRectifiesInTf32) {
  expect_bias_and_relu({131, 70, 37});
  expect_bias_and_relu(large());
}

TEST_F(CompatGemm, RoundsFloatsOnlyOnTensorCores) {
  constexpr double kFine = 1 + 0x1p-12;
  Trial<Sgemm> exact(device, {4, 4, 1});
  Trial<Tf32BiasRelu> rounded(device, {4, 4, 1});
  for (GemmCase* const test : std::initializer_list<GemmCase*>{&exact, &rounded}) {
    testing::fill_with(test->a, kFine);
    testing::fill_with(test->b, 1);
  }
  testing::fill_with(rounded.c, 0);
  EXPECT_OK(exact.check(exact.arguments({}), {}));
  ASSERT_EQ(Tf32BiasRelu()(rounded.arguments({})), kSuccess);
  EXPECT_OK(testing::check_exact(rounded.d, testing::Reference(16, {1, 0})));
}

TEST_F(CompatGemm, SumsHalvesAsHalvesWithAllDefaults) {
  using Gemm = front::Gemm<Half, Column, Half, Column, Half, Column>;
  expect_right<Gemm>({131, 150, 77}, 1);
  Trial<Gemm> trial(device, {3, 3, 40});
  trial.a.fill([](int64_t, int64_t k, int64_t) { return k == 0 ? 2048 : 1; });
  testing::fill_with(trial.b, 1);
  ASSERT_EQ(Gemm()(trial.arguments({1.0_hf, 0.0_hf})), kSuccess);
  EXPECT_OK(testing::check_exact(trial.d, testing::Reference(9, {2048, 0})));
}

TEST_F(CompatGemm, ReadsScalarsFromTheDevice) {
  expect_scalars_from_the_device<Sgemm>();
  expect_scalars_from_the_device<Hgemm>();
}

TEST_F(CompatGemm, IgnoresTheScalarsThatItsScaleTypeLacks) {
  Trial<front::Gemm<HGEMM(ScaleType::OnlyAlphaScaling)>> scaled(device, {9, 9, 9});
  EXPECT_OK(scaled.check(scaled.arguments({2, 3}), {.alpha = 2}));
  Trial<front::Gemm<HGEMM(ScaleType::Nothing)>> plain(device, {9, 9, 9});
  EXPECT_OK(plain.check(plain.arguments({2, 3}), {}));
}

TEST_F(CompatGemm, AddsToDInPlace) {
  Trial<Hgemm> trial(device, large());
  testing::fill_integers(trial.d, -9, 9, 5);
  Hgemm::Arguments arguments = trial.arguments({1, 2});
  arguments.ref_C = arguments.ref_D;
  EXPECT_OK(trial.check(arguments, {.beta = 2, .c = &trial.d}));
}

TEST_F(CompatGemm, RunsBatchesByStrideAndByPointer) {
  for (const int gap : {0, 1}) {
    expect_right_in_batches<front::GemmBatched<SGEMM>, front::GemmArray<SGEMM>>(gap);
    expect_right_in_batches<front::GemmBatched<HGEMM()>, front::GemmArray<HGEMM()>>(gap);
  }
}

TEST_F(CompatGemm, SplitsK) {
  for (const int gap : {0, 1}) {
    expect_right<SerialHgemm>({60, 100, 1100}, gap, 5);
    expect_right<front::GemmSplitKParallel<HGEMM()>>({70, 100, 1100}, gap, 16);
  }
  expect_right<SerialHgemm>({9, 9, 3}, 0, 8);
}

TEST_F(CompatGemm, RunsAgainWithUpdatedArguments) {
  Trial<Sgemm> trial(device, {9, 8, 7});
  Sgemm gemm;
  Sgemm::Arguments arguments = trial.arguments({3});
  arguments.ref_D.reset();
  const cutlass::device_memory::allocation<uint8_t> workspace(Sgemm::get_workspace_size(arguments));
  EXPECT_EQ(gemm.initialize(arguments, workspace.get()), kSuccess);
  EXPECT_EQ(gemm(), kInvalidProblem);
  EXPECT_EQ(gemm.update(trial.arguments({3})), kSuccess);
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  EXPECT_EQ(gemm(stream), kSuccess);
  EXPECT_OK(testing::check_exact(trial.d, testing::reference_product(trial.a, trial.b, trial.d, {.alpha = 3})));
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST_F(CompatGemm, RefusesBadArgumentsAndWritesNothing) {
  Trial<Sgemm> trial(device, {9, 8, 7});
  EXPECT_EQ(Sgemm().run(), kInvalidProblem);
  std::vector<Sgemm::Arguments> bad(5, trial.arguments({1, 1}));
  bad[0].split_k_slices = 2;
  bad[1].problem_size.k() = -1;
  bad[2].ref_C.reset();
  bad[3].ref_D.stride(0) = 8;
  bad[4].ref_A = bad[4].ref_D;
  EXPECT_EQ(Sgemm::can_implement(bad[0]), kInvalidProblem);
  for (const Sgemm::Arguments& arguments : bad) EXPECT_EQ(Sgemm()(arguments), kInvalidProblem);
  EXPECT_OK(trial.d.check_unchanged());
}

/// A Gemm's header brings in all of these, and device code can use them.
struct Mixer {
  float* results;

  CUTLASS_HOST_DEVICE void operator()(int64_t /*i*/) const {
    cutlass::Array<Half, 2> halves;
    CUTLASS_PRAGMA_UNROLL
    for (int i = 0; i < 2; ++i) halves[i] = Half(i + 0.5F) + 1_hf;
    const cutlass::TensorView<float, Row> view(results, 2, {2, 2});
    view.at({0, 0}) = cutlass::NumericArrayConverter<float, Half, 2>()(halves)[1];
    view.at({0, 1}) = cutlass::platform::numeric_limits<Half>::max();
    view.at({1, 0}) = cutlass::platform::numeric_limits<int8_t>::lowest();
    view.at({1, 1}) = LinearCombinationRelu<cutlass::bfloat16_t, 2, Half, float>({-2, 0, -4})(halves)[1].get();
  }
};

TEST_F(CompatGemm, LetsDeviceCodeUseItsTypes) {
  const DeviceVector<float> results(device, 4, 0);
  ASSERT_OK(testing::for_each_index(1, Mixer{results.data()}));
  EXPECT_THAT(results.download(), ::testing::ElementsAre(2.5, 65504, -128, -4));
}

#ifdef KUKRI_EMULATOR
TEST_F(CompatGemm, FindsAKernelForOlderGpus) {
  for (const int capability : {86, 75}) {
    emulator::settings().info = emulator::gpu_of(capability);
    expect_right<SerialHgemm>({131, 70, 35}, 1, 2);
    expect_right<Igemm>({131, 70, 35});
    expect_bias_and_relu({131, 70, 35});
    expect_scalars_from_the_device<Hgemm>();
  }
  emulator::settings().info = info;
}
#endif

}  // namespace
}  // namespace kukri::test
