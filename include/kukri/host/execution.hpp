// How a call runs, whatever it computes.
#pragma once

#include <driver_types.h>

#include <kukri/core/integers.hpp>

namespace kukri {

/// Device memory that one call at a time may use as it likes. It need not be cleared.
struct Workspace {
  void* data = nullptr;
  size_t bytes = 0;
};

/// The settings that every operation takes. Options ends with the same three.
struct Execution {
  int max_sms = 0;        ///< Leaves the GPU's other SMs free. 0 means all.
  Workspace workspace{};  ///< Without one, a call that needs some allocates it in the order of its stream.
  cudaStream_t stream = nullptr;
};
// NOLINTNEXTLINE(misc-misplaced-const): the stream itself is what stays constant
KUKRI_FIELDS(Execution, max_sms, workspace, stream);

}  // namespace kukri
