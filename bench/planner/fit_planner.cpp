// Fits the planner's cost models to times from bench_sweep_planner, and prints their values.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <functional>

#include "bench/planner/sweep.hpp"
#include "runtime/ops/conv/cost_model.hpp"
#include "runtime/ops/conv/halo_candidates.hpp"
#include "runtime/ops/conv/implicit_gemm.hpp"
#include "runtime/ops/gemm/multistage_cost.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace {

using kukri::gemm::Backend;
using kukri::runtime::Arithmetic;
using kukri::runtime::CostModel;
using kukri::runtime::HaloModel;
using kukri::runtime::ImplicitModel;
using kukri::runtime::MultistageModel;

struct Trial {
  kukri::gemm::Config config;
  double measured;
  double expected;
};

struct Shape {
  kukri::gemm::detail::Problem problem;
  std::vector<Trial> trials;
};

/// It leaves out the configurations that are candidates no more.
void read_shapes(const std::string& path, const kukri::DeviceInfo& device, std::vector<Shape>& shapes) {
  const size_t before = shapes.size();
  for (auto& [name, problem, measured] : kukri::bench::read_sweep(path)) {
    Shape shape{problem, {}};
    for (const std::optional<Backend> backend :
         std::array<std::optional<Backend>, 3>{{{}, Backend::ampere, Backend::cuda_cores}}) {
      for (const kukri::gemm::Config& config : kukri::runtime::candidate_configs(problem, device, backend)) {
        if (const auto time = measured.extract(kukri::runtime::initializer(config)))
          shape.trials.push_back(
              {config, time.mapped(), kukri::runtime::estimate_any(problem, config, device).microseconds});
      }
    }
    if (!shape.trials.empty()) shapes.push_back(shape);
  }
  if (shapes.size() == before) throw std::runtime_error(path + " has no time for any of the planner's candidates");
}

/// It has one of the two estimates.
struct ConvTrial {
  std::function<double(const ImplicitModel&)> implicit;
  std::function<double(const HaloModel&)> halo;
  double measured;
  double expected;
};

struct ConvShape {
  kukri::Pass pass;
  std::vector<ConvTrial> trials;
};

void read_shapes(const std::string& path, const kukri::DeviceInfo& device, std::vector<ConvShape>& shapes) {
  namespace conv = kukri::conv::detail;
  namespace runtime = kukri::runtime;
  for (auto& swept : kukri::bench::read_sweep(path, kukri::bench::read_conv_case)) {
    const conv::Problem& problem = swept.problem;
    ConvShape shape{problem.pass, {}};
    for (const runtime::ConvConfig& config : runtime::Convolve::candidates(problem, device, Backend::hopper)) {
      const auto time = swept.microseconds.extract(initializer(config));
      if (!time) continue;
      const auto add = [&](const conv::Lowering& lowering, const conv::Spec& /*spec*/,
                           const kukri::gemm::detail::Problem& product) {
        const auto estimate = [=](const ImplicitModel& model) {
          return estimate_implicit(problem, lowering, product, config.kernel, device, model);
        };
        shape.trials.push_back({estimate, {}, time.mapped(), estimate(runtime::implicit_model(problem.pass))});
        return kukri::Status{};
      };
      if (!runtime::with_tiles(problem, config.kernel, device, add).ok())
        throw std::logic_error("a candidate cannot run");
    }
    const conv::Lowering lowering(problem, conv::Narrow::halo);
    for (const conv::HaloConfig& config : runtime::halo_candidates(problem, lowering)) {
      const auto time =
          swept.microseconds.extract(initializer(runtime::ConvConfig{runtime::ConvAlgorithm::halo, {}, config}));
      if (!time) continue;
      const conv::HaloDivision division(problem, lowering, config, device);
      const auto estimate = [=](const HaloModel& model) {
        return estimate_halo(problem, lowering, division, device, model);
      };
      if (division.fits())
        shape.trials.push_back({{}, estimate, time.mapped(), estimate(runtime::halo_model(problem.pass))});
    }
    if (!shape.trials.empty()) shapes.push_back(shape);
  }
}

struct Score {
  double regret = 0;  ///< The mean of how much slower the model's choice is than the best.
  double smooth = 0;  ///< The same made smooth.
  double error = 0;   ///< The mean square of the errors in the times' logarithms, with more weight on short ones.
};

