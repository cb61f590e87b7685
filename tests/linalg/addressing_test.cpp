// Where the matrices of any routine may lie, and its scalars.
#include "fixture.hpp"

namespace kukri::test {
namespace {

class LinalgAddressing : public LinalgTest {
 protected:
  /// One leaf, and one more than a leaf, of every routine.
  static Cases everything(const std::vector<DataType>& types) {
    return Cases{{.k = 9}}.of(kAsynchronous).of(types).sized({37, 133});
  }
};
RUN_ON(LinalgAddressing, kGpu, kEmulator);

TEST_P(LinalgAddressing, EveryOrderInEveryForm) {
  verify(thinned(everything({f64}).in_every_form().in_every_order(), 2));
}

TEST_P(LinalgAddressing, RowMajorInTheOtherTypes) {
  const Cases leaves = Cases{{.k = 4}}.of({gemv, trmm, trsm, cholesky, lu_factor}).of({f32, c64, c128}).in_every_form();
  verify((leaves + if_thorough(everything({f32, c64, c128}))).ordered(Order::row_major));
}

TEST_P(LinalgAddressing, AnyStridesAndAlignment) {
  const Cases cases = everything(kEveryType) + everything({f64}).ordered(Order::row_major);
  verify(thinned(cases.in_every_form().spaced({Spacing::packed, Spacing::odd, Spacing::scattered}), 6));
}

TEST_P(LinalgAddressing, ConjugatedViews) {
  Cases cases;
  for (const Case& given : everything({c64, c128}).in_every_form()) {
    if (!given.factors()) cases.emplace_back(given).a.conjugate = true;
    cases.emplace_back(given).d.conjugate = true;
    if (given.has_b()) cases.emplace_back(given).b.conjugate = true;
  }
  verify(thinned(cases, 3));
  verify(Cases{{.a = {.conjugate = true}, .b = {.conjugate = true}}}.of(kAsynchronous));
}

TEST_P(LinalgAddressing, BatchesAreStridedSharedOrListed) {
  using enum BatchForm;
  Cases cases;
  for (Case given : everything(kEveryType)) {
    given.batches = 3;
    for (const auto& [a, b, d] : {std::tuple(strided, strided, strided),
                                  {shared, strided, strided},
                                  {pointers, shared, strided},
                                  {strided, pointers, pointers},
                                  {pointers, pointers, pointers}}) {
      std::tie(given.a.batch, given.b.batch, given.d.batch) = std::tie(a, b, d);
      cases.push_back(given);
    }
  }
  verify(thinned(cases.in_every_form().spaced({Spacing::aligned, Spacing::odd}), 16));
}

TEST_P(LinalgAddressing, BatchesOfMoreMatricesThanTheDeviceHasBlocks) {
  const Cases small = Cases{{.n = 5, .k = 2, .batches = on_gpu() ? 5000 : 21}}.of(kAsynchronous);
  verify(small + if_thorough(Cases{{.n = 33, .k = 3, .batches = 300}}.of(kSolvers).of({f32, c128})));
}

using LinalgScalars = LinalgTest;
RUN_ON(LinalgScalars, kGpu, kEmulator);

TEST_P(LinalgScalars, MayLieOnTheDevice) {
  const Cases scalars{{.scalars_on_device = true}, {.beta = 0, .scalars_on_device = true}};
  const Cases cases = scalars.of({gemv, syrk, herk, syr2k, her2k, symm, hemm, trmm, trsm}).sized({37, 133});
  verify(cases.of({c128}) + if_thorough({{.routine = syrk, .type = f16, .scalars_on_device = true, .d_type = f32}}));
}

}  // namespace
}  // namespace kukri::test
