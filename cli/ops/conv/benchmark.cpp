// kukri::convolve, beside cuDNN.
#include "cli/harness/benchmark.hpp"

#include <kukri/runtime.hpp>

#include "cli/ops/conv/cudnn.hpp"
#include "cli/ops/conv/reference.hpp"
#include "cli/ops/gemm/check.hpp"
#include "cli/ops/gemm/selection.hpp"

namespace kukri::cli {
namespace {

using runtime::ConvAlgorithm;
using runtime::Convolve;

AnyConfig any_conv_config(const runtime::ConvConfig& config) {
  if (config.algorithm == ConvAlgorithm::halo)
    return {config, runtime::initializer(config.halo), name_of(config.algorithm)};
  return {config, config.algorithm == ConvAlgorithm::direct ? "" : runtime::initializer(config.kernel),
          name_of(config.algorithm)};
}

class ConvExperiment final : public Experiment {
 public:
  ConvExperiment(const ConvShape& shape, Arena& arena, const Setup& conditions)
      : Experiment(conditions), shape_(shape), operands_(place(arrays_of(shape, setup.workspace_bytes), arena, setup)) {
    eviction = operands_.eviction;
    most_baselines = 2;
  }

  void prepare() override {
    fill_inputs(arrays_of(shape_), operands_, setup.device);
    convolve_in_f64(ConvTerms(problem_of(shape_, operands_, 0, nullptr, 3)),
                    static_cast<double*>(operands_.reference.data), setup.device);
  }

  Contender kukri(const Measurement& measurement) override {
    const Call call = [this, measurement](int number) {
      const Convolve::Problem problem = problem_of(shape_, operands_, number, setup.device.stream);
      if (measurement.forced) return measurement.run<Convolve>(problem);
      return convolve(problem.pass, problem.a, problem.b, problem.d, problem.convolution, problem.options);
    };
    return checked(call, tolerance_of(shape_.implicit_gemm, shape_.implicit_gemm.precision, true));
  }

  std::vector<Contender> baselines(std::any& /*handles*/) override {
    cudaStream_t stream = setup.device.stream;
    std::vector<Contender> ranked;
    for (const Engine& engine : rank_engines(cudnn_engines(shape_, operands_, stream), operands_, stream)) {
      ranked.emplace_back(checked(engine.call, tolerance_of_baseline(shape_.implicit_gemm, true))).name = engine.name;
    }
    return ranked;
  }

 private:
  [[nodiscard]] Contender checked(const Call& call, Tolerance tolerance) const {
    return contender_of(call, operands_, shape_.implicit_gemm.epilogue.activation, tolerance, setup.device);
  }

  const ConvShape& shape_;
  Operands operands_;
};

struct ConvCase final : Case {
  ConvShape shape;
  ForcedConfigs forced;
  std::optional<ConvAlgorithm> algorithm;  ///< Of the candidates, and of forced kernels, which are otherwise implicit.

  void read(Fields& fields) override {
    shape.read(fields);
    baseline = "cudnn";
  }
  void apply(const GivenFlags& given) override {
    forced = read_config_flags(given);
    given.with("--route", [&](const std::string& text) { algorithm = parse_value<ConvAlgorithm>(normalized(text)); });
    given.with("--peer", [&](const std::string& text) { baseline = one_of({"cudnn", kNoBaseline}, normalized(text)); });
  }

  std::unique_ptr<AnyProblem> problem() const override {
    return any_problem<Convolve>(problem_of(shape), any_conv_config);
  }
  Selection selection(const DeviceInfo& target) const override {
    Selection selection{measurements_of(forced.configs, shape.implicit_gemm.precision, [&](const gemm::Config& kernel) {
      return any_conv_config({algorithm.value_or(ConvAlgorithm::implicit), kernel});
    })};
    if (!forced.backend && !algorithm) return selection;
    selection.candidates.emplace();
    for (const runtime::ConvConfig& config : Convolve::candidates(problem_of(shape), target, forced.backend)) {
      if (!algorithm || config.algorithm == algorithm) selection.candidates->push_back(any_conv_config(config));
    }
    return selection;
  }
  std::unique_ptr<Experiment> experiment(Arena& arena, const Setup& setup) const override {
    return std::make_unique<ConvExperiment>(shape, arena, setup);
  }

  std::string label() const override { return cli::label(shape); }
  std::string group() const override { return name_of(shape.pass); }
  double operations() const override { return 2 * shape.products(); }
  BaselineNotes baseline_notes() const override { return {{"autotuned cuDNN " + cudnn_version()}}; }
};

}  // namespace

Benchmark conv_benchmark() {
  std::vector<Flag> flags = config_flags();
  flags.push_back(
      {"--route", "NAME",
       "For convolutions: " + runtime::enumerator_names<ConvAlgorithm>() + "; alone, the planner picks its kernel"});
  return {.schema = {.title = "convolutions",
                     .operations = {"conv1d", "conv2d", "conv3d"},
                     .usual_operation = "conv2d",
                     .operation_column = Column::optional,
                     .kernel_flags = flags},
          .make = make_case<ConvCase>,
          .baseline_help = "For convolutions, cudnn or none",
          .libraries = {{"cuDNN", cudnn_version}},
          .style = {.has_algorithms = true, .names_baseline = true}};
}

}  // namespace kukri::cli
