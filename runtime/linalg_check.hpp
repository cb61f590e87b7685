// Refuses a call of a BLAS routine or a solver that makes no sense.
#pragma once

#include <kukri/host/options.hpp>
#include <kukri/host/routine.hpp>
#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// What a routine calls RoutineCall's matrices, if it has them, and which coefficients it takes.
struct Parameters {
  const char* a;
  const char* b;
  const char* d;
  bool alpha = false;
  bool beta = false;
};

Parameters parameters_of(Routine routine);

/// A matrix that would not be read or written may be null. The matrices that the routine does not have are cleared.
Status check_routine(RoutineCall& call, const Options& options);

inline bool factors(Routine routine) { return routine == Routine::cholesky || routine == Routine::lu_factor; }

}  // namespace kukri::runtime
