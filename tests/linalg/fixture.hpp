// What the tests of BLAS and the solvers share. Compiling takes most of their time, so they keep to a few kernels:
// every type has kernels of its own, and so has every combination of orders that reaches a product.
#pragma once

#include <type_traits>

#include "routine_trial.hpp"
#include "support/runtime.hpp"

namespace kukri::test {

/// A list of cases. Each function gives a new list, in which every case is varied in one respect.
struct RoutineCases : std::vector<RoutineCase> {
  using vector::vector;

  template <class T>
  [[nodiscard]] RoutineCases with(T RoutineCase::* field, const std::vector<std::type_identity_t<T>>& values) const {
    RoutineCases all;
    for (const RoutineCase& given : *this) {
      for (const T& value : values) all.emplace_back(given).*field = value;
    }
    return all;
  }
  [[nodiscard]] RoutineCases of(const std::vector<Routine>& routines) const {
    return with(&RoutineCase::routine, routines);
  }
  [[nodiscard]] RoutineCases of(const std::vector<DataType>& types) const { return with(&RoutineCase::type, types); }
  [[nodiscard]] RoutineCases sized(const std::vector<int>& sizes) const { return with(&RoutineCase::n, sizes); }
  /// Every side, triangle and diagonal that the routine has.
  [[nodiscard]] RoutineCases in_every_form() const;
  /// All its matrices have this spacing, and this order.
  [[nodiscard]] RoutineCases spaced(const std::vector<Spacing>& spacings) const;
  [[nodiscard]] RoutineCases ordered(Order order) const;
  /// Every combination of orders of the matrices that the routine has.
  [[nodiscard]] RoutineCases in_every_order() const;
  [[nodiscard]] RoutineCases operator+(const RoutineCases& more) const;
};

/// Short names for the classes that derive from it.
struct LinalgNames {
  using Case = RoutineCase;
  using Cases = RoutineCases;
  using enum Routine;
  using enum DataType;

  static inline const std::vector<DataType> kEveryType{f32, f64, c64, c128};
  static inline const std::vector<Routine> kProducts{gemv, syrk, herk, syr2k, her2k, symm, hemm, trmm};
  static inline const std::vector<Routine> kSolves{trsm, cholesky_solve, lu_solve};
  static inline const std::vector<Routine> kFactorisations{cholesky, lu_factor};
  static inline const std::vector<Routine> kSolvers{trsm, cholesky, cholesky_solve, lu_factor, lu_solve};
  /// All but refined_solve.
  static inline const std::vector<Routine> kAsynchronous{gemv, syrk, herk,     syr2k,          her2k,     symm,    hemm,
                                                         trmm, trsm, cholesky, cholesky_solve, lu_factor, lu_solve};
};

class LinalgTest : public RuntimeTest, protected LinalgNames {
 protected:
  [[nodiscard]] bool on_gpu() const { return GetParam() == kGpu; }
  /// Whether to afford many calls and more kernels. KUKRI_TEST_EVERYTHING asks for that on the emulator too.
  [[nodiscard]] bool thorough() const { return on_gpu() || tests_everything(); }
  /// The cases when thorough, and otherwise none.
  [[nodiscard]] Cases if_thorough(const Cases& cases) const { return thorough() ? cases : Cases{}; }
  /// A random one in `share`, which KUKRI_TEST_SEED changes. When thorough, up to five times as many.
  [[nodiscard]] Cases thinned(Cases cases, int share) const;

  /// Makes a trial of each case and hands it to `test`, on all cores. Unless thorough, it leaves out f32 and c64 on the
  /// right and in the upper triangle, which add nothing to f64 and c128 but products in other orders.
  void for_each_trial(Cases cases, const std::function<void(RoutineTrial&)>& test) const;
  void verify(const Cases& cases) const;
};

}  // namespace kukri::test
