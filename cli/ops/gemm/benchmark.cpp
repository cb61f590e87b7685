// kukri::matmul, beside cuBLASLt or beside its own plain product.
#include "cli/harness/benchmark.hpp"

#include <numeric>

#include <kukri/runtime.hpp>

#include "cli/ops/gemm/check.hpp"
#include "cli/ops/gemm/cublas.hpp"
#include "cli/ops/gemm/selection.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::cli {
namespace {

using runtime::Matmul;

/// Its errors are as small as those of the reference, so they are measured against a better one.
bool is_plain_in_doubles(const GemmShape& shape) {
  return (shape.a.type == DataType::f64 || shape.a.type == DataType::c128) && shape.alpha == 1 && shape.beta == 0 &&
         shape.epilogue == Epilogue{} && shape.scales == Scales::none && shape.groups == 0;
}

struct GemmCase final : Case {
  GemmShape shape;
  ForcedConfigs forced;
  int baseline_choices = 1;  ///< How many of cuBLASLt's first choices race.

  [[nodiscard]] bool races_plain() const { return baseline == "plain"; }

  void read(Fields& fields) override {
    shape.read(fields);
    baseline = "cublaslt";
    fields.add_custom({"peer"}, [&](const std::string& word) { baseline = one_of({"cublaslt", "plain"}, word); });
  }
  void apply(const GivenFlags& given) override {
    forced = read_config_flags(given);
    given.with("--peer", [&](const std::string& text) {
      const std::string word = one_of({"first", "best", "plain"}, normalized(text));
      if (word == "best") baseline_choices = 8;
      if (word == "plain") baseline = word;
    });
  }

  std::unique_ptr<AnyProblem> problem() const override { return any_problem<Matmul>(problem_of(shape), any_config); }
  std::unique_ptr<AnyProblem> baseline_problem() const override {
    return races_plain() ? any_problem<Matmul>(problem_of(plain_of(shape)), any_config) : nullptr;
  }
  Selection selection(const DeviceInfo& target) const override {
    Selection selection{measurements_of(forced.configs, shape.precision, any_config)};
    if (!forced.backend) return selection;
    std::vector<gemm::Config> configs = runtime::candidate_configs(problem_of(shape), target, forced.backend);
    // If the back end has no candidate, planning any kernel of its own gives the reason.
    const gemm::Extent tile =
        forced.backend == gemm::Backend::batched ? gemm::Extent{16, 16} : gemm::Extent{64, 64, 32};
    if (configs.empty()) configs.push_back({.tile = tile, .backend = *forced.backend, .precision = shape.precision});
    std::ranges::transform(configs, std::back_inserter(selection.candidates.emplace()), any_config);
    return selection;
  }
  std::string explain(const DeviceInfo& target) const override { return explain_choice(problem_of(shape), target); }
  std::unique_ptr<Experiment> experiment(Arena& arena, const Setup& setup) const override;

  std::string label() const override { return cli::label(shape) + (races_plain() ? " vs plain" : ""); }
  double operations() const override {
    return (is_complex(shape.a.type) ? 8.0 : 2.0) * shape.m * shape.n * shape.k * shape.batch_count;
  }
  /// With other types the error is mostly that of rounding to D's type, or of the reference.
  bool reports_error() const override {
    const bool singles =
        shape.a.type == shape.d.type && (shape.a.type == DataType::f32 || shape.a.type == DataType::c64);
    return singles || is_plain_in_doubles(shape);
  }
  BaselineNotes baseline_notes() const override {
    const std::string choices =
        baseline_choices > 1 ? fmt::format(" (the best of its first {})", baseline_choices) : "";
    BaselineNotes notes{{"cuBLASLt " + cublaslt_version() + choices}};
    if (races_plain()) return notes;
    if (is_packed(shape)) notes.caveats.emplace_back("For packed weights, cuBLASLt multiplies plain ones of A's type");
    if (shape.groups > 0)
      notes.caveats.emplace_back("For groups, cuBLASLt is called in a loop, with their sizes known on the host");
    return notes;
  }
};

/// A shape and its operands.
struct Product {
  GemmShape shape;
  Operands operands;
  RotatingBuffer samples{};  ///< For PreciseErrors, if they are wanted.

