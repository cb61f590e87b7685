// The values of a routine's inputs. All are made where they lie, but for the pivots.
#pragma once

#include "cli/routine_operands.hpp"
#include "cli/site.hpp"

namespace kukri::cli {

/// Fills all but D. A triangle or a diagonal that the routine must not read is random too, so reading it shows.
void prepare_inputs(const Case& gemm, const RoutineOperands& operands, const Site& site);

/// Enqueues fresh copies of the matrices that a call overwrites.
void restore(const RoutineOperands& operands, const Site& site);

/// Gives the pivots and `info` of a factorisation values that no call leaves there.
void poison_results(const Case& gemm, const RoutineOperands& operands, const Site& site);

}  // namespace kukri::cli
