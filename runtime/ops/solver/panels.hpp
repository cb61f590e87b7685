// A factorisation goes panel by panel. A panel is a chain of small kernels that leave most of the GPU idle, so the
// next one is brought up to date first and factored while the rest of the matrix is updated: that is the look-ahead.
// Inside a panel the columns are halved until a kernel can take them.
#pragma once

#include <algorithm>
#include <utility>

#include <kukri/blas/params.hpp>
#include <kukri/solver/params.hpp>

#include "runtime/ops/solver/solver.hpp"

namespace kukri::runtime {

/// For a kernel of a SmallShape, and a panel that is no wider than it is tall.
inline void launch_small(RoutineContext& routine, const KernelTemplate& kernel,
                         const solver::detail::PanelParams& params) {
  const auto shape = blas::detail::SmallShape::of(params.a.type, params.a.rows);
  routine.context.launch(jit_kernel(kernel, shape.launch(1), shape.type, shape.order), params,
                         ceil_div<int64_t>(params.jobs(), shape.per_block()));
}

/// Calls `factor(begin, end)` for each panel of A, then `update(begin, end, first, last)` to take it out of later
/// columns, and `tidy(begin, end)` for what it does to earlier ones.
///
/// Wide panels make for efficient products, and narrow ones leave more work to hide them behind. So they have up to
/// four times the config's columns while much of A is left, but not at the start, where there is nothing to hide
/// behind.
template <class Factor, class Update, class Tidy>
void sweep(RoutineContext& routine, const SolverConfig& config, const AnyView& a, Factor factor, Update update,
           Tidy tidy) {
  const int64_t n = std::min(a.rows, a.cols);
  const bool looks_ahead = config.look_ahead && routine.options.max_sms == 0;  // Two streams would take more SMs.
  const auto end_of_panel = [&](int64_t begin) {
    const int64_t left = begin == 0 ? 0 : n - begin;
    const int64_t times = !looks_ahead || left > 7168 ? 4 : (left > 4096 ? 2 : 1);
    return std::min(n, begin + (times * config.panel));
  };
  int64_t end = end_of_panel(0);
  factor(0, end);
  for (int64_t begin = 0; begin < n;) {
    const int64_t next = end_of_panel(end);
    const auto look_ahead = [&] {
      if (next == end) return;
      update(begin, end, end, next);
      factor(end, next);
    };
    const auto trailing = [&] {
      if (next < a.cols) update(begin, end, next, a.cols);
      tidy(begin, end);
    };
    if (looks_ahead && next > end && next < a.cols) {
      routine.context.overlap(look_ahead, trailing);
    } else {
      look_ahead();
      trailing();
    }
    begin = std::exchange(end, next);
  }
}

}  // namespace kukri::runtime