template <class Shape>
Score score(const std::vector<Shape*>& shapes) {
  using Trial = decltype(Shape::trials)::value_type;
  constexpr double kSharpness = 40;
  Score total;
  for (const Shape* shape : shapes) {
    const double best = std::ranges::min(shape->trials, {}, &Trial::measured).measured;
    double weights = 0;
    double regrets = 0;
    double errors = 0;
    for (const Trial& trial : shape->trials) {
      const double measured = trial.measured;
      const double expected = trial.expected;
      const double weight = std::exp(-kSharpness * std::clamp(std::log(expected / best), -5.0, 5.0));
      weights += weight;
      regrets += weight * std::log(measured / best);
      errors += std::pow(std::log(expected / measured) * best / measured, 2);
    }
    total.regret += (std::ranges::min(shape->trials, {}, &Trial::expected).measured / best) - 1;
    total.smooth += regrets / weights;
    total.error += errors / static_cast<double>(shape->trials.size());
  }
  const auto count = static_cast<double>(shapes.size());
  return {total.regret / count, total.smooth / count, total.error / count};
}

/// Hooke and Jeeves's search. Each value has a step of its own, which grows while it gains, and otherwise shrinks and
/// turns round. After a round of those, all go on the way that they went.
template <class Values, class Loss>
void minimise(Values& values, int rounds, Loss loss_with) {
  double loss = loss_with(values);
  const auto gains = [&](const Values& changed) {
    const double next = loss_with(changed);
    if (next >= loss) return false;
    std::tie(values, loss) = std::pair(changed, next);
    return true;
  };
  std::vector<double> steps(values.size(), 0.2);
  Values earlier = values;
  for (int round = 1; round <= rounds; ++round) {
    for (size_t i = 0; i < values.size(); ++i) {
      Values changed = values;
      changed.at(i) *= std::exp(steps[i]);
      steps[i] = gains(changed) ? 1.5 * steps[i] : std::copysign(std::max(0.7 * std::abs(steps[i]), 0.005), -steps[i]);
    }
    if (round % 4 != 0) continue;
    for (Values changed = values; true;) {
      std::ranges::transform(values, earlier, changed.begin(),
                             [](double now, double then) { return now * now / then; });
      if (!gains(changed)) break;
    }
    earlier = values;
  }
}

/// Fits the first `count` fields of the model to the trials that it `covers`: to their times, or `for_regret` to the
/// choice among them too, and then it prints them.
template <size_t count, class Model, class Shape, class Covers, class Estimate>
void fit(const char* name, Model& model, std::vector<Shape>& all, int rounds, bool for_regret, Covers covers,
         Estimate estimate) {
  std::vector<Shape*> shapes;
  for (Shape& shape : all) {
    if (std::ranges::any_of(shape.trials, [&](const auto& trial) { return covers(shape, trial); }))
      shapes.push_back(&shape);
  }
  std::array<double, count> present{};
  std::memcpy(present.data(), &model, sizeof present);
  const auto loss_with = [&](const std::array<double, count>& values) {
    std::memcpy(static_cast<void*>(&model), values.data(), sizeof values);
    for (Shape* shape : shapes) {
      for (auto& trial : shape->trials) {
        if (covers(*shape, trial)) trial.expected = estimate(*shape, trial, model);
      }
    }
    // Other shapes and operations use the model too, so a value should move only if the measurements ask for it.
    double distance = 0;
    for (size_t i = 0; i < count; ++i) distance += std::pow(std::log(values.at(i) / present.at(i)), 2);
    const Score total = score(shapes);
    return (for_regret ? total.smooth : 0) + (2 * total.error) + (5e-4 * distance);
  };

  std::array<double, count> values = present;
  if (!shapes.empty()) {
    const double regret = score(shapes).regret;
    minimise(values, rounds, loss_with);
    loss_with(values);
    fmt::print(
        stderr,
        "{}, {} shapes: the choice was {:.2f}% slower than the best, and is now {:.2f}%; times are off by {:.1f}%\n",
        name, shapes.size(), 100 * regret, 100 * score(shapes).regret, 100 * std::sqrt(score(shapes).error));
  }
  if (!for_regret) return;
  if constexpr (std::is_same_v<Model, ImplicitModel>) {
    const auto own = values.begin() + (offsetof(ImplicitModel, gemm) / sizeof(double));
    fmt::print("    {{{:.3g}, {{{:.3g}}}}},  // {}\n", fmt::join(values.begin(), own, ", "),
               fmt::join(own, values.end(), ", "), name);
  } else {
    fmt::print("    {{{:.3g}}},  // {}\n", fmt::join(values, ", "), name);
  }
}

