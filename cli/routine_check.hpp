// Whether a routine gave the right result. Both sides of the equation that defines it are multiplied by one random
// vector, in f64 and a factor at a time, which costs a few passes over the matrices.
#pragma once

#include "cli/check.hpp"
#include "cli/routine_operands.hpp"
#include "cli/site.hpp"

namespace kukri::cli {

/// Whose result it is.
struct Author {
  bool is_peer = false;      ///< A peer may round partial sums to D's type, and write the other triangle.
  bool wide_pivots = false;  ///< Its pivots are RoutineOperands::wide_pivots.
};

/// Waits for the stream, and judges what one call made of freshly restored operands. Finding::error is the root mean
/// square of the residual, over that of the root sum of squares of the products in each of its elements.
Finding examine_routine(const Case& gemm, const RoutineOperands& operands, const Site& site, Author author = {});

}  // namespace kukri::cli
