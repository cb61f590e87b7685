#include <cstdio>

#include "cli/commands/commands.hpp"
#include "cli/ops/registry.hpp"

int main(int argc, char** argv) {
  try {
    return kukri::cli::run_command_line(argc, argv, kukri::cli::all_benchmarks()) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kukri: %s\n", error.what());
    return 2;
  }
}
