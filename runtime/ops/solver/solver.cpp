// That operation, and the functions of <kukri/linalg.hpp>.
#include "runtime/ops/solver/solver.hpp"

#include <kukri/linalg.hpp>

namespace kukri {
namespace runtime {
namespace {

Status check_panel(const SolverConfig& config) {
  if (config.panel > 0 && config.panel % 32 == 0 && config.panel <= 2048) return {};
  return Status::error(StatusCode::unsupported, "panel is %d: it must be a multiple of 32, up to 2048", config.panel);
}

/// The rows and columns of the matrix that a call factors, whichever are fewer, or 0.
int64_t order_to_factor(const RoutineCall& call) {
  if (call.routine == Routine::refined_solve) return call.a.rows;
  return factors(call.routine) ? std::min(call.d.rows, call.d.cols) : 0;
}

/// Refinement waits for its stream.
Status check_not_captured(const Options& options) {
  const Platform* platform = nullptr;
  KUKRI_TRY(current_platform(platform));
  if (!platform->device().is_capturing(options.stream)) return {};
  return Status::error(StatusCode::unsupported,
                       "refined_solve: options.stream is being captured, and refinement has to wait for it: capture "
                       "lu_factor and lu_solve instead");
}

Status prepare_any(const RoutineCall& call, const Options& options, bool loads, size_t& bytes) {
  Refinement outcome;
  RoutineProblem problem(call, options);
  problem.call.pivots = reinterpret_cast<int32_t*>(uintptr_t{1} << 56);  // As far from all else as the placeholders.
  problem.call.info = reinterpret_cast<int32_t*>(uintptr_t{1} << 55);
  problem.call.outcome = &outcome;
  return is_blas(call.routine) ? prepare<Blas>(problem, loads, bytes) : prepare<Solver>(problem, loads, bytes);
}

}  // namespace

Status Solver::choose(const Problem& problem, const DeviceInfo& /*target*/, Config& config) {
  const RoutineCall& call = problem.call;
  // A batch keeps the SMs busy without a look-ahead.
  config = {call.routine == Routine::cholesky ? 256 : 128, order_to_factor(call) > 512 && call.d.batch_count < 8};
  return {};
}

Status Solver::enqueue(Context& context, const Problem& problem, const Config& config) {
  const RoutineCall& call = problem.call;
  KUKRI_TRY(check_target(call.routine, context.target()));
  KUKRI_TRY(check_panel(config));
  RoutineContext routine{context, problem.options};
  const bool lower = call.triangle == Triangle::lower;
  if (call.routine == Routine::cholesky) {
    // The transpose of A is its conjugate, whose L is the transpose of A's U.
    factor_cholesky(routine, config, lower ? call.d : call.d.transposed(), call.info);
  } else if (call.routine == Routine::cholesky_solve) {
    const Triangular factor{call.a, call.triangle};
    solve_triangular(routine, lower ? factor : factor.adjoint(), call.d);
    solve_triangular(routine, lower ? factor.adjoint() : factor, call.d);
  } else if (call.routine == Routine::lu_factor) {
    factor_lu(routine, config, call.d, call.pivots, call.info);
  } else if (call.routine == Routine::lu_solve) {
    solve_lu(routine, call.side, call.a, call.pivots, call.d);
  } else if (const Refinement outcome = solve_refined(routine, config, call.a, call.b, call.d); !context.plans()) {
    *call.outcome = outcome;
  }
  return context.status();
}

std::vector<SolverConfig> Solver::candidates(const Problem& problem, const DeviceInfo& target) {
  std::vector<Config> configs(1);
  static_cast<void>(choose(problem, target, configs.front()));
  for (const int panel : {64, 128, 256, 512}) {
    for (const bool look_ahead : {true, false}) {
      const Config config{panel, look_ahead};
      if (panel < order_to_factor(problem.call) && config != configs.front()) configs.push_back(config);
    }
  }
  return configs;
}

Status Solver::check_entry(const Key& key, const Config& config, const DeviceInfo& /*target*/) {
  if (!is_blas(key.routine)) return check_panel(config);
  return Status::error(StatusCode::invalid_argument, "%s is of BLAS, and not a solver", name_of(key.routine));
}

}  // namespace runtime

Status run_routine(const RoutineCall& call, const Options& options) {
  using runtime::Solver;
  const runtime::RoutineProblem problem(call, options);
  if (runtime::is_blas(call.routine)) return runtime::run<runtime::Blas>(problem);
  if (call.routine == Routine::refined_solve) {
    KUKRI_TRY(runtime::with_device<Solver>(problem, [&](auto&&...) { return runtime::check_not_captured(options); }));
    *call.outcome = {};
  }
  return runtime::run<Solver>(problem);
}

Status routine_workspace(const RoutineCall& call, const Options& options, size_t& bytes) {
  return runtime::prepare_any(call, options, false, bytes);
}

Status prepare_routine(const RoutineCall& call, const Options& options, size_t& workspace_bytes) {
  return runtime::prepare_any(call, options, true, workspace_bytes);
}

}  // namespace kukri
