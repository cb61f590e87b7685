// Inside the tool, whatever stops a run is an exception, which main() prints.
#pragma once

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <stdexcept>
#include <string_view>
#include <utility>

#include <kukri/host/status.hpp>

namespace kukri::cli {

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

inline void require(const Status& status) {
  if (!status.ok()) fail("{}", status.message());
}

inline void require(cudaError_t error, std::string_view action) {
  if (error != cudaSuccess) fail("cannot {}: {}", action, cudaGetErrorString(error));
}

/// Returns `function()`. If that fails, the message gains `where` in front, unless that is empty.
template <class Function>
auto within(std::string_view where, Function function) {
  try {
    return function();
  } catch (const std::runtime_error& error) {
    if (where.empty()) throw;
    fail("{}: {}", where, error.what());
  }
}

/// Calls `function()`. If that fails, and `why` is still empty, it gets the message.
template <class Function>
void attempt(std::string& why, const Function& function) {
  try {
    function();
  } catch (const std::runtime_error& error) {
    if (why.empty()) why = error.what();
  }
}

}  // namespace kukri::cli