  [[nodiscard]] Contender contender(const Call& call, Tolerance tolerance, const DeviceContext& device) const {
    Contender made = contender_of(call, operands, shape.epilogue.activation, tolerance, device);
    if (!samples.first.present()) return made;
    made.examine = [this, device, examine = made.examine] {
      Finding finding = examine();
      fill(samples, PreciseErrors{terms_of(problem_of(shape, operands, 0, device.stream)), operands.d.first}, device);
      const std::vector<Number> each =
          device.get(static_cast<const Number*>(samples.first.data), PreciseErrors::kSamples);
      const Number total = std::accumulate(each.begin(), each.end(), Number(0));
      finding.error = total.im > 0 ? std::sqrt(total.re / total.im) : 0;
      return finding;
    };
    return made;
  }

  void prepare(const DeviceContext& device) const {
    fill_inputs(arrays_of(shape), operands, device);
    if (is_packed(shape)) fill(operands.b, random_scales(shape), device);
    if (shape.groups > 0) device.put(operands.ends, ends_of_groups(shape));
    multiply_in_f64(terms_of(problem_of(shape, operands, 0, device.stream)), operands.reference, device);
  }

  /// With a forced configuration, or by kukri::matmul.
  [[nodiscard]] Contender by_kukri(const Measurement& measurement, Precision kept, const DeviceContext& device) const {
    const Call call = [this, measurement, device](int number) {
      const Matmul::Problem problem = problem_of(shape, operands, number, device.stream);
      return measurement.forced ? measurement.run<Matmul>(problem)
                                : matmul(problem.a, problem.b, problem.d, problem.options);
    };
    return contender(call, tolerance_of(shape, kept), device);
  }
};

class GemmExperiment final : public Experiment {
 public:
  GemmExperiment(const GemmCase& subject, Arena& arena, const Setup& conditions)
      : Experiment(conditions), subject_(subject), ours_{subject.shape, place(arrays_of(subject.shape), arena, setup)} {
    const GemmShape& shape = subject.shape;
    if (is_plain_in_doubles(shape)) ours_.samples = arena.take({DataType::c128, 1, PreciseErrors::kSamples});
    eviction = ours_.operands.eviction;
    host_bytes = (1.0 * shape.m + shape.n) * shape.k * sizeof(Number);  // The reference widens one batch of A and B.
    if (!setup.with_baselines || (!subject.races_plain() && !is_packed(shape))) return;
    GemmShape other = subject.races_plain() ? plain_of(shape) : shape;
    other.weights = {};
    separate_ = {other, place(arrays_of(other), arena, setup)};
  }

  void prepare() override { ours_.prepare(setup.device); }

  Contender kukri(const Measurement& measurement) override {
    // The kernel may be more exact than the case asks.
    const Precision kept = std::any_cast<gemm::Config>(measurement.config.value).kept_precision();
    return ours_.by_kukri(measurement, kept, setup.device);
  }

  std::vector<Contender> baselines(std::any& handles) override {
    if (separate_) separate_->prepare(setup.device);
    const Product& product = separate_ ? *separate_ : ours_;
    const auto& [shape, operands, samples] = product;
    if (subject_.races_plain()) return {product.by_kukri({.forced = false}, shape.precision, setup.device)};
    std::vector<Contender> choices;
    for (const Call& call : cublaslt_calls(shape, operands, subject_.baseline_choices, setup.device.stream, handles)) {
      choices.push_back(product.contender(call, tolerance_of_baseline(shape), setup.device));
    }
    return choices;
  }

 private:
  const GemmCase& subject_;
  Product ours_;
  std::optional<Product> separate_;  ///< For a baseline that needs operands of its own.
};

std::unique_ptr<Experiment> GemmCase::experiment(Arena& arena, const Setup& setup) const {
  return std::make_unique<GemmExperiment>(*this, arena, setup);
}

}  // namespace

Benchmark gemm_benchmark() {
  std::vector<Flag> flags = config_flags();
  flags.push_back({"--explain"});
  return {.schema = {.title = "GEMMs", .operations = {"gemm"}, .operation_column = Column::none, .kernel_flags = flags},
          .make = make_case<GemmCase>,
          .baseline_help = "cuBLASLt's first choice, the best of its first eight, or kukri's plain GEMM (first)",
          .libraries = {{"cuBLASLt", cublaslt_version}}};
}

}  // namespace kukri::cli
