// Sizes that reach the look-ahead, the larger tiles and each of LU's panel kernels.
#include "fixture.hpp"

namespace kukri::test {
namespace {

using LinalgLarge = LinalgTest;
RUN_ON(LinalgLarge, kGpu, kEmulator);

TEST_P(LinalgLarge, FactorisationsLookAhead) {
  verify(Cases{{.n = 530}}.of(kFactorisations));
  if (!on_gpu()) return;
  const Cases all = Cases{{}}.of(kFactorisations);
  const Cases others{{.routine = lu_factor, .n = 1500, .cols = 700},
                     {.routine = lu_factor, .n = 700, .cols = 1500},
                     {.routine = lu_factor, .n = 1201, .content = Content::tied}};
  verify(all.sized({3001}) + all.of({f32, c64, c128}).sized({1411}) + all.sized({1411}).in_every_form() + others +
         all.sized({777}).spaced({Spacing::odd}).in_every_order().with(&Case::batches, {3}));
}

TEST_P(LinalgLarge, InfoComesFromALaterPanel) {
  const int n = on_gpu() ? 1411 : 530;
  const auto columns = [&](Dense& matrix, int) {
    for (int row = 0; row < n; ++row) matrix(row, n - 140) = matrix(row, n - 1) = 0;
  };
  const auto edit = [&](Dense& matrix, int) {
    for (int i = 0; i < n; ++i) matrix(i, n - 9) = matrix(n - 9, i) = matrix(i, n - 1) = matrix(n - 1, i) = 0;
  };
  verify({{.routine = cholesky, .n = n, .edit = edit, .info = {n - 8}},
          {.routine = lu_factor, .n = n, .edit = columns, .info = {n - 139}}});
}

TEST_P(LinalgLarge, LuOfEveryHeightOfPanel) {
  const Cases tall =
      Cases{{.routine = lu_factor, .cols = on_gpu() ? 40 : 5}}.with(&Case::content, {Content::random, Content::tied});
  verify(tall.sized({2048, 2049}) + if_thorough(tall.of(kEveryType).sized({4099, 8200, 16390, 32768, 40000})));
}

TEST_P(LinalgLarge, ProductsAndSolvesOfManyTiles) {
  if (!on_gpu()) GTEST_SKIP() << "too slow to emulate";
  const Cases solves = Cases{{.n = 1411, .k = 2}, {.n = 700, .k = 1501}}.of(kSolves);
  const Cases products = Cases{{.n = 1411, .k = 35}, {.n = 150, .k = 2101}}.of({syrk, her2k, hemm, trmm});
  const Cases halves{{.routine = syrk, .type = bf16, .n = 2101, .k = 70, .a = {Order::row_major}, .beta = 0}};
  verify((solves + halves).in_every_form() + products + solves.of({f32, c128}) +
         Cases{{.routine = refined_solve, .n = 1411, .k = 2}, {.routine = hemm, .type = c64, .n = 2101, .k = 9}});
}

}  // namespace
}  // namespace kukri::test
