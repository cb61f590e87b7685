// The kernel at the bottom of LU's factorisation. Rows stay where they are while a panel is factored, and change
// places afterwards, usually by SwapRows together with the columns beside it.
#pragma once

#include <kukri/solver/pivot_search.hpp>

namespace kukri::solver::detail {

/// A block or a cluster factors a panel that is no wider than it is tall. Each thread owns a few rows. It keeps a strip
/// of their columns in registers while that is factored, and then takes the strip out of the columns after it.
template <DataType type, int threads, int rows, int blocks>
class LuPanel {
  using T = ElementOf<type>;
  using Matrix = blas::detail::Strided<T>;
  using Inverse = kukri::detail::Inverse<T>;
  using Search = PivotSearch<type, threads, rows, blocks>;
  static constexpr LuShape kShape{type, threads, rows, blocks};
  static constexpr int kWidth = kShape.width();
  static constexpr int kOffsetOfU = kShape.offset_of_u();
  static constexpr int kRowStep = threads * blocks;

 public:
  static constexpr arch::Launch kLaunch = kShape.launch();

  static KUKRI_DEVICE void run(const PanelParams& params) {
    Search search;
    const auto cols = static_cast<int>(params.a.cols);
    arch::griddepcontrol_wait();
    for (int64_t batch = arch::block_index() / blocks; batch < params.jobs(); batch += arch::block_count() / blocks) {
      LuPanel panel(search, Matrix(params.a, batch).as_stored(), static_cast<int>(params.a.rows));
      int32_t* const pivots = params.pivots + (batch * params.pivots_stride) + params.origin;
      KUKRI_NO_UNROLL
      for (int first = 0; first < cols; first += kWidth) {
        const int count = lesser(kWidth, cols - first);
        panel.factor_strip(first, count);
        if (const int j = panel.first_row_; j < count) {
          pivots[first + j] = params.origin + arch::ld_shared<Candidate>(search.chosen(j)).position + 1;
        }
        if (first + kWidth < cols) panel.update(first, cols - first - kWidth);
      }
      if (blocks == 1 && params.moves_rows) panel.move_rows(cols);
      if (panel.first_row_ == 0) params.report(batch, panel.failure_);
    }
  }

 private:
  KUKRI_DEVICE LuPanel(Search& search, const Matrix& a, int height)
      : search_(search), a_(a), first_row_((search.rank * threads) + arch::thread_index()) {
    KUKRI_UNROLL
    for (int r = 0; r < rows; ++r) positions_[r] = row(r) < height ? row(r) : -1;
  }

  [[nodiscard]] KUKRI_DEVICE int row(int r) const { return first_row_ + (r * kRowStep); }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress column_of_u(int col) const {
    return search_.memory + kOffsetOfU + (col * kWidth * sizeof(T));
  }

  /// Of this thread's rows at `position` and beyond.
  KUKRI_DEVICE void load_strip(int first, int count, int position) {
    const Matrix strip = a_.from(first_row_, first);
    KUKRI_UNROLL
    for (int k = 0; k < kWidth; ++k) {
      KUKRI_UNROLL
      for (int r = 0; r < rows; ++r) {
        mine_[r][k] = k < count && positions_[r] >= position ? strip.load(r * kRowStep, k) : T{0};
      }
    }
  }

  /// At its end all threads see the chosen records, and what any thread wrote for earlier strips.
  KUKRI_DEVICE void factor_strip(int first, int count) {
    const Matrix strip = a_.from(first_row_, first);
    load_strip(first, count, first);
    if constexpr (blocks > 1) arch::barrier_cluster_arrive();
    eliminate<0>(first, count);
    if constexpr (blocks > 1) arch::barrier_cluster_wait();
    arch::sync_block();
    KUKRI_UNROLL
    for (int k = 0; k < kWidth; ++k) {
      KUKRI_UNROLL
      for (int r = 0; r < rows; ++r) {
        if (k < count && positions_[r] >= first) strip.store(r * kRowStep, k, mine_[r][k]);
      }
    }
  }

  /// The strip's column j, and all later ones.
  template <int j>
  KUKRI_DEVICE void eliminate(int first, int count) {
    const int col = first + j;
    Candidate best;
    T element = mine_[0][j];
    KUKRI_UNROLL
    for (int r = 0; r < rows; ++r) {
      const Candidate next = Candidate::of(mine_[r][j], positions_[r], row(r));
      if (positions_[r] < col || !next.beats(best)) continue;
      best = next;
      element = mine_[r][j];
    }
    // Every thread inverts its element while the search goes on. A record has that in place of the element.
    auto rest = bit_cast<Fragment<uint32_t, sizeof(T) / 4, 4>>(Inverse::of(element == T{0} ? T{1} : element).rest);
    arch::pin(rest);
    const arch::SharedAddress record = search_.find(best, j, [&](arch::SharedAddress to) {
      KUKRI_UNROLL
      for (int r = 0; r < rows; ++r) {
        if (positions_[r] == best.position) blas::detail::store_line(to, mine_[r]);
      }
      arch::st_shared(to + (j * sizeof(T)), bit_cast<T>(rest));
    });
    const auto pivot = arch::ld_shared<Candidate>(record);
    T u[kWidth];
    blas::detail::load_line(u, Search::elements_of(record), j);
    if (failure_ == 0 && pivot.key == 0) failure_ = col + 1;
    const Inverse inverse{Inverse::boost_for(pivot.template magnitude<T>()), u[j]};

    KUKRI_UNROLL
    for (int r = 0; r < rows; ++r) {
      int& position = positions_[r];
      if (position == col || position == pivot.position) position = col + pivot.position - position;
      if (position <= col) continue;
      mine_[r][j] = inverse.times(mine_[r][j]);
      KUKRI_UNROLL
      for (int k = j + 1; k < kWidth; ++k) mine_[r][k] = kukri::detail::fused_add(-mine_[r][j], u[k], mine_[r][k]);
    }
    if constexpr (j + 1 < kWidth) {
      if (j + 1 < count) eliminate<j + 1>(first, count);
    }
  }

