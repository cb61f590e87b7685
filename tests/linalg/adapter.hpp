// What the adapters of BLAS and of the solvers have in common.
#pragma once

#include "fixture.hpp"
#include "harness/adapter.hpp"

namespace kukri::test {

class RoutineAdapter {
 public:
  using Case = RoutineCase;

  RoutineAdapter(Device& device, const Case& given, uint64_t seed)
      : trial(device, RoutineCases{given}.with(&Case::seed, {given.seed + seed}).front()) {}

  Status run(const Execution& execution) const {
    return run_routine(trial.call, with_execution(trial.options, execution));
  }
  Status prepare(const Execution& execution, bool loads, size_t& bytes) const;
  Status check() { return trial.check(); }

  RoutineTrial trial;

 protected:
  /// Those of the BLAS routines, or else those of the solvers.
  static std::vector<BadCall<RoutineAdapter>> bad_calls_of(bool blas);
};

}  // namespace kukri::test
