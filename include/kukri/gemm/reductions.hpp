// A functor's sums and maxima: their partials in the workspace, and the launches that finish them.
#pragma once

#include <kukri/epilogue/reduction_params.hpp>
#include <kukri/gemm/bindings.hpp>
#include <kukri/gemm/launcher.hpp>

namespace kukri::gemm::detail {

/// A kernel whose lanes store their own results has no neighbours at hand, and leaves a partial for every element.
inline bool reduces_runs(const Config& config, DataType d) {
  return config.backend == Backend::hopper && size_of(d) <= 4;
}

/// Whether the kernel's runs along its rows must start at multiples of their length, as for blocks of several.
inline bool needs_whole_runs(const Problem& problem, const Config& config, const BoundOperands& operands) {
  if (!reduces_runs(config, problem.d.type)) return false;
  for (int i = 0; i < operands.list.count; ++i) {
    const Role role = operands.list[i].role;
    if (!is_reduction(role) || reduces_rows(role) == config.swap) continue;
    const AnyConstView& results = operands.views[i];
    if ((config.swap ? results.rows : results.cols) > 1 || (problem.options.batch_invariant && !config.swap))
      return true;
  }
  return false;
}

/// Whether a possible Config gives the reductions among the operands their blocks, and the bits that were asked for.
inline Status check_runs(const Problem& problem, const Config& config, const BoundOperands& operands) {
  if (config.tile.n % epilogue::detail::kLongestRun != 0 && needs_whole_runs(problem, config, operands)) {
    return Status::error(
        StatusCode::unsupported,
        "Config::tile.n is %d: a reduction in blocks along it, or one that is batch_invariant, needs a "
        "multiple of 64",
        config.tile.n);
  }
  // Runs across the accumulators and down them differ.
  const bool is_free = !reduces_runs(config, problem.d.type) || !problem.options.batch_invariant;
  if (is_free || operands.list.count_reductions() == 0 || config.swap == problem.packed()) return {};
  return Status::error(StatusCode::unsupported, "Config::swap is set: a batch_invariant reduction takes none");
}

class Reductions {
 public:
  Reductions(const Problem& problem, const Spec& spec) : d_(problem.d), spec_(spec) {
    for (int i = 0; i < spec.operands.count; ++i) {
      if (is_reduction(spec.operands[i].role)) bytes_ += bytes_of(partials_of(spec.operands[i], nullptr));
    }
  }

  /// A multiple of 256.
  [[nodiscard]] size_t bytes() const { return bytes_; }

  /// The operands as the GEMM kernel has them, with partials in `workspace` for the results.
  [[nodiscard]] BoundOperands with_partials(BoundOperands operands, char* workspace) const {
    for_each(workspace, [&](int i, const AnyView& partials) {
      operands.views[i] = reduces_rows(spec_.operands[i].role) ? partials : partials.transposed();
    });
    return operands;
  }

  /// Comes after the kernels that write those.
  Status finish(const Launcher& launcher, const BoundOperands& operands, char* workspace) const {
    Status status;
    for_each(workspace, [&](int i, const AnyView& partials) {
      const Role role = spec_.operands[i].role;
      const bool turned = !reduces_rows(role);
      const AnyView results = writable(turned ? operands.views[i].transposed() : operands.views[i]);
      const epilogue::detail::Block block = operands.blocks[i];
      epilogue::detail::FinishReductionParams params{
          partials,
          results,
          lesser<int64_t>(turned ? block.cols : block.rows, partials.rows),
          results.cols == 1 ? partials.cols : (turned ? block.rows : block.cols) / run_of(role),
          takes_maximum(role),
          launcher.options.max_sms == 0};
      if (status.ok()) status = launcher.add(*launcher.kernels.finish_reduction, params.jobs(), &params);
    });
    return status;
  }

 private:
  static size_t bytes_of(const AnyView& partials) {
    return round_up<size_t>(partials.batch_count * partials.batch_stride * size_of(partials.type), 256);
  }

  template <class Visit>
  void for_each(char* workspace, Visit visit) const {
    for (int i = 0; i < spec_.operands.count; ++i) {
      if (!is_reduction(spec_.operands[i].role)) continue;
      const AnyView partials = partials_of(spec_.operands[i], workspace);
      visit(i, partials);
      workspace += bytes_of(partials);
    }
  }

  [[nodiscard]] int run_of(Role role) const {
    if (!reduces_runs(spec_.config, d_.type)) return 1;
    return reduces_rows(role) != spec_.config.swap ? HopperTraits(spec_).finisher.d.run_cols() : 16;
  }

  /// As in FinishReductionParams. Each tile starts a run.
  [[nodiscard]] AnyView partials_of(Declared operand, void* data) const {
    const Geometry d = reduces_rows(operand.role) ? Geometry(d_) : Geometry(d_).transposed();
    const int64_t run = run_of(operand.role);
    const int64_t width = run > 1 && reduces_rows(operand.role) != spec_.config.swap ? spec_.config.tile.n : run;
    const int64_t runs = (d.cols / width * ceil_div(width, run)) + ceil_div(d.cols % width, run);
    // Single elements lie as D's do. Otherwise lines are neighbours, and so a warp's stores are.
    if (run == 1 && reduces_rows(operand.role) == (spec_.d.order == Order::row_major))
      return {data, operand.type, {d.rows, runs, runs, 1, d.batch_count, d.rows * runs}};
    const auto leading = round_up<int64_t>(d.rows, 8);
    return {data, operand.type, {d.rows, runs, 1, leading, d.batch_count, leading * runs}};
  }

  const AnyView& d_;
  const Spec& spec_;
  size_t bytes_ = 0;
};

}  // namespace kukri::gemm::detail
