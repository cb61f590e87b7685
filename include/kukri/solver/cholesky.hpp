// The kernel at the bottom of Cholesky's factorisation: one block for one small square, and perhaps a few rows beneath
// it.
//
// Its time is that of a chain of square roots, so the block is split in two. The first warps factor a strip of 8
// columns with no barrier inside. The others hold the rest of the square in registers. They take that strip out of the
// next one and pass it on at once, and see to the later columns while it is being factored.
#pragma once

#include <kukri/blas/strided.hpp>
#include <kukri/solver/params.hpp>

namespace kukri::solver::detail {

template <DataType type, int order, bool solves>
class Cholesky {
  using T = ElementOf<type>;
  using Real = kukri::detail::RealOf<T>;
  using Matrix = blas::detail::Strided<T>;
  static constexpr CholeskyShape kShape{type, order, solves};
  static constexpr int kWidth = CholeskyShape::kWidth;
  static constexpr int kRowBytes = kShape.row_bytes();
  static constexpr int kStripBytes = kShape.rows() * kRowBytes;
  /// The second part's threads form a grid of kHeight x kWidth, over which rows and columns are dealt round.
  static constexpr int kHeight = CholeskyShape::kHeight;
  static constexpr int kDown = order / kHeight;
  static constexpr int kRounds = kShape.rows() / kHeight;  ///< With that of the rows beneath.
  static constexpr int kSteps = kHeight / kWidth;          ///< Strips that start in one round of rows.
  static constexpr int kPassed = 1;                        ///< The barriers.
  static constexpr int kFactored = 2;

 public:
  static constexpr arch::Launch kLaunch = kShape.launch();

  static KUKRI_DEVICE void run(const CholeskyParams& params) {
    const arch::SharedAddress memory = tile::detail::shared_start();
    arch::griddepcontrol_wait();
    const auto batches = static_cast<unsigned>(params.panel.jobs());
    for (unsigned index = arch::block_index(); index < params.jobs(); index += arch::block_count()) {
      const int share = solves ? static_cast<int>(index / batches) : 0;
      const unsigned batch = index - (share * batches);
      const bool late = share == params.shares();
      const AnyView& a = params.panel.a;
      const int corner = late ? -params.earlier : 0;
      const int n = late ? params.earlier : static_cast<int>(a.cols);
      const int top = n + (share * kHeight);
      const Job job{Matrix(a, batch).as_stored().from(corner, corner), n, top,
                    late ? 0 : static_cast<int>(a.rows) - top, !solves || late || params.shares() == 1};
      if (arch::thread_index() < kShape.rows()) {
        const int failure = factor_strips(job, memory);
        if (arch::thread_index() == order - 1 && share == 0) params.panel.report(batch, failure);
      } else if (n > 0) {
        Rest(job, memory, params.enable_pdl).template update<0>();
      }
      arch::sync_block();
    }
  }

 private:
  struct Job {
    Matrix a;
    int n;
    int top;      ///< The first of its rows beneath the square,
    int beneath;  ///< and how many A has from there on.
    bool writes_square;
  };

  /// Shared memory holds the strip that was passed on, and then the last two that were factored.
  static KUKRI_DEVICE arch::SharedAddress factored(arch::SharedAddress memory, int first) {
    return memory + kStripBytes + (first / kWidth % 2 * kStripBytes);
  }

  /// Each thread has a row, and factors the square on the diagonal for itself.
  static KUKRI_DEVICE int factor_strips(const Job& job, arch::SharedAddress memory) {
    const int n = job.n;
    const int row = arch::thread_index();
    int failure = 0;
    KUKRI_NO_UNROLL
    for (int first = 0; first < n; first += kWidth) {
      arch::bar_sync(kPassed, kLaunch.threads);
      T lines[kWidth + 1][kWidth];  // The square's rows, and this thread's.
      Real my_pivot = 0;
      if ((row | 31) >= first) {
        KUKRI_UNROLL
        for (int i = 0; i <= kWidth; ++i) {
          blas::detail::load_line(lines[i], memory + ((i < kWidth ? first + i : row) * kRowBytes));
        }
        KUKRI_UNROLL
        for (int j = 0; j < kWidth; ++j) {
          const Real pivot = kukri::detail::real_part(lines[j][j]);
          eliminate(lines, j, kukri::detail::inverse_root(pivot));
          if (failure == 0 && !(pivot > 0)) failure = first + j + 1;
          if (row == first + j) my_pivot = pivot;
        }
        blas::detail::store_line(factored(memory, first) + (row * kRowBytes), lines[kWidth]);
      }
      arch::bar_arrive(kFactored, kLaunch.threads);
      if (job.writes_square && row >= first && row < lesser(first + kWidth, n))
        job.a.store(row, row, kukri::detail::square_root(my_pivot));
    }
    return failure <= n ? failure : 0;
  }

