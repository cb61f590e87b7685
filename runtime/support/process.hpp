// Runs another program.
#pragma once

#include <string>
#include <vector>

#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// Looks for `command[0]` on the PATH, runs it with no shell, and waits. `output` gets its stdout and stderr.
Status run_process(const std::vector<std::string>& command, std::string& output);

}  // namespace kukri::runtime
