// A factorisation goes panel by panel. A panel is a chain of small kernels that leave most of the GPU idle, so the
// next one is brought up to date first and factored while the rest of the matrix is updated: that is the look-ahead.
// Inside a panel the columns are halved until a kernel can take them.
#include "runtime/factor.hpp"

#include <algorithm>

#include <kukri/host/tensor_map.hpp>

namespace kukri::runtime {
namespace {

using solver::detail::LuShape;
using solver::detail::PanelParams;
using solver::detail::SwapParams;

/// Calls `factor(begin, end)` for each panel of A, then `update(begin, end, first, last)` to take it out of later
/// columns, and `tidy(begin, end)` for what it does to earlier ones.
///
/// Wide panels make for efficient products, and narrow ones leave more work to hide them behind. So they have up to
/// four times `narrowest` columns while much of A is left, but not at the start, where there is nothing to hide behind.
template <class Factor, class Update, class Tidy>
void sweep(Steps& steps, const AnyView& a, int64_t narrowest, Factor factor, Update update, Tidy tidy) {
  const int64_t n = std::min(a.rows, a.cols);
  // A batch, or a share of the GPU, keeps its SMs busy without.
  const bool looks_ahead = n > 512 && a.batch_count < 8 && steps.options().max_sms == 0;
  const auto end_of_panel = [&](int64_t begin) {
    const int64_t left = begin == 0 ? 0 : n - begin;
    const int64_t times = !looks_ahead || left > 7168 ? 4 : (left > 4096 ? 2 : 1);
    return std::min(n, begin + (times * narrowest));
  };
  int64_t end = end_of_panel(0);
  factor(0, end);
  for (int64_t begin = 0; begin < n;) {
    const int64_t next = end_of_panel(end);
    const auto urgent = [&] {
      if (next == end) return;
      update(begin, end, end, next);
      factor(end, next);
    };
    const auto bulk = [&] {
      if (next < a.cols) update(begin, end, next, a.cols);
      tidy(begin, end);
    };
    if (looks_ahead && next > end && next < a.cols) {
      steps.overlap(urgent, bulk);
    } else {
      urgent();
      bulk();
    }
    begin = std::exchange(end, next);
  }
}

class Cholesky {
 public:
  Cholesky(Steps& steps, const AnyView& a, int32_t* info) : steps_(steps), a_(a), info_(info) {
    while (leaf_ > 32 && a.rows <= leaf_ / 2) leaf_ /= 2;
  }

  void run() {
    if (is_complex(a_.type) && a_.rows > leaf_) make_diagonal_real(steps_, a_);
    sweep(
        steps_, a_, kPanel, [&](auto... range) { factor(range...); }, [&](auto... ranges) { update(ranges...); },
        [](auto...) {});
  }

 private:
  static constexpr int64_t kPanel = 256;

  void factor(int64_t begin, int64_t end) {
    const int64_t width = end - begin;
    if (width > leaf_) {
      const int64_t cut = begin + first_half(width, leaf_);
      factor(begin, cut);
      update(begin, cut, cut, end);
      factor(cut, end);
      return;
    }
    const AnyView square = a_.block(begin, begin, width, width);
    steps_.launch({.kind = Leaf::Kind::cholesky, .type = a_.type, .size = leaf_},
                  PanelParams{square, static_cast<int>(begin), info_});
    solve_triangular(steps_, {square.conjugated()}, a_.block(end, begin, a_.rows - end, width).transposed());
  }

  void update(int64_t begin, int64_t end, int64_t first, int64_t last) {
    const AnyView l = a_.block(first, begin, a_.rows - first, end - begin);
    multiply(steps_, -1, l, rows_of(l, 0, last - first).transposed().conjugated(), 1,
             a_.block(first, first, l.rows, last - first), true);
  }

  Steps& steps_;
  AnyView a_;
  int32_t* info_;
  int leaf_ = blas::detail::TriangularParams::order(a_.type);
};

void swap_rows(Steps& steps, const SwapParams& params) { steps.launch({Leaf::Kind::swap_rows, params.a.type}, params); }

class Lu {
 public:
  Lu(Steps& steps, const AnyView& a, int32_t* pivots, int32_t* info)
      : steps_(steps), a_(a), n_(std::min(a.rows, a.cols)), pivots_(pivots), info_(info) {}

  void run() {
    const auto update = [&](int64_t begin, int64_t end, int64_t first, int64_t last) {
      const AnyView rows = rows_of(a_, begin, a_.rows);
      swap(columns_of(rows, first, last), begin, end);
      eliminate(columns_of(rows, begin, end), columns_of(rows, first, last));
    };
    const auto tidy = [&](int64_t begin, int64_t end) { swap(a_.block(begin, 0, a_.rows - begin, begin), begin, end); };
    if (n_ == 0) {  // Only `info` is left to write.
      steps_.launch(leaf_for(0), PanelParams{a_.block(0, 0, 0, 0), 0, info_});
      return;
    }
    sweep(steps_, a_, kPanel, [&](auto... range) { factor(range...); }, update, tidy);
  }

