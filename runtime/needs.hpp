// The kernels and the workspace that calls of kukri::matmul will need. It takes no GPU to find them.
#pragma once

#include <cstdint>

#include "runtime/execute.hpp"

namespace kukri::runtime {

/// Calls `visit(view)` for each matrix or vector that the options have.
template <class Visit>
void for_each_view(Options& options, Visit visit) {
  for (AnyConstView* const view : {&options.scale_a.values, &options.scale_b.values, &options.c, &options.bias}) {
    if (view->present()) visit(*view);
  }
  if (options.pre_activation.present()) visit(options.pre_activation);
  for (NamedOperand& operand : options.epilogue.operands) {
    if (operand.values.present()) visit(operand.values);
  }
}

void add_once(std::vector<Instance>& kernels, const Instance& kernel);

/// Gives each operand without memory an aligned address, far from the others and from any real one.
void give_stand_ins(const void*& a, const void*& b, void*& d, Options& options);

/// For one call. The problem has passed gemm::detail::check(), here and below.
Status find_needs_of_matmul(const gemm::detail::Problem& problem, const DeviceInfo& target, Needs& needs);

/// Each kernel once, and the largest workspace, for the calls that kukri::prepare_matmul covers.
Status find_needs_of_range(const gemm::detail::Problem& largest, int64_t min_rows, const DeviceInfo& target,
                           Needs& needs);

}  // namespace kukri::runtime
