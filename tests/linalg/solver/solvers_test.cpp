// TRSM, the factorisations and their solves pass LAPACK's tests of their residuals.
#include "linalg/fixture.hpp"
#include "support/dice.hpp"

namespace kukri::test {
namespace {

class Solvers : public LinalgTest {
 protected:
  static inline const std::vector<Content> kHard{Content::ill_conditioned, Content::near_underflow,
                                                 Content::near_overflow, Content::graded};
};
RUN_ON(Solvers, kGpu, kEmulator);

TEST_P(Solvers, EveryRoutineInEveryTypeAndForm) {
  verify(Cases{{.n = 133, .k = 7}}.of(kSolvers).of(kEveryType).in_every_form());
}

TEST_P(Solvers, FactorisationsAroundEverySizeOfLeaf) {
  const Cases all = Cases{{}}.of(kFactorisations).of(kEveryType).in_every_form();
  verify(thinned(all.sized({1, 2, 3, 16, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 300}), 3));
}

TEST_P(Solvers, BatchesOfSmallMatricesShareWarps) {
  const Cases all =
      Cases{{.k = 3, .batches = 37}, {.k = 35, .batches = 9}}.of({trmm, trsm, cholesky, lu_factor}).of(kEveryType);
  verify(thinned(all.in_every_form().sized({1, 3, 4, 5, 8, 13, 16, 17, 31, 32}).spaced({Spacing::packed, Spacing::odd}),
                 60));
}

TEST_P(Solvers, SolvesOfFewAndOfManyColumns) {
  const Cases all = Cases{{}}.of(kSolves).of(kEveryType).in_every_form();
  verify(thinned(all.sized({1, 31, 64, 65, 128, 129, 259}).with(&Case::k, {1, 4, 5, 70}), 24));
}

TEST_P(Solvers, LuOfTallAndOfWideMatrices) {
  Cases shapes;
  for (const auto& [longer, shorter] : {std::pair(9, 1), {32, 5}, {100, 33}, {140, 131}, {250, 70}, {530, 19}}) {
    shapes.push_back({.routine = lu_factor, .n = longer, .cols = shorter});
    shapes.push_back({.routine = lu_factor, .n = shorter, .cols = longer});
  }
  verify(thinned(shapes.of(kEveryType), 2) + thinned(shapes.of(kEveryType).with(&Case::content, kHard), 12));
}

TEST_P(Solvers, IllConditionedAndBadlyScaledMatrices) {
  const Cases cases = Cases{{.k = 5}}.of(kSolvers).of(kEveryType).with(&Case::content, kHard);
  verify(cases.sized({41}) + thinned(cases.in_every_form().sized({7, 139, 301}), 24));
}

TEST_P(Solvers, TheDefaultIsAsExactAsFmaAndTf32IsNot) {
  const Cases plain{{.type = f32, .n = on_gpu() ? 1411 : 140, .k = on_gpu() ? 500 : 9}};
  for_each_trial(plain.of({trsm, cholesky, lu_factor}), [&](RoutineTrial& trial) {
    const auto residual = [&](Precision precision) {
      Case given = trial.given;
      given.precision = precision;
      RoutineTrial other(device(), given);
      EXPECT_OK(other.verify()) << name_of(precision);
      return other.residual;
    };
    ASSERT_OK(trial.verify());
    EXPECT_LT(trial.residual, 2 * residual(Precision::fma));
    EXPECT_GT(residual(Precision::tf32) * 0x1p13, 4 * trial.residual);  // Its unit is 2^13 times as large.
  });
  if (on_gpu())
    verify(plain.of(kFactorisations).with(&Case::precision, {Precision::f32x3}).with(&Case::content, kHard));
}

TEST_P(Solvers, RandomCalls) {
  Dice dice(1);
  Cases cases;
  for (int i = 0; i < (thorough() ? 400 : 30); ++i) {
    const auto lay = [&] { return Lay{.spacing = dice.one_of({Spacing::aligned, Spacing::packed, Spacing::odd})}; };
    const Cases forms = Cases{{.routine = kAsynchronous[dice.below(std::ssize(kAsynchronous))],
                               .type = kEveryType[dice.below(4)],
                               .n = dice.extent(32, thorough() ? 400 : 150),
                               .k = dice.extent(16, 60),
                               .a = lay(),
                               .b = lay(),
                               .d = lay(),
                               .batches = dice.one_of({1, 1, 2}),
                               .seed = static_cast<uint64_t>(dice.below(1000))}}
                            .in_every_form();
    cases.push_back(forms[dice.below(std::ssize(forms))]);
  }
  verify(cases);
}

}  // namespace
}  // namespace kukri::test
