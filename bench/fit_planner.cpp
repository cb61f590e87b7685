// Fits the planner's cost model to times from `kukri profile --sweep --output=FILE.csv`, and prints its values.
// It uses the plain bf16 cases with row-major A and column-major B, which is what bench/random_cases.py writes.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <map>
#include <random>

#include "cli/config_text.hpp"
#include "cli/csv.hpp"
#include "cli/operands.hpp"
#include "cli/text.hpp"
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

std::vector<Shape> read_shapes(const std::string& path) {
  using namespace kukri::cli;
  const std::vector<CsvRow> rows = parse_csv(read_file(path));
  const std::vector<std::string>& header = rows.at(0).fields;
  std::map<std::array<int, 4>, Shape> shapes;
  for (size_t index = 1; index < rows.size(); ++index) {
    const auto field = [&](const char* name) {
      return rows[index].fields.at(std::ranges::find(header, name) - header.begin());
    };
    if (field("check") != "ok" || field("A") != "bf16:row" || field("B") != "bf16:column") continue;
    const auto has = [&](const char* name) {
      return std::ranges::count(header, name) > 0 && field(name) != "none" && field(name) != "0";
    };
    if (has("epilogue") || has("scales") || has("weights") || has("groups")) continue;
    const auto size = [&](const char* name) { return parse_integer(field(name)); };
    const Case gemm{.m = size("m"), .n = size("n"), .k = size("k"), .batch_count = size("batch")};
    Shape& shape = shapes[{gemm.m, gemm.n, gemm.k, gemm.batch_count}];
    shape.problem = outline_of(gemm);
    shape.microseconds.emplace_back(parse_config(field("config")), parse_real(field("kukri_us")));
  }
  std::vector<Shape> list;
  list.reserve(shapes.size());
  for (const auto& entry : shapes) list.push_back(entry.second);
  return list;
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
  app.add_option("files", paths, "Outputs of kukri profile; name one twice to give it twice the weight")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--trials", trials, "Steps of the search");
  app.add_option("--memory", device.memory_gb_per_s, "The GPU's peak in GB/s (an H100's by default)");
  app.add_option("--l2", device.l2_bytes, "The bytes of its L2 (an H100's by default)");
  CLI11_PARSE(app, argc, argv);

  std::vector<Shape> shapes;
  for (const std::string& path : paths) std::ranges::copy(read_shapes(path), std::back_inserter(shapes));
  const Values values = fit(shapes, device, trials);
  fmt::print("{} shapes: the choice was {:.2f}% slower than the best, and is now {:.2f}%\n", shapes.size(),
             100 * score(shapes, present_values(), device).regret, 100 * score(shapes, values, device).regret);
  for (const double value : values) fmt::print("{:.4g}\n", value);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
