// The layer's numbers, coordinates, layouts, views and epilogues, under a host compiler alone.
#include <cutlass/bfloat16.h>
#include <cutlass/core_io.h>
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/epilogue/thread/linear_combination_clamp.h>
#include <cutlass/epilogue/thread/linear_combination_relu.h>
#include <cutlass/float8.h>
#include <cutlass/half.h>
#include <cutlass/integer_subbyte.h>
#include <cutlass/tensor_view.h>
#include <cutlass/tfloat32.h>
#include <gmock/gmock.h>

#include <sstream>

namespace cutlass {
namespace {

using epilogue::thread::ScaleType;
using ::testing::ElementsAre;

static_assert(sizeof_bits<half_t>::value == 16);
static_assert(sizeof_bits<tfloat32_t>::value == 32);
static_assert(sizeof_bits<float_e5m2_t>::value == 8);
static_assert(sizeof_bits<uint4b_t>::value == 4);
static_assert(sizeof_bits<bin1_t>::value == 1);
static_assert(std::is_trivial_v<half_t> && !std::is_convertible_v<float, half_t>);
static_assert(platform::is_same<decltype(1_hf * 2_hf), half_t>::value);
static_assert(platform::is_same<decltype(1_hf * 2), float>::value);
static_assert(sizeof(Array<half_t, 3>) == 6 && alignof(AlignedArray<bfloat16_t, 8>) == 16);
static_assert(gemm::GemmShape<2, 3, 5>::kMK == 10 && gemm::GemmShape<2, 3, 5>::kCount == 30);

TEST(CompatNumbers, HaveTheBitsOfTheirFormats) {
  EXPECT_EQ((1.5_hf).raw(), 0x3e00);
  EXPECT_EQ((-2_bf16).storage, 0xc000);
  EXPECT_EQ((1.0009765625_tf32).raw(), 0x3f802000U);
  EXPECT_EQ((1000_fe4m3).raw(), 0x7e);
  EXPECT_EQ((0.5_fe5m2).raw(), 0x38);
  EXPECT_EQ(half_t(1 + 0x1p-11 + 0x1p-52).raw(), 0x3c01);
  EXPECT_EQ(static_cast<int>(half_t::bitcast(0x7bff)), 65504);
  EXPECT_EQ(half_t(3_bf16), half_t(size_t{3}));
  EXPECT_EQ(half_t(__float2half(3)), 3);
  EXPECT_EQ(__half2float((3_hf).to_half()), 3);
}

TEST(CompatNumbers, RoundEachOperation) {
  half_t x = 2048_hf;
  x += 1_hf;
  EXPECT_EQ(x, 2048);
  EXPECT_EQ(x + 1, 2049);
  x = 7.0F;
  EXPECT_EQ(x++ / 2_hf - 1_hf, 2.5);
  EXPECT_EQ(--x, 7_hf);
  EXPECT_EQ(std::max(-1_fe4m3, 3_fe4m3 * 3_fe4m3), 9);
  EXPECT_EQ(std::abs(-3_bf16), 3);
  EXPECT_TRUE(0_hf == -0_hf && 1_hf <= 1_hf && !(1_hf > 2_hf));
}

template <class T>
std::vector<float> limits_of() {
  using Limits = platform::numeric_limits<T>;
  EXPECT_NE(Limits::quiet_NaN(), Limits::quiet_NaN());
  EXPECT_EQ(std::isinf(Limits::infinity()), bool{Limits::has_infinity});
  return {Limits::lowest(), Limits::min(), Limits::epsilon(), Limits::denorm_min()};
}

TEST(CompatNumbers, KnowTheirLimits) {
  EXPECT_THAT(limits_of<half_t>(), ElementsAre(-65504, 0x1p-14, 0x1p-10, 0x1p-24));
  EXPECT_THAT(limits_of<tfloat32_t>(), ElementsAre(-0x1.ffcp127, 0x1p-126, 0x1p-10, 0x1p-136));
  EXPECT_THAT(limits_of<float_e4m3_t>(), ElementsAre(-448, 0x1p-6, 0x1p-3, 0x1p-9));
  EXPECT_THAT(limits_of<float>(), ElementsAre(-0x1.fffffep127, 0x1p-126, 0x1p-23, 0x1p-149));
  EXPECT_EQ(platform::numeric_limits<int4b_t>::lowest(), -8);
}

TEST(CompatNumbers, ConvertByTheStyle) {
  EXPECT_EQ((NumericConverter<half_t, float, FloatRoundStyle::round_toward_zero>()(65536).raw()), 0x7bff);
  EXPECT_EQ((NumericConverter<int8_t, half_t>::convert(300_hf)), 127);
  EXPECT_EQ((NumericConverter<int4b_t, float>()(-2.5F)), -2);
  const Array<half_t, 3> halves = NumericArrayConverter<half_t, float, 3>()(make_Array(1.F, 2049.F, -3.F));
  EXPECT_EQ(halves[1] + halves[2], 2045_hf);
  EXPECT_EQ(static_cast<float>((halves * halves)[2]), 9);
}

TEST(CompatStreams, ReadAndPrint) {
  half_t read{};
  std::stringstream text("0.25");
  text >> read;
  std::ostringstream out;
  out << read << ' ' << int4b_t(-3) << ' ' << gemm::GemmCoord(1, 2, 3) << " | " << make_Coord(4, 5) << " | "
      << make_Array<int8_t>(65) << ' ' << cutlassGetStatusString(Status::kSuccess);
  EXPECT_EQ(out.str(), "0.25 -3 1, 2, 3 | 4, 5 | 65 Success");
}

TEST(CompatCoords, TakeAnyIntegers) {
  gemm::GemmCoord size({size_t{2}, 3L, 70000});
  size.n() *= 10000;
  EXPECT_EQ(size.product(), 4200000000);
  EXPECT_EQ(MatrixCoord(size.kn()), MatrixCoord(70000, size_t{30000}));
  EXPECT_EQ((size + make_Coord(1, 1, 1)).mk(), make_Coord(3, 70001));
  EXPECT_EQ(gemm::GemmCoord((int64_t{1} << 32) + 5, 1, 1).m(), -1);
}

TEST(CompatLayouts, MapBothWays) {
  const layout::ColumnMajor wide = int64_t{1} << 32;
  EXPECT_EQ(wide({3, 2}), (int64_t{2} << 32) + 3);
  EXPECT_EQ(wide.inverse(wide({3, 2})), MatrixCoord(3, 2));
  layout::RowMajor rows = layout::RowMajor::packed({4, 5});
  EXPECT_EQ(rows({2, 1}), 11);
  rows.stride(0) = 7;
  EXPECT_EQ(rows.capacity({4, 5}), 28);
  EXPECT_EQ(layout::RowMajor(0).capacity({4, 5}), 5);
}

TEST(CompatViews, ReachTheirElements) {
  int values[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  const TensorView<int, layout::RowMajor> view(values, 4, {3, 3});
  EXPECT_THAT((std::vector<int64_t>{view.size(), static_cast<int64_t>(view.capacity()), view.stride(0)}),
              ElementsAre(9, 12, 4));
  EXPECT_TRUE(view.contains({2, 2}) && !view.contains({2, 3}) && !view.contains({-1, 0}));
  const TensorView<const int, layout::RowMajor> corner = view.subview({5, 1}, {1, 2});
  EXPECT_EQ(corner.extent(), MatrixCoord(2, 1));
  EXPECT_EQ(corner.at({1, 0}), 10);

  TensorRef<const int, layout::RowMajor> ref = view;
  ref.add_coord_offset({1, 1}).add_pointer_offset(1).non_const_ref().at({0, 1}) = -1;
  EXPECT_EQ(values[7], -1);
  ref.reset();
  EXPECT_FALSE(ref.good());
}

template <ScaleType::Kind scale>
std::vector<float> combine(float beta) {
  const float alpha = 2;
  const epilogue::thread::LinearCombination<float, 1, int, float, scale> op({&alpha, &beta});
  return {op(make_Array(10), make_Array(beta == 0 ? NAN : 1.F))[0], op.is_source_needed() ? 1.F : 0.F};
}

TEST(CompatEpilogues, FollowTheScaleType) {
  EXPECT_THAT(combine<ScaleType::Default>(3), ElementsAre(23, 1));
  EXPECT_THAT(combine<ScaleType::Default>(0), ElementsAre(20, 0));
  EXPECT_THAT(combine<ScaleType::NoBetaScaling>(3), ElementsAre(21, 1));
  EXPECT_THAT(combine<ScaleType::OnlyAlphaScaling>(3), ElementsAre(20, 0));
  EXPECT_THAT(combine<ScaleType::Nothing>(3), ElementsAre(10, 0));
}

TEST(CompatEpilogues, RectifyOnlyTheLastSlice) {
  epilogue::thread::LinearCombinationRelu<float, 2> op({1, 0, -2});
  const auto sums = make_Array(-9.F, 4.F);
  EXPECT_THAT(op(sums), ElementsAre(-2, 4));
  op.set_k_partition(1, 3);
  EXPECT_THAT(op(sums, make_Array(1.F, 1.F)), ElementsAre(-8, 5));
}

TEST(CompatEpilogues, ClampToTheOutputsRange) {
  EXPECT_EQ((epilogue::thread::LinearCombinationClamp<int8_t, 1, int, float>({0.5, 0})(make_Array(-999))[0].get()),
            -128);
  EXPECT_EQ((epilogue::thread::LinearCombinationClamp<half_t, 1, float, float>({2, 0})(make_Array(6e4F))[0].get()),
            65504);
}

}  // namespace
}  // namespace cutlass
