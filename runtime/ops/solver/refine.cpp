// Iterative refinement: factor in f32, and correct the solution by solving for its residual, which is found in f64.
//
// Rows and columns are equilibrated by powers of two before they are narrowed. A solution is accepted on its
// componentwise backward error, the largest |B - A X| / (|A| |X|), which no scaling of rows or columns changes.
// Errors and sizes are levels, that is base-2 logarithms: see scaling_params.hpp.
#include <algorithm>
#include <cmath>
#include <vector>

#include <kukri/solver/scaling_params.hpp>

#include "runtime/ops/solver/solver.hpp"

namespace kukri::runtime {
namespace {

using solver::detail::kNoLevel;
using solver::detail::LevelParams;
using solver::detail::Powers;
using solver::detail::RescaleParams;
using Mode = RescaleParams::Mode;

constexpr KernelTemplate kColumnLevels{"solver", "scaling", "ColumnLevels", "LevelParams"};
constexpr KernelTemplate kRescale{"solver", "scaling", "Rescale", "RescaleParams"};

constexpr int kMaxCorrections = 30;
constexpr double kRoundoff = -53;

/// LU's factors, in the workspace.
struct Factored {
  AnyView factors;
  int32_t* pivots;

  Factored(RoutineContext& routine, DataType type, int64_t n)
      : factors(routine.context.allocate(type, n, n)),
        pivots(static_cast<int32_t*>(routine.context.allocate(DataType::s32, n + 1, 1).data)) {}

  /// Factors what `factors` holds, and returns `info`.
  int factor(RoutineContext& routine, const SolverConfig& config) const {
    int info = 0;
    factor_lu(routine, config, factors, pivots, pivots + factors.rows);
    routine.context.fetch(&info, pivots + factors.rows, sizeof info);
    return info;
  }
};

/// Follows the corrections of one column. A small residual can hide a large error, which they show.
class Corrections {
 public:
  /// `gain` is how far under the error of the first solution that of a solve in f64 would lie.
  explicit Corrections(double gain) : gain_(gain) {}

  /// Takes the size of a correction relative to the solution. The first solution is not one.
  void add(double size) {
    if (count_++ == 0) goal_ = std::max(size - gain_, kRoundoff);
    const double rate = size - std::exchange(last_, size);
    settled_ = settled_ || rate > -1 || size + rate <= goal_;
  }

  /// Whether the next one would be smaller than the error of a solve in f64, or they have stopped halving.
  [[nodiscard]] bool settled() const { return settled_; }

 private:
  double gain_;
  double goal_ = 0;
  double last_ = 0;
  int count_ = 0;
  bool settled_ = false;
};

class Refiner {
 public:
  Refiner(RoutineContext& routine, const AnyConstView& a, const AnyConstView& b, const AnyView& x)
      : routine_(routine), scope_(routine.context), a_(a), b_(b), x_(x) {}

  /// Whether X has become the solution. While planning, it goes through each kind of step once.
  bool run(const SolverConfig& config, int& corrections) {
    find_levels(a_.transposed(), {}, row_levels_);
    find_levels(a_, rows(), column_levels_);
    narrow(a_, rows(), columns(), single_.factors, magnitudes_of_a_);
    if (single_.factor(routine_, config) != 0) return false;

    // f64 has 29 bits more than f32, and 42 more than tf32. Two more allow for a lucky solve in f64.
    std::vector progress(x_.cols, Corrections(routine_.options.precision == Precision::tf32 ? 44 : 31));
    correct(b_, false);
    double error = backward_error();
    for (corrections = 0; error > 2 * kRoundoff;) {  // Only a residual of 0 is that small.
      if (routine_.context.plans() || !routine_.context.ok() || !is_finite() || corrections == kMaxCorrections)
        return false;
      correct(residual_, true);
      ++corrections;
      const double before = std::exchange(error, backward_error());
      for (int64_t col = 0; col < x_.cols; ++col)
        progress[col].add(fetched(kCorrection, col) - fetched(kSolution, col));
      const bool improves = error > kRoundoff + 2 && error < before - 1;
      if (!improves && std::ranges::all_of(progress, &Corrections::settled)) break;
    }
    // The residual's own rounding grows with the root of n.
    const double limit = kRoundoff + std::log2(8 + (2 * std::sqrt(static_cast<double>(a_.rows))));
    if (error <= limit) return true;
    // A row that meets only zeros of the true solution has a large backward error until they are exact. So try
    // zeros for the elements that are as small as the last correction, or as the rounding of the largest.
    flush(kCorrection, 8);
    flush(kSolution, std::exp2(kRoundoff + 3));
    return backward_error() <= limit;
  }

 private:
  /// The levels that each column of X has. Correction and solution are measured as the equilibrated system has them.
  enum Measure : uint8_t { kRightSide, kCorrection, kSolution, kResidual, kMeasures };

