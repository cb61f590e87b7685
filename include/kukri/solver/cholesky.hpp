// The kernel at the bottom of Cholesky's factorisation: one block, one small square, all of it in registers.
#pragma once

#include <kukri/blas/strided.hpp>
#include <kukri/solver/params.hpp>

namespace kukri::solver::detail {

/// Rows and columns are dealt round to a square of threads, so all stay busy as the matrix shrinks. Each column costs
/// one barrier: its owners publish it as it is, and everybody scales the few elements that they need.
template <DataType type, int order>
class Cholesky {
  using T = ElementOf<type>;
  using Real = kukri::detail::RealOf<T>;
  using Matrix = blas::detail::Strided<T>;
  static constexpr int kSide = CholeskyShape{type, order}.side();
  static constexpr int kEach = order / kSide;

 public:
  static constexpr arch::Launch kLaunch = CholeskyShape{type, order}.launch();

  static KUKRI_DEVICE void run(const PanelParams& params) {
    arch::griddepcontrol_wait();
    for (int64_t batch = arch::block_index(); batch < params.jobs(); batch += arch::block_count()) {
      Cholesky square(Matrix(params.a, batch), static_cast<int>(params.a.rows));
      square.load();
      square.template factor<0>();
      if (params.invites_next) arch::griddepcontrol_launch_dependents();
      arch::sync_block();
      square.store();
      if (arch::thread_index() == 0) params.report(batch, square.failure_);
      arch::sync_block();
    }
  }

 private:
  KUKRI_DEVICE Cholesky(const Matrix& a, int n)
      : row_(a.by_columns() ? arch::thread_index() % kSide : arch::thread_index() / kSide),
        col_(a.by_columns() ? arch::thread_index() / kSide : arch::thread_index() % kSide),
        n_(n),
        a_(a.from(row_, col_)) {}

  /// Lines 0 and 1 take the columns in turn, and line 2 keeps the pivots.
  static KUKRI_DEVICE arch::SharedAddress address_of(int line, int index) {
    return arch::shared_memory() + (((line * order) + index) * sizeof(T));
  }
  [[nodiscard]] KUKRI_DEVICE bool counts(int i, int k) const {
    return row_ + (i * kSide) < n_ && (i > k || row_ >= col_);
  }

  KUKRI_DEVICE void load() {
    KUKRI_UNROLL
    for (int k = 0; k < kEach; ++k) {
      KUKRI_UNROLL
      for (int i = k; i < kEach; ++i) mine_[i][k] = counts(i, k) ? a_.load(i * kSide, k * kSide) : T{0};
    }
  }

  /// Each thread's column `first`, and all later ones.
  template <int first>
  KUKRI_DEVICE void factor() {
    const int count = lesser(kSide, n_ - (first * kSide));
    KUKRI_NO_UNROLL
    for (int owner = 0; owner < count; ++owner) eliminate<first>(owner);
    if constexpr (first + 1 < kEach) factor<first + 1>();
  }

  template <int first>
  KUKRI_DEVICE void eliminate(int owner) {
    const int line = owner & 1;
    const int j = (first * kSide) + owner;
    if (col_ == owner) {
      KUKRI_UNROLL
      for (int i = first; i < kEach; ++i) arch::st_shared(address_of(line, row_ + (i * kSide)), mine_[i][first]);
      if (row_ == owner) arch::st_shared(address_of(2, j), mine_[first][first]);
    }
    arch::sync_block();
    const Real pivot = arch::ld_shared<Real>(address_of(line, j));
    const Real scale = arch::rsqrt(pivot);
    if (failure_ == 0 && !(pivot > 0)) failure_ = j + 1;
    T down[kEach];
    KUKRI_UNROLL
    for (int i = first; i < kEach; ++i) down[i] = arch::ld_shared<T>(address_of(line, row_ + (i * kSide)));
    KUKRI_UNROLL
    for (int k = first; k < kEach; ++k) {
      const T across = -conjugate(arch::ld_shared<T>(address_of(line, col_ + (k * kSide)))) * scale * scale;
      KUKRI_UNROLL
      for (int i = k; i < kEach; ++i) {
        if (k > first || col_ > owner) mine_[i][k] = kukri::detail::fused_add(down[i], across, mine_[i][k]);
      }
    }
  }

  KUKRI_DEVICE void store() const {
    KUKRI_UNROLL
    for (int k = 0; k < kEach; ++k) {
      if (col_ + (k * kSide) >= n_) continue;
      const Real pivot = arch::ld_shared<Real>(address_of(2, col_ + (k * kSide)));
      const Real scale = arch::rsqrt(pivot);
      KUKRI_UNROLL
      for (int i = k; i < kEach; ++i) {
        if (!counts(i, k)) continue;
        a_.store(i * kSide, k * kSide,
                 i == k && row_ == col_ ? T{kukri::detail::square_root(pivot)} : mine_[i][k] * scale);
      }
    }
  }

  int row_;
  int col_;
  int n_;
  Matrix a_;
  T mine_[kEach][kEach] = {};  ///< The lower triangle of it.
  int failure_ = 0;
};

}  // namespace kukri::solver::detail