  static KUKRI_DEVICE void eliminate(T (&lines)[kWidth + 1][kWidth], int j, Real scale) {
    KUKRI_UNROLL
    for (int i = j + 1; i <= kWidth; ++i) {
      lines[i][j] = lines[i][j] * scale;
      KUKRI_UNROLL
      for (int k = j + 1; k <= lesser(i, kWidth - 1); ++k) {
        lines[i][k] = kukri::detail::fused_add(-lines[i][j], conjugate(lines[k][j]), lines[i][k]);
      }
    }
  }

  /// A thread's share of the columns that are yet to be passed on. They move up a place in its registers with each
  /// strip, so that one piece of code serves several strips. What lies above the diagonal means nothing.
  class Rest {
   public:
    KUKRI_DEVICE Rest(const Job& job, arch::SharedAddress memory, bool enable_pdl)
        : row_(job.a.by_columns() ? thread() % kHeight : thread() / kWidth),
          col_(job.a.by_columns() ? thread() / kHeight : thread() % kWidth),
          job_(job),
          a_(job.a.from(row_, col_)),
          memory_(memory),
          invites_next_(enable_pdl) {
      KUKRI_UNROLL
      for (int i = 0; i < kRounds; ++i) {
        Matrix row = a_.from(start_of(i), 0);
        KUKRI_UNROLL
        for (int k = 0; k < lesser(i + 1, kDown) * kSteps; ++k, row = row.from(0, kWidth)) {
          if (has(i, col_ + (k * kWidth), true)) mine_[i][k] = row.load(0, 0);
        }
      }
      pass_on<0>();
    }

    /// For the strips that start in this round of rows, and in all later ones.
    template <int round>
    KUKRI_DEVICE void update() {
      KUKRI_NO_UNROLL
      for (int first = round * kHeight; first < lesser(job_.n, (round + 1) * kHeight); first += kWidth)
        take_out<round>(first);
      if constexpr (round + 1 < kDown) update<round + 1>();
    }

   private:
    static KUKRI_DEVICE int thread() {
      return static_cast<int>((arch::thread_index() - order) & ((kHeight * kWidth) - 1U));
    }

    [[nodiscard]] KUKRI_DEVICE int start_of(int round) const { return round < kDown ? round * kHeight : job_.top; }
    /// Whether A has this thread's row of a round, and the column lies before the diagonal there, or `on` it.
    [[nodiscard]] KUKRI_DEVICE bool has(int round, int col, bool on) const {
      if (round == kDown) return row_ < job_.beneath && col < job_.n;
      return row_ + start_of(round) < job_.n && row_ + start_of(round) + (on ? 1 : 0) > col;
    }

    template <int round>
    KUKRI_DEVICE void pass_on() const {
      KUKRI_UNROLL
      for (int i = round; i < kRounds; ++i) {
        arch::st_shared(memory_ + ((row_ + (i * kHeight)) * kRowBytes) + (col_ * sizeof(T)), mine_[i][0]);
      }
      arch::bar_arrive(kPassed, kLaunch.threads);
    }

    template <int round>
    KUKRI_DEVICE void take_out(int first) {
      const arch::SharedAddress my_rows = factored(memory_, first) + (row_ * kRowBytes);
      const arch::SharedAddress my_columns = factored(memory_, first) + ((first + col_) * kRowBytes);
      if (invites_next_ && first + (3 * kWidth) >= job_.n) arch::griddepcontrol_launch_dependents();
      arch::bar_sync(kFactored, kLaunch.threads);
      T down[kRounds][kWidth];
      KUKRI_UNROLL
      for (int i = round; i < kRounds; ++i) blas::detail::load_line(down[i], my_rows + (i * kHeight * kRowBytes));
      KUKRI_UNROLL
      for (int k = 1; k < (kDown - round) * kSteps; ++k) {
        // Only the last few places can have run out of columns.
        if (k > (kDown - round - 1) * kSteps && first + (k * kWidth) >= order) break;
        T across[kWidth];
        blas::detail::load_line(across, my_columns + (k * kWidth * kRowBytes));
        KUKRI_UNROLL
        for (int i = round + (k / kSteps); i < kRounds; ++i) {
          T sum = mine_[i][k];
          KUKRI_UNROLL
          for (int j = 0; j < kWidth; ++j) sum = kukri::detail::fused_add(-down[i][j], conjugate(across[j]), sum);
          mine_[i][k - 1] = sum;
        }
        if (k == 1 && first + kWidth < job_.n) pass_on<round>();
      }
      KUKRI_UNROLL
      for (int i = round; i < kRounds; ++i) {
        const T l = arch::ld_shared<T>(my_rows + (i * kHeight * kRowBytes) + (col_ * sizeof(T)));
        if ((i == kDown || job_.writes_square) && has(i, first + col_, false)) a_.store(start_of(i), first, l);
      }
    }

    int row_;
    int col_;
    const Job& job_;
    Matrix a_;
    arch::SharedAddress memory_;
    bool invites_next_;
    T mine_[kRounds][kDown * kSteps] = {};
  };
};

}  // namespace kukri::solver::detail
