// LU's factorisation with partial pivoting, and its solves.
#include <kukri/solver/params.hpp>

#include "runtime/ops/solver/panels.hpp"

namespace kukri::runtime {
namespace {

using solver::detail::ColumnParams;
using solver::detail::LuShape;
using solver::detail::PanelParams;
using solver::detail::SwapParams;

constexpr KernelTemplate kLuPanel{"solver", "lu_panel", "LuPanel", "PanelParams"};
constexpr KernelTemplate kLuColumns{"solver", "lu_columns", "LuColumns", "ColumnParams"};
constexpr KernelTemplate kSmallLu{"solver", "small_lu", "SmallLu", "PanelParams"};
constexpr KernelTemplate kSwapRows{"solver", "swap_rows", "SwapRows", "SwapParams"};

void swap_rows(RoutineContext& routine, const SwapParams& params) {
  routine.context.launch(jit_kernel(kSwapRows, SwapParams::kLaunch, params.a.type), params);
}

class Lu {
 public:
  Lu(RoutineContext& routine, const AnyView& a, int32_t* pivots, int32_t* info)
      : routine_(routine), a_(a), n_(std::min(a.rows, a.cols)), pivots_(pivots), info_(info) {}

  void run(const SolverConfig& config) {
    const auto update = [&](int64_t begin, int64_t end, int64_t first, int64_t last) {
      const AnyView rows = rows_of(a_, begin, a_.rows);
      swap(columns_of(rows, first, last), begin, end);
      eliminate(columns_of(rows, begin, end), columns_of(rows, first, last));
    };
    const auto tidy = [&](int64_t begin, int64_t end) { swap(a_.block(begin, 0, a_.rows - begin, begin), begin, end); };
    if (n_ == 0) {  // Only `info` is left to write.
      launch_small(routine_, kSmallLu, {a_.block(0, 0, 0, 0), 0, info_});
      return;
    }
    sweep(routine_, config, a_, [&](auto... range) { factor(range...); }, update, tidy);
  }

 private:
  /// The kernels read a panel many times, by columns. So one that lies otherwise is factored in the workspace.
  void factor(int64_t begin, int64_t end) {
    const AnyView panel = a_.block(begin, begin, a_.rows - begin, end - begin);
    if (a_.rows <= blas::detail::SmallShape::kMaxOrder) {
      return launch_small(routine_, kSmallLu, {panel, static_cast<int>(begin), info_, pivots_, n_});
    }
    if (detail::has_order(panel, Order::column_major)) {
      factor_columns(panel, begin, 0, panel.cols);
      return;
    }
    const Context::Scope scope(routine_.context);
    const AnyView turned = routine_.context.allocate(a_.type, panel.rows, panel.cols, panel.batch_count);
    copy(routine_, panel, turned);
    factor_columns(turned, begin, 0, panel.cols);
    copy(routine_, turned, panel);
  }

  /// Some columns of a panel that starts at `origin`. Their swaps go to all its columns.
  void factor_columns(const AnyView& panel, int64_t origin, int64_t begin, int64_t end) {
    const AnyView rows = rows_of(panel, begin, panel.rows);
    const std::optional<LuShape> shape = shape_for(rows.rows);
    // A small matrix takes one launch. In a tall panel the whole GPU updates columns sooner than a cluster does.
    int64_t widest = a_.rows <= LuShape::kMaxColumns ? LuShape::kMaxColumns : 64;
    if (!shape) widest = ColumnParams::kWidth;
    if (end - begin > widest) {
      const int64_t cut = begin + first_half(end - begin, widest);
      factor_columns(panel, origin, begin, cut);
      eliminate(columns_of(rows, begin, cut), columns_of(rows, cut, end));
      factor_columns(panel, origin, cut, end);
      return;
    }
    const bool moves_rows = shape && shape->blocks == 1 && end - begin == panel.cols;
    const PanelParams params{
        columns_of(rows, begin, end), static_cast<int>(origin + begin), info_, pivots_, n_, moves_rows};
    if (shape) {
      routine_.context.launch(
          jit_kernel(kLuPanel, shape->launch(), a_.type, shape->threads, shape->rows, shape->blocks), params);
    } else {
      factor_tall(params);
    }
    if (!moves_rows) swap(rows, origin + begin, origin + end);
  }