/// Each algorithm has a model for the weight gradient, and one for the other passes.
void fit_convolutions(std::vector<ConvShape>& shapes, int rounds) {
  for (const kukri::Pass pass : {kukri::Pass::forward, kukri::Pass::weight_gradient}) {
    const auto is_served = [&](const ConvShape& shape) {
      return &kukri::runtime::halo_model(shape.pass) == &kukri::runtime::halo_model(pass);
    };
    ImplicitModel implicit = kukri::runtime::implicit_model(pass);
    HaloModel halo = kukri::runtime::halo_model(pass);
    for (const bool for_regret : {false, true}) {
      fit<(sizeof implicit / sizeof(double)) - 2>(  // The last two are set by hand.
          fmt::format("implicit, {}", name_of(pass)).c_str(), implicit, shapes, rounds, for_regret,
          [&](const ConvShape& shape, const ConvTrial& trial) { return is_served(shape) && trial.implicit; },
          [](const ConvShape& /*shape*/, const ConvTrial& trial, const ImplicitModel& model) {
            return trial.implicit(model);
          });
      fit<sizeof halo / sizeof(double)>(
          fmt::format("halo, {}", name_of(pass)).c_str(), halo, shapes, rounds, for_regret,
          [&](const ConvShape& shape, const ConvTrial& trial) { return is_served(shape) && trial.halo; },
          [](const ConvShape& /*shape*/, const ConvTrial& trial, const HaloModel& model) { return trial.halo(model); });
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Fits the cost models of runtime/ops/gemm or runtime/ops/conv to measurements");
  std::vector<std::string> paths;
  int rounds = 60;
  bool hopper = false;
  bool convolutions = false;
  kukri::DeviceInfo device;
  app.add_option("files", paths, "Outputs of bench_sweep_planner; name one twice to give it twice the weight")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_flag("--hopper", hopper, "Fit layer_model(), and not the table of MultistageModel");
  app.add_flag("--conv", convolutions, "Fit the models of convolutions");
  app.add_option("--rounds", rounds, "How often the search tries to change each value")->check(CLI::NonNegativeNumber);
  kukri::bench::add_device_options(app, device);
  CLI11_PARSE(app, argc, argv);

  if (convolutions) {
    std::vector<ConvShape> shapes;
    for (const std::string& path : paths) read_shapes(path, device, shapes);
    fit_convolutions(shapes, rounds);
    return 0;
  }
  std::vector<Shape> shapes;
  for (const std::string& path : paths) read_shapes(path, device, shapes);
  CostModel of_hopper = kukri::runtime::layer_model();
  std::map<Arithmetic, MultistageModel> models;
  for (const Arithmetic arithmetic : kukri::runtime::enumerators<Arithmetic>())
    models[arithmetic] = multistage_model(arithmetic);
  for (const bool for_regret : {false, true}) {  // The regret has many local minima, so the times come first.
    if (hopper) {
      fit<offsetof(CostModel, drift) / sizeof(double)>(  // The rest is set by hand.
          "hopper", of_hopper, shapes, rounds, for_regret,
          [](const Shape& shape, const Trial& trial) {
            return trial.config.backend == Backend::hopper && kukri::runtime::is_plain_layer(shape.problem);
          },
          [&](const Shape& shape, const Trial& trial, const CostModel& model) {
            return estimate(shape.problem, trial.config, device, model).microseconds;
          });
      continue;
    }
    for (auto& [arithmetic, fitted] : models) {
      fit<sizeof(MultistageModel) / sizeof(double)>(
          name_of(arithmetic), fitted, shapes, rounds, for_regret,
          [&](const Shape& shape, const Trial& trial) {
            return kukri::runtime::arithmetic_of(shape.problem.a.type, trial.config) == arithmetic;
          },
          [&](const Shape& shape, const Trial& trial, const MultistageModel& model) {
            return estimate_any(shape.problem, trial.config, device, model).microseconds;
          });
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
