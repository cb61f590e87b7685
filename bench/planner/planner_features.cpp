// Prints what bench/planner/fit_correction.py learns from: a line for each time of a sweep, with the cost model's
// estimate and the inputs of its correction.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "bench/planner/sweep.hpp"
#include "runtime/ops/gemm/correction.hpp"
#include "runtime/ops/gemm/planner.hpp"

int main(int argc, char** argv) try {
  using namespace kukri::runtime;  // NOLINT(google-build-using-namespace)
  CLI::App app("Prints the case, configuration, time, estimate and features of each trial, with tabs between them");
  std::vector<std::string> paths;
  kukri::DeviceInfo device;
  app.add_option("files", paths, "Outputs of bench_sweep_planner")->required()->check(CLI::ExistingFile);
  kukri::bench::add_device_options(app, device);
  CLI11_PARSE(app, argc, argv);

  for (const std::string& path : paths) {
    for (auto& [name, problem, measured] : kukri::bench::read_sweep(path)) {
      for (const kukri::gemm::Config& config : candidate_configs(problem, device)) {
        const auto time = measured.extract(initializer(config));
        if (!time || !is_corrected(problem, config, device)) continue;
        const Estimate cost = estimate(problem, config, device, layer_model());
        fmt::print("{}\t{}\t{}\t{:.5g}\t{:.5g}\n", name, time.key(), time.mapped(), cost.microseconds,
                   fmt::join(features_of(problem, config, device, cost), "\t"));
      }
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
