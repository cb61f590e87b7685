// Checks each element of a product's result against a reference in f64.
#pragma once

#include "cli/ops/gemm/operands.hpp"
#include "cli/ops/gemm/reference.hpp"

namespace kukri::cli {

/// How far from the reference a right kernel may be, for the inputs of values_of() and before the rounding to D's type.
/// It is 0 for an s32 D. `deep` gives a tighter bound for sums that can have millions of terms.
Tolerance tolerance_of(const GemmShape& shape, Precision precision, bool deep = false);

/// Enough for a baseline that rounds partial sums to D's type, but not for one that was given another problem.
Tolerance tolerance_of_baseline(const GemmShape& shape, bool deep = false);

void fill_inputs(const Arrays& arrays, const Operands& operands, const DeviceContext& device);

/// For a call that writes `operands.d`. Before the check, every copy of D gets NaNs, or for integers all ones.
Contender contender_of(Call call, const Operands& operands, Activation activation, Tolerance tolerance,
                       const DeviceContext& device);

}  // namespace kukri::cli
