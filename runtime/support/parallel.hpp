// Work on all cores.
#pragma once

#include <cstddef>
#include <functional>

#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// Calls `work` for each index below `count`, on this thread and others. The first failure stops it and is returned.
Status in_parallel(size_t count, const std::function<Status(size_t index)>& work);

}  // namespace kukri::runtime