 private:
  static constexpr int64_t kPanel = 128;

  /// The kernels read a panel many times, by columns. So one that lies otherwise is factored in the workspace.
  void factor(int64_t begin, int64_t end) {
    const AnyView panel = a_.block(begin, begin, a_.rows - begin, end - begin);
    if (detail::has_order(panel, Order::column_major) || a_.rows <= 32) {
      factor_columns(panel, begin, 0, panel.cols);
      return;
    }
    const Steps::Loan loan(steps_);
    const AnyView turned = steps_.take(a_.type, panel.rows, panel.cols, panel.batch_count);
    copy(steps_, panel, turned);
    factor_columns(turned, begin, 0, panel.cols);
    copy(steps_, turned, panel);
  }

  /// Some columns of a panel that starts at `origin`. Their swaps go to all its columns.
  void factor_columns(const AnyView& panel, int64_t origin, int64_t begin, int64_t end) {
    const AnyView rows = rows_of(panel, begin, panel.rows);
    const Leaf leaf = leaf_for(rows.rows);
    // A small matrix takes one launch. In a tall panel the whole GPU updates columns sooner than a cluster does.
    int64_t widest = a_.rows <= LuShape::kMaxColumns ? LuShape::kMaxColumns : 64;
    if (leaf.kind == Leaf::Kind::lu_column) widest = 1;
    if (end - begin > widest) {
      const int64_t cut = begin + first_half(end - begin, widest);
      factor_columns(panel, origin, begin, cut);
      eliminate(columns_of(rows, begin, cut), columns_of(rows, cut, end));
      factor_columns(panel, origin, cut, end);
      return;
    }
    const bool moves_rows = leaf.blocks == 1 && end - begin == panel.cols;
    steps_.launch(leaf, PanelParams{columns_of(rows, begin, end), static_cast<int>(origin + begin), info_, pivots_, n_,
                                    moves_rows});
    if (!moves_rows) swap(rows, origin + begin, origin + end);
  }

  /// The smallest kernel that has a register for each row.
  [[nodiscard]] Leaf leaf_for(int64_t height) const {
    constexpr int kThreads = 256;
    Leaf leaf{.kind = Leaf::Kind::lu_panel, .type = a_.type, .size = kThreads, .rows = 1, .blocks = 1};
    if (a_.rows <= 128) leaf.size = a_.rows <= 32 ? 32 : 128;
    const int sms = detail::usable_sms(steps_.target(), steps_.options().max_sms);
    const bool clusters = steps_.target().capability == 90 && steps_.target().max_cluster >= LuShape::kCluster &&
                          (steps_.options().max_sms == 0 || sms >= LuShape::kCluster);
    const bool crowded = a_.batch_count * 2 > sms && a_.batch_count > 4 && height <= kThreads * LuShape::kMaxRows;
    if (height > kThreads && clusters && !crowded) leaf.blocks = LuShape::kCluster;
    while (leaf.rows <= LuShape::kMaxRows && leaf.size * leaf.rows * leaf.blocks < height) leaf.rows *= 2;
    return leaf.rows <= LuShape::kMaxRows ? leaf : Leaf{Leaf::Kind::lu_column, a_.type};
  }

  /// `rows` starts at row `begin` of the matrix.
  void swap(const AnyView& rows, int64_t begin, int64_t end) {
    swap_rows(steps_, {rows, pivots_ + begin, n_, static_cast<int>(end - begin), static_cast<int>(begin)});
  }

  /// Takes factored columns out of others, which start in the same row.
  void eliminate(const AnyView& l, const AnyView& others) {
    const AnyView u = rows_of(others, 0, l.cols);
    solve_triangular(steps_, {rows_of(l, 0, l.cols), Triangle::lower, Diagonal::unit}, u);
    multiply(steps_, -1, rows_of(l, l.cols, l.rows), u, 1, rows_of(others, l.cols, l.rows));
  }

  Steps& steps_;
  AnyView a_;
  int64_t n_;
  int32_t* pivots_;
  int32_t* info_;
};

}  // namespace

void factor_cholesky(Steps& steps, const AnyView& a, int32_t* info) { Cholesky(steps, a, info).run(); }

void factor_lu(Steps& steps, const AnyView& a, int32_t* pivots, int32_t* info) { Lu(steps, a, pivots, info).run(); }

void solve_lu(Steps& steps, Side side, const AnyConstView& factors, const int32_t* pivots, const AnyView& b) {
  const Triangular l{factors, Triangle::lower, Diagonal::unit};
  const Triangular u{factors, Triangle::upper};
  const bool left = side == Side::left;
  const AnyView x = left ? b : b.transposed();
  const SwapParams swaps{x, pivots, factors.batch_count == 1 ? 0 : x.rows, static_cast<int>(x.rows), 0, !left, true};
  if (left) swap_rows(steps, swaps);
  solve_triangular(steps, left ? l : u.transposed(), x);
  solve_triangular(steps, left ? u : l.transposed(), x);
  if (!left) swap_rows(steps, swaps);
}

}  // namespace kukri::runtime
