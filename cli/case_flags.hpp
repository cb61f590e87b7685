// From flags, or the case file that they name, to cases.
#pragma once

#include <vector>

#include "cli/case.hpp"
#include "cli/given_flags.hpp"
#include "runtime/jit/platform.hpp"

namespace kukri::cli {

/// There is at least one, and all are of one Kind. Refuses flags that belong to another.
std::vector<Case> read_cases(const GivenFlags& given, runtime::DeviceKind device);

}  // namespace kukri::cli
