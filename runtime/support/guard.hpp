// Keeps exceptions inside the library.
#pragma once

#include <exception>
#include <new>

#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// The Status that `work` returns, or one for what the standard library threw.
template <class Work>
Status guarded(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return Status::error(StatusCode::out_of_memory, "the host is out of memory");
  } catch (const std::exception& error) {
    return Status::error(StatusCode::device_error, "the host failed: %s", error.what());
  }
}

}  // namespace kukri::runtime