  /// Every block works out the strip's rows of U, for the `cols` columns after it. One writes them, once all have read.
  KUKRI_DEVICE void update(int first, int cols) {
    const Matrix rest = a_.from(0, first + kWidth);
    const auto pivot_row = [&](int k) { return arch::ld_shared<Candidate>(search_.chosen(k)).row; };
    for (int col = arch::thread_index(); col < cols; col += threads) {
      T u[kWidth];
      KUKRI_UNROLL
      for (int k = 0; k < kWidth; ++k) u[k] = rest.load(pivot_row(k), col);
      KUKRI_UNROLL
      for (int i = 1; i < kWidth; ++i) {
        T l[kWidth];
        blas::detail::load_line(l, Search::elements_of(search_.chosen(i)));
        KUKRI_UNROLL
        for (int k = 0; k < i; ++k) u[i] = kukri::detail::fused_add(-l[k], u[k], u[i]);
      }
      blas::detail::store_line(column_of_u(col), u);
    }
    arch::sync_block();
    if constexpr (blocks > 1) arch::barrier_cluster_arrive_relaxed();
    subtract_products(rest.from(first_row_, 0), first + kWidth, cols);
    if constexpr (blocks > 1) arch::barrier_cluster_wait();
    for (int i = first_row_; i < cols * kWidth; i += kRowStep) {
      rest.store(pivot_row(i % kWidth), i / kWidth, arch::ld_shared<T>(column_of_u(0) + (i * sizeof(T))));
    }
  }

  /// From this thread's rows at `position` and beyond. One batch of columns loads while another is worked on.
  KUKRI_DEVICE void subtract_products(const Matrix& mine, int position, int cols) const {
    constexpr int kBatch = greater<int>(1, lesser<int>(kWidth / 2, 128 / (rows * sizeof(T))));
    T coming[kBatch][rows];
    const auto fetch = [&](int col) {
      KUKRI_UNROLL
      for (int c = 0; c < kBatch; ++c) {
        KUKRI_UNROLL
        for (int r = 0; r < rows; ++r) {
          coming[c][r] = col + c < cols && positions_[r] >= position ? mine.load(r * kRowStep, col + c) : T{0};
        }
      }
    };
    fetch(0);
    KUKRI_NO_UNROLL
    for (int col = 0; col < cols; col += kBatch) {
      T sums[kBatch][rows];
      KUKRI_UNROLL
      for (int i = 0; i < kBatch * rows; ++i) sums[i / rows][i % rows] = coming[i / rows][i % rows];
      fetch(col + kBatch);
      KUKRI_UNROLL
      for (int c = 0; c < kBatch; ++c) {
        T u[kWidth];
        blas::detail::load_line(u, column_of_u(col + c));
        KUKRI_UNROLL
        for (int r = 0; r < rows; ++r) {
          KUKRI_UNROLL
          for (int k = 0; k < kWidth; ++k) sums[c][r] = kukri::detail::fused_add(-mine_[r][k], u[k], sums[c][r]);
        }
      }
      KUKRI_UNROLL
      for (int i = 0; i < kBatch * rows; ++i) {
        const int c = i / rows;
        const int r = i % rows;
        if (col + c < cols && positions_[r] >= position) mine.store(r * kRowStep, col + c, sums[c][r]);
      }
    }
  }

  KUKRI_DEVICE void move_rows(int cols) {
    KUKRI_NO_UNROLL
    for (int first = 0; first < cols; first += kWidth) {
      load_strip(first, cols - first, 0);
      arch::sync_block();
      KUKRI_UNROLL
      for (int r = 0; r < rows; ++r) {
        const Matrix to = a_.from(positions_[r], first);
        KUKRI_UNROLL
        for (int k = 0; k < kWidth; ++k) {
          if (first + k < cols && positions_[r] >= 0) to.store(0, k, mine_[r][k]);
        }
      }
    }
  }

  Search& search_;
  Matrix a_;
  int first_row_;
  int positions_[rows] = {};  ///< See Candidate. It is -1 for a row that the panel does not have.
  T mine_[rows][kWidth] = {};
  int failure_ = 0;
};

}  // namespace kukri::solver::detail
