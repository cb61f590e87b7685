#include <kukri/core/view.hpp>

#include <gtest/gtest.h>

#include <type_traits>

namespace kukri {
namespace {

static_assert(std::is_convertible_v<View<float, Order::row_major>, AnyView>);
static_assert(std::is_convertible_v<View<const half_t, Order::column_major>, AnyConstView>);
static_assert(kDataTypeOf<const bfloat16_t> == DataType::bf16 && size_of(DataType::f64) == 8);
static_assert(std::is_same_v<ElementOf<DataType::e4m3>, float_e4m3_t>);
static_assert(Geometry{2, 2, 1 << 30, 1}.batched(3, int64_t{1} << 40).offset(8, 1, 2) ==
              (int64_t{1} << 33) + 1 + (int64_t{1} << 41));

class ViewTest : public ::testing::Test {
 protected:
  float data_[200] = {};
};

TEST_F(ViewTest, OrderAndLeadingDimensionPlaceElements) {
  EXPECT_EQ(&row_major(data_, 3, 5)(2, 1), data_ + 11);
  EXPECT_EQ(&row_major(data_, 3, 5, 8)(2, 1), data_ + 17);
  EXPECT_EQ(&column_major(data_, 3, 5)(2, 1), data_ + 5);
  EXPECT_EQ(&column_major(data_, 3, 5, 8)(2, 1), data_ + 10);
  EXPECT_EQ(&row_major(data_, 3, 5).batched(2, 100)(2, 1, 1), data_ + 111);
}

TEST_F(ViewTest, IsEmptyIfAnyExtentIsZero) {
  EXPECT_FALSE(row_major(data_, 1, 1).empty());
  EXPECT_TRUE(row_major(data_, 0, 1).empty());
  EXPECT_TRUE(row_major(data_, 1, 0).empty());
  EXPECT_TRUE(row_major(data_, 1, 1).batched(0, 1).empty());
}

TEST_F(ViewTest, TypedAndErasedFormsTransposeAndSliceAlike) {
  const auto view = row_major(data_, 6, 7, 9).batched(2, 100);
  const auto typed = view.conjugated().block(1, 2, 3, 4).transposed();
  const AnyConstView erased = AnyView(view).conjugated().block(1, 2, 3, 4).transposed();
  static_assert(decltype(typed)::kOrder == Order::column_major);

  for (const AnyConstView& part : {AnyConstView(typed), erased}) {
    ASSERT_EQ(part.rows, 4);
    ASSERT_EQ(part.cols, 3);
    ASSERT_EQ(part.batch_count, 2);
    EXPECT_EQ(part.type, DataType::f32);
    EXPECT_TRUE(part.conjugate);
    EXPECT_FALSE(part.conjugated().conjugate);
    for (int i = 0; i < 4 * 3 * 2; ++i) {
      const int row = i % 4;
      const int col = i / 4 % 3;
      const int batch = i / 12;
      EXPECT_EQ(part.address(row, col, batch), &view(1 + col, 2 + row, batch));
      EXPECT_EQ(part.address(row, col, batch), &typed(row, col, batch));
    }
  }
}

TEST(View, AnArrayOfPointersGivesEachBatchItsOwnMatrix) {
  float first[12] = {};
  float second[12] = {};
  float* const pointers[] = {second, first};
  const AnyView by_rows = pointer_array(pointers, 2, Order::row_major, 2, 3, 5);
  EXPECT_EQ(by_rows.type, DataType::f32);
  EXPECT_EQ(by_rows.address(1, 2, 0), &second[7]);
  EXPECT_EQ(by_rows.block(1, 1, 1, 2).address(0, 1, 1), &first[7]);
  EXPECT_EQ(pointer_array(pointers, 2, Order::column_major, 2, 3, 4).address(1, 2, 1), &first[9]);
}

}  // namespace
}  // namespace kukri