  [[nodiscard]] double* take_levels(int64_t count) const {
    return static_cast<double*>(routine_.context.allocate(DataType::f64, count, 1).data);
  }
  [[nodiscard]] double* levels(Measure measure) const { return levels_ + (measure * x_.cols); }
  [[nodiscard]] double fetched(Measure measure, int64_t col) const { return fetched_[(measure * x_.cols) + col]; }
  [[nodiscard]] bool is_finite() const {
    for (int64_t col = 0; col < x_.cols; ++col) {
      if (fetched(kSolution, col) == kNoLevel) return false;
    }
    return true;
  }

  /// What equilibration multiplies A's rows by, and its columns.
  [[nodiscard]] Powers rows() const { return Powers{row_levels_}.inverse(); }
  [[nodiscard]] Powers columns() const { return Powers{column_levels_}.inverse(); }

  void find_levels(const AnyConstView& matrix, Powers rows, double* levels, const AnyConstView& divisors = {}) {
    const bool down = matrix.cols == 1 || detail::order_of(matrix) == Order::column_major;
    routine_.context.launch(jit_kernel(kColumnLevels, LevelParams::kLaunch, matrix.type),
                            LevelParams{matrix, rows, divisors, levels, down});
  }
  void rescale(const RescaleParams& params) {
    routine_.context.launch(jit_kernel(kRescale, RescaleParams::kLaunch, params.full.type), params);
  }
  void narrow(const AnyConstView& from, Powers rows, Powers cols, const AnyView& to, const AnyView& magnitudes) {
    rescale({Mode::narrow, from, rows, cols, to, magnitudes});
  }

  /// Clears the elements of X that are under this multiple of their column's measure.
  void flush(Measure measure, double least) {
    rescale({Mode::flush, x_, columns().inverse(), Powers{levels(measure)}.inverse(), {}, {}, least});
  }

  /// Solves for `right` in single precision, with each column scaled to about 1. That becomes X, or is added to it.
  void correct(const AnyConstView& right, bool adds) {
    const Powers size{levels(kRightSide)};
    find_levels(right, rows(), levels(kRightSide));
    narrow(right, rows(), size.inverse(), correction_, {});
    solve_lu(routine_, Side::left, single_.factors, single_.pivots, correction_);
    rescale({Mode::widen, residual_, columns(), size, correction_});
    find_levels(residual_, columns().inverse(), levels(kCorrection));
    copy(routine_, residual_, x_, adds);
  }

  /// Finds the residual, and returns the backward error of the worst column. |A| |X| is found in f32, where underflow
  /// can only make the error look larger.
  double backward_error() {
    find_levels(x_, columns().inverse(), levels(kSolution));
    narrow(x_, columns().inverse(), Powers{levels(kSolution)}.inverse(), {}, magnitudes_of_x_);
    multiply(routine_, 1, magnitudes_of_a_, magnitudes_of_x_, 0, bounds_);
    copy(routine_, b_, residual_);
    multiply(routine_, -1, a_, x_, 1, residual_);
    find_levels(residual_, rows(), levels(kResidual), bounds_);
    routine_.context.fetch(fetched_.data(), levels_, fetched_.size() * sizeof(double));
    double worst = -kNoLevel;
    for (int64_t col = 0; col < x_.cols; ++col) {
      const double level = fetched(kResidual, col);
      worst = std::max(worst, std::abs(level) == kNoLevel ? level : level - std::floor(fetched(kSolution, col)));
    }
    return worst;
  }

  RoutineContext& routine_;
  Context::Scope scope_;
  AnyConstView a_;
  AnyConstView b_;
  AnyView x_;
  Factored single_{routine_, is_complex(a_.type) ? DataType::c64 : DataType::f32, a_.rows};
  AnyView magnitudes_of_a_ = routine_.context.allocate(DataType::f32, a_.rows, a_.cols);
  AnyView magnitudes_of_x_ = routine_.context.allocate(DataType::f32, x_.rows, x_.cols);
  AnyView bounds_ = routine_.context.allocate(DataType::f32, x_.rows, x_.cols);
  AnyView residual_ = routine_.context.allocate(x_.type, x_.rows, x_.cols);
  AnyView correction_ = routine_.context.allocate(single_.factors.type, x_.rows, x_.cols);
  double* row_levels_ = take_levels(a_.rows);
  double* column_levels_ = take_levels(a_.cols);
  double* levels_ = take_levels(kMeasures * x_.cols);
  std::vector<double> fetched_ = std::vector<double>(kMeasures * x_.cols);
};

}  // namespace

Refinement solve_refined(RoutineContext& routine, const SolverConfig& config, const AnyConstView& a,
                         const AnyConstView& b, const AnyView& x) {
  Refinement outcome;
  if (Refiner(routine, a, b, x).run(config, outcome.iterations)) return outcome;
  const Factored full(routine, a.type, a.rows);
  copy(routine, a, full.factors);
  const int info = full.factor(routine, config);
  copy(routine, b, x);
  solve_lu(routine, Side::left, full.factors, full.pivots, x);
  return {true, outcome.iterations, info};
}

}  // namespace kukri::runtime
