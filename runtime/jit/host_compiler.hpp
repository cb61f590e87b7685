// Source text to a shared object for the emulator, through the host's C++ compiler and the cache on disk.
#pragma once

#include <string>
#include <vector>

#include <kukri/host/status.hpp>

#include "runtime/jit/compiler.hpp"

namespace kukri::runtime {

/// The words of CXX, or else `c++`. There is no quoting.
std::vector<std::string> host_compiler();

/// Compiles `source`, which may include kukri's headers, with KUKRI_EMULATOR defined.
Status compile_for_emulator(const std::string& source, Compiled& compiled);

}  // namespace kukri::runtime
