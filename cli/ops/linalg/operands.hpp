// The matrices of a routine: where they lie, their random values, and the check of the result.
#pragma once

#include "cli/harness/experiment.hpp"
#include "cli/ops/linalg/reference.hpp"
#include "cli/ops/linalg/shape.hpp"

namespace kukri::cli {

/// What a case does not have is empty.
struct RoutineOperands {
  RotatingBuffer a;
  RotatingBuffer b;
  AnyView start;  ///< What D holds before each call.
  AnyView d;
  AnyView scratch;  ///< A copy of A, which the baseline of refined_solve factors in place.
  int32_t* pivots = nullptr;
  int64_t* wide_pivots = nullptr;  ///< The same for cuSOLVER's 64-bit interface.
  int32_t* info = nullptr;
  Probe* x = nullptr;  ///< Room for the two vectors of a product with any of the matrices.
  Probe* y = nullptr;
  Workspace workspace;
};

/// Whether calls can follow each other in a graph, and are short enough to need it. Otherwise each is timed by itself.
bool is_timed_in_graphs(const RoutineShape& shape);

RoutineOperands place(const RoutineShape& shape, Arena& arena, const Setup& setup, bool for_baseline = false);

/// Fills all but D. A triangle or a diagonal that the routine must not read is random too, so reading it shows.
void prepare_inputs(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device);

/// Enqueues fresh copies of the matrices that a call overwrites.
void restore(const RoutineOperands& operands, const DeviceContext& device);

/// Gives the pivots and `info` of a factorisation values that no call leaves there.
void poison_results(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device);

/// Whose result it is.
struct Author {
  bool is_baseline = false;  ///< A baseline may round partial sums to D's type, and write the other triangle.
  bool wide_pivots = false;  ///< Its pivots are RoutineOperands::wide_pivots.
};

/// Waits for the stream, and judges what one call made of freshly restored operands. Finding::error is the root mean
/// square of the residual, over that of the root sum of squares of the products in each of its elements.
Finding examine_routine(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device,
                        Author author = {});

}  // namespace kukri::cli