  void factor_tall(const PanelParams& panel) {
    constexpr int kThreads = ColumnParams::kLaunch.threads;
    const Context::Scope scope(routine_.context);
    const int64_t parts = std::min({ceil_div<int64_t>(panel.a.rows, kThreads), int64_t{kThreads},
                                    ceil_div<int64_t>(2 * routine_.context.usable_sms(), a_.batch_count)});
    ColumnParams params{panel, routine_.context.allocate(DataType::c128, 2 * parts * a_.batch_count, 1).data,
                        static_cast<int>(parts)};
    for (; params.column < panel.a.cols; ++params.column) {
      routine_.context.launch(jit_kernel(kLuColumns, ColumnParams::kLaunch, a_.type), params);
    }
  }

  /// The smallest panel kernel that has a register for each row, if any has.
  [[nodiscard]] std::optional<LuShape> shape_for(int64_t height) const {
    constexpr int kThreads = 256;
    LuShape shape{a_.type, kThreads, 1, 1};
    if (a_.rows <= 128) shape.threads = 128;
    const int sms = routine_.context.usable_sms();
    const bool clusters = routine_.context.target().capability == 90 &&
                          routine_.context.target().max_cluster >= LuShape::kCluster &&
                          (routine_.options.max_sms == 0 || sms >= LuShape::kCluster);
    const bool crowded = a_.batch_count * 2 > sms && a_.batch_count > 4 && height <= kThreads * LuShape::kMaxRows;
    if (height > kThreads && clusters && !crowded) shape.blocks = LuShape::kCluster;
    while (shape.rows <= LuShape::kMaxRows && shape.threads * shape.rows * shape.blocks < height) shape.rows *= 2;
    return shape.rows <= LuShape::kMaxRows ? std::optional(shape) : std::nullopt;
  }

  /// `rows` starts at row `begin` of the matrix.
  void swap(const AnyView& rows, int64_t begin, int64_t end) {
    swap_rows(routine_, {rows, pivots_ + begin, n_, static_cast<int>(end - begin), static_cast<int>(begin)});
  }

  /// Takes factored columns out of others, which start in the same row.
  void eliminate(const AnyView& l, const AnyView& others) {
    const AnyView u = rows_of(others, 0, l.cols);
    solve_triangular(routine_, {rows_of(l, 0, l.cols), Triangle::lower, Diagonal::unit}, u);
    multiply(routine_, -1, rows_of(l, l.cols, l.rows), u, 1, rows_of(others, l.cols, l.rows));
  }

  RoutineContext& routine_;
  AnyView a_;
  int64_t n_;
  int32_t* pivots_;
  int32_t* info_;
};

}  // namespace

void factor_lu(RoutineContext& routine, const SolverConfig& config, const AnyView& a, int32_t* pivots, int32_t* info) {
  Lu(routine, a, pivots, info).run(config);
}

void solve_lu(RoutineContext& routine, Side side, const AnyConstView& factors, const int32_t* pivots,
              const AnyView& b) {
  const Triangular l{factors, Triangle::lower, Diagonal::unit};
  const Triangular u{factors, Triangle::upper};
  const bool left = side == Side::left;
  const AnyView x = left ? b : b.transposed();
  const SwapParams swaps{x, pivots, factors.batch_count == 1 ? 0 : x.rows, static_cast<int>(x.rows), 0, !left, true};
  if (left) swap_rows(routine, swaps);
  solve_triangular(routine, left ? l : u.transposed(), x);
  solve_triangular(routine, left ? u : l.transposed(), x);
  if (!left) swap_rows(routine, swaps);
}

}  // namespace kukri::runtime
