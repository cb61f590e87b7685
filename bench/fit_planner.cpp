// Fits the planner's cost model to times from bench/compact_sweep.py, and prints its values.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <random>

#include "bench/sweep.hpp"
#include "runtime/ops/gemm/cost_model.hpp"

namespace {

using kukri::runtime::CostModel;
/// The fields of CostModel in order, up to the first that is set by hand.
using Values = std::array<double, offsetof(CostModel, drift) / sizeof(double)>;

Values present_values() {
  const CostModel model;
  Values values{};
  std::memcpy(values.data(), &model, sizeof values);
  return values;
}

CostModel model_with(const Values& values) {
  CostModel model;
  std::memcpy(static_cast<void*>(&model), values.data(), sizeof values);
  return model;
}

struct Shape {
  kukri::gemm::detail::Problem problem;
  std::vector<std::pair<kukri::gemm::Config, double>> microseconds;
};

/// It leaves out the configurations that are candidates no more.
std::vector<Shape> read_shapes(const std::string& path, const kukri::DeviceInfo& device) {
  std::vector<Shape> shapes;
  for (const auto& [problem, measured] : kukri::bench::read_sweep(path)) {
    Shape shape{problem, {}};
    for (const kukri::gemm::Config& config : kukri::runtime::Matmul::candidates(problem, device)) {
      const auto time = measured.find(kukri::runtime::initializer(config));
      if (time != measured.end()) shape.microseconds.emplace_back(config, time->second);
    }
    if (!shape.microseconds.empty()) shapes.push_back(shape);
  }
  if (shapes.empty()) throw std::runtime_error(path + " has no time for any of the planner's candidates");
  return shapes;
}

struct Score {
  double regret = 0;  ///< The mean of how much slower the model's choice is than the best.
  double loss = 0;    ///< The same made smooth, and a little for wrong times.
};

Score score(const std::vector<Shape>& shapes, const Values& values, const kukri::DeviceInfo& device) {
  constexpr double kSharpness = 60;
  const CostModel model = model_with(values);
  Score total;
  for (const auto& [problem, times] : shapes) {
    const double best = std::ranges::min(times, {}, [](const auto& time) { return time.second; }).second;
    std::pair chosen(HUGE_VAL, 0.0);
    double weights = 0;
    double regrets = 0;
    double errors = 0;
    for (const auto& [config, measured] : times) {
      const double expected = kukri::runtime::estimate(problem, config, device, model).microseconds;
      chosen = std::min(chosen, {expected, measured});
      const double weight = std::exp(-kSharpness * std::clamp(std::log(expected / best), -5.0, 5.0));
      weights += weight;
      regrets += weight * std::log(measured / best);
      errors += std::pow(std::log(expected / measured) * best / measured, 2);
    }
    total.regret += (chosen.second / best) - 1;
    total.loss += (regrets / weights) + (2 * errors / static_cast<double>(times.size()));
  }
  const auto count = static_cast<double>(shapes.size());
  return {total.regret / count, total.loss / count};
}

/// Other types and convolutions use the model too, so a value should move only if the measurements ask for it.
double distance(const Values& from, const Values& to) {
  constexpr double kWeight = 3e-4;
  double sum = 0;
  for (size_t i = 0; i < from.size(); ++i) sum += std::pow(std::log(to.at(i) / from.at(i)), 2);
  return kWeight * sum;
}

/// Climbs from today's values by changing two at a time.
Values fit(const std::vector<Shape>& shapes, const kukri::DeviceInfo& device, int trials) {
  Values values = present_values();
  double loss = score(shapes, values, device).loss;
  std::mt19937 random(1);
  for (int trial = 0; trial < trials; ++trial) {
    std::lognormal_distribution factor(0.0, 0.4 * std::pow(0.1, 1.0 * trial / trials));
    Values changed = values;
    for (int i = 0; i < 2; ++i) changed.at(random() % changed.size()) *= factor(random);
    if (const double next = score(shapes, changed, device).loss + distance(present_values(), changed); next < loss)
      std::tie(values, loss) = std::pair(changed, next);
  }
  return values;
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Fits runtime/ops/gemm/cost_model.hpp to measurements");
  std::vector<std::string> paths;
  int trials = 4000;
  kukri::DeviceInfo device;
  app.add_option("files", paths, "Outputs of bench/compact_sweep.py; name one twice to give it twice the weight")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--trials", trials, "Steps of the search");
  app.add_option("--memory", device.memory_gb_per_s, "The GPU's peak in GB/s (an H100's by default)");
  app.add_option("--l2", device.l2_bytes, "The bytes of its L2 (an H100's by default)");
  CLI11_PARSE(app, argc, argv);

  std::vector<Shape> shapes;
  for (const std::string& path : paths) std::ranges::copy(read_shapes(path, device), std::back_inserter(shapes));
  const Values values = fit(shapes, device, trials);
  fmt::print("{} shapes: the choice was {:.2f}% slower than the best, and is now {:.2f}%\n", shapes.size(),
             100 * score(shapes, present_values(), device).regret, 100 * score(shapes, values, device).regret);
  for (const double value : values) fmt::print("{:.4g}\n", value);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
