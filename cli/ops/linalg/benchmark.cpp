// The BLAS routines and the solvers, beside cuBLAS and cuSOLVER.
#include "cli/harness/benchmark.hpp"

#include <kukri/linalg.hpp>

#include "cli/ops/linalg/vendor.hpp"
#include "runtime/ops/solver/solver.hpp"

namespace kukri::cli {
namespace {

/// The arguments of one call in the rotation.
runtime::RoutineProblem problem_of(const RoutineShape& shape, const RoutineOperands& operands, int call,
                                   cudaStream_t stream, Refinement* outcome) {
  return {{shape.routine, operands.a.at(call), operands.b.at(call), operands.d, shape.side, shape.triangle,
           shape.diagonal, operands.pivots, operands.info, outcome},
          {.alpha = shape.alpha,
           .beta = shape.beta,
           .precision = shape.precision,
           .workspace = operands.workspace,
           .stream = stream}};
}

AnyConfig any_blas_config(const runtime::BlasConfig& config) {
  return {config, config.kernel ? runtime::initializer(*config.kernel) : "{}"};
}

/// The case as cuBLAS or cuSOLVER runs it: column-major, unless their options cover its orders.
RoutineShape vendor_form_of(RoutineShape shape) {
  // BLAS cannot conjugate a matrix without transposing it.
  const bool needs_conjugate =
      is_hermitian(shape.routine) && is_complex(shape.a.type) && shape.a.order != shape.d.order;
  if (is_blas(shape.routine) && !needs_conjugate) return shape;
  shape.a.order = shape.b.order = shape.d.order = Order::column_major;
  // LAPACK solves X A = B as A^T X^T = B^T.
  if (shape.routine == Routine::lu_solve && shape.side == Side::right) shape.d.order = Order::row_major;
  return shape;
}

class RoutineExperiment final : public Experiment {
 public:
  RoutineExperiment(const RoutineShape& shape, Arena& arena, const Setup& conditions)
      : Experiment(conditions), shape_(shape), vendor_shape_(vendor_form_of(shape)) {
    if (!setup.device.emulated) eviction = arena.take(kRotationBytes);
    ours_ = place(shape, arena, setup);
    if (setup.with_baselines) theirs_ = place(vendor_shape_, arena, setup, true);
    in_graphs = is_timed_in_graphs(shape);
    baselines_first = false;
    if (in_graphs && ours_.a.count * (ours_.a.stride + ours_.b.stride) >= kRotationBytes) eviction = nullptr;
  }

  void prepare() override { prepare_inputs(shape_, ours_, setup.device); }

  Contender kukri(const Measurement& measurement) override {
    const Call call = [this, measurement](int number) {
      const runtime::RoutineProblem problem = problem_of(shape_, ours_, number, setup.device.stream, &refinement_);
      if (!measurement.forced) return run_routine(problem.call, problem.options);
      return is_blas(shape_.routine) ? measurement.run<runtime::Blas>(problem)
                                     : measurement.run<runtime::Solver>(problem);
    };
    return checked({"", call}, shape_, ours_, false);
  }

  std::vector<Contender> baselines(std::any& handles) override {
    prepare_inputs(vendor_shape_, theirs_, setup.device);
    auto& own = handles.has_value() ? std::any_cast<VendorHandles&>(handles) : handles.emplace<VendorHandles>();
    std::vector<Baseline> found;
    // cuBLAS has some of the batched solvers, but they alone could be a weak baseline.
    if (!is_blas(shape_.routine)) add_cusolver(vendor_shape_, theirs_, setup.device, own, found);
    if (is_blas(shape_.routine) || shape_.batch_count > 1) add_cublas(vendor_shape_, theirs_, setup.device, own, found);
    if (found.empty()) fail("it has no batched form of this case, and a loop takes {} matrices at most", kLongestLoop);
    std::vector<Contender> contenders;
    for (const Baseline& baseline : found) contenders.push_back(checked(baseline, vendor_shape_, theirs_, true));
    return contenders;
  }

 private:
  /// `shape` and `operands` are members, and so outlive the contender.
  Contender checked(const Baseline& entry, const RoutineShape& shape, const RoutineOperands& operands,
                    bool is_baseline) {
    const auto examine = [this, &shape, &operands, author = Author{is_baseline, entry.wide_pivots}] {
      Finding finding = examine_routine(shape, operands, setup.device, author);
      if (shape.routine != Routine::refined_solve) return finding;
      finding.remark =
          fmt::format("corrections: {}{}", refinement_.iterations, refinement_.fell_back ? ", and it fell back" : "");
      return finding;
    };
    return {.call = entry.call,
            .sets = operands.a.count,
            .poison = [this, &shape, &operands] { poison_results(shape, operands, setup.device); },
            .examine = examine,
            .restore = [this, &operands] { restore(operands, setup.device); },
            .name = entry.name};
  }

  const RoutineShape& shape_;
  RoutineShape vendor_shape_;
  RoutineOperands ours_;
  RoutineOperands theirs_;
  Refinement refinement_;  ///< Of kukri's last call.
};

struct RoutineCase final : Case {
  RoutineShape shape;

  void read(Fields& fields) override {
    shape.read(fields);
    baseline = "vendor";
  }
  void apply(const GivenFlags& given) override {
    given.with("--peer",
               [&](const std::string& text) { baseline = one_of({"vendor", kNoBaseline}, normalized(text)); });
  }

  std::unique_ptr<AnyProblem> problem() const override {
    static Refinement unused;  // A problem needs one, and planning does not write to it.
    Arena arena;
    const runtime::RoutineProblem problem = problem_of(shape, place(shape, arena, {}), 0, nullptr, &unused);
    if (is_blas(shape.routine)) return any_problem<runtime::Blas>(problem, any_blas_config);
    return any_problem<runtime::Solver>(problem);
  }
  std::unique_ptr<Experiment> experiment(Arena& arena, const Setup& setup) const override {
    return std::make_unique<RoutineExperiment>(shape, arena, setup);
  }

  std::string label() const override { return cli::label(shape); }
  std::string group() const override { return name_of(shape.routine); }
  double operations() const override { return shape.operations(); }
  BaselineNotes baseline_notes() const override {
    BaselineNotes notes{{"cuBLAS " + cublas_version()}};
    if (!is_blas(shape.routine)) notes.libraries.push_back("cuSOLVER " + cusolver_version());
    return notes;
  }
};

}  // namespace

Benchmark linalg_benchmark() {
  return {.schema = {.title = "BLAS routines and solvers",
                     .operations = split(runtime::enumerator_names<Routine>(), ','),
                     .usual_operation = "trsm",
                     .aliases = {{"lu", "lu_factor"}}},
          .make = make_case<RoutineCase>,
          .baseline_help = "For BLAS routines and solvers, vendor or none",
          .libraries = {{"cuSOLVER", cusolver_version}},
          .style = {.error_title = "residual",
                    .baseline_error_title = "peer's",
                    .extra_memory = "its copies",
                    .names_baseline = true,
                    .ends_in_notes = true}};
}

}  // namespace kukri::cli
