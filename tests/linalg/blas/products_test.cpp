// The routines that only multiply. Their inputs are whole numbers, so their results must be exact.
#include "linalg/fixture.hpp"

namespace kukri::test {
namespace {

using Blas = LinalgTest;
RUN_ON(Blas, kGpu, kEmulator);

TEST_P(Blas, EveryRoutineInEveryTypeAndForm) {
  verify(Cases{{.n = 70, .k = 21}}.of(kProducts).of(kEveryType).in_every_form());
}

TEST_P(Blas, SizesAroundTheTilesAndTheLeaves) {
  const Cases all = Cases{{}}.of(kProducts).of(kEveryType).in_every_form();
  verify(thinned(all.sized({1, 2, 63, 64, 65, 128, 129, 259}).with(&Case::k, {1, 4, 5, 67}), 24));
}

TEST_P(Blas, GemvOfLongRowsAndLongColumns) {
  const Cases shapes{
      {.n = 1, .k = 3001}, {.n = 3001, .k = 1}, {.n = 7, .k = 5003}, {.n = 4099, .k = 9}, {.n = 300, .k = 515}};
  verify(thinned(shapes.of(kEveryType).in_every_order().spaced({Spacing::aligned, Spacing::odd}), 3));
}

TEST_P(Blas, SyrkOfOnesFillsOneTriangleWithK) {
  for (const DataType type : {f64, f32}) {
    for (const Triangle triangle : {Triangle::lower, Triangle::upper}) {
      PlacedBatch a(device(), type, 65, 500, 1, {.spacing = Spacing::packed});
      PlacedBatch c(device(), type, 65, 65, 1, {.spacing = Spacing::packed});
      a.write({Dense(65, 500, 1)});
      c.write({Dense(65, 65, -1)});
      ASSERT_OK(kukri::syrk(triangle, a.view(), c.view()));
      std::vector<Dense> found;
      ASSERT_OK(c.read(found));
      const Dense wanted =
          Dense::of(65, 65, [&](int row, int col) { return lies_in(triangle, row, col) ? 500. : -1.; });
      EXPECT_EQ((found[0] - wanted).norm(), 0) << name_of(type);
    }
  }
}

TEST_P(Blas, SyrkOf16BitsRoundsOnce) {
  const Cases types{{.routine = syrk, .type = bf16, .a = {Order::row_major}, .beta = 0},
                    {.routine = syrk, .type = f16, .d_type = f32}};
  const Cases single = (thorough() ? types.in_every_form() : types).sized({150});
  verify(single.spaced({Spacing::aligned, Spacing::odd}) +
         if_thorough(types.with(&Case::batches, {3}).sized({5, 150})));
}

TEST_P(Blas, SyrkOfFewRowsAndADeepKIsCutIntoSlices) {
  const Cases deep{{.routine = syrk, .type = f16, .k = on_gpu() ? 20011 : 4099, .d_type = f32}};
  verify(deep.in_every_form() + if_thorough(deep.sized({150})));
  verify(if_thorough(Cases{{.routine = syrk, .n = 70, .k = 9001}}.in_every_form()));
}

TEST_P(Blas, F32RunsOnTheTensorCoresToo) {
  const Cases cases{{.type = f32, .n = 140, .k = 45, .precision = Precision::tf32},
                    {.type = f32, .n = 701, .k = 299, .precision = Precision::f32x3}};
  verify(cases.of({syrk}) + if_thorough(cases.of({syr2k, symm})));
}

}  // namespace
}  // namespace kukri::test
