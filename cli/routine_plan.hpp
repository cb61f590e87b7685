// Plans and compiles BLAS routines and solvers through the library's own calls, for a target that need not be here.
#pragma once

#include "cli/plan.hpp"

namespace kukri::cli {

/// One trial, without a configuration: the library chooses all of a routine's kernels.
Job plan_routine(const Case& gemm, const DeviceInfo& target);

/// As compile_all(). One call at a time.
KernelCounts compile_routines(std::vector<Job>& jobs, const DeviceInfo& target);

}  // namespace kukri::cli
