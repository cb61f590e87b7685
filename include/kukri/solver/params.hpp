// What launches tell the solvers' own kernels.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/view.hpp>

namespace kukri::solver::detail {

/// Factors a panel of each matrix in a batch: a square on the diagonal, and any rows beneath it.
struct PanelParams {
  AnyView a;
  int origin = 0;             ///< The panel's first row and column in the whole matrix.
  int32_t* info = nullptr;    ///< The first panel writes it, and a later one only in place of a 0.
  int32_t* pivots = nullptr;  ///< Those of the whole first matrix.
  int64_t pivots_stride = 0;
  bool moves_rows = false;  ///< For an LuPanel of one block, which then needs no SwapRows for its own columns.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return a.batch_count; }

  /// `failure` counts the panel's columns from 1, after the first `skipped`, and is 0 if there was none.
  KUKRI_HOST_DEVICE void report(int64_t batch, int failure, int skipped = 0) const {
    const int first = origin + skipped;
    if (first == 0 || (failure != 0 && info[batch] == 0)) info[batch] = failure == 0 ? 0 : first + failure;
  }
};

/// Of the kernel that factors a square of up to `order` rows, which is 64 or 128.
struct CholeskyShape {
  static constexpr int kWidth = 8;  ///< Of a strip.
  static constexpr int kHeight = 32;

  DataType type;
  int order;
  bool solves;  ///< Each block also has kHeight of the rows beneath the square.

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int rows() const { return order + (solves ? kHeight : 0); }
  /// Of a strip in shared memory, with room to keep neighbours in different banks.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int row_bytes() const { return (kWidth * size_of(type)) + 16; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    return {.threads = rows() + (kHeight * kWidth), .shared_bytes = 3 * rows() * row_bytes(), .starts_early = true};
  }
};

/// Where several blocks share the rows beneath a square, each factors it for itself, and none may overwrite it. That
/// is left to one more block of the next launch.
struct CholeskyParams {
  PanelParams panel;
  int earlier = 0;  ///< The order of the square just before this one, if the last launch has left it.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t shares() const {
    return greater<int64_t>(ceil_div<int64_t>(panel.a.rows - panel.a.cols, CholeskyShape::kHeight), 1);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return (shares() + (earlier > 0 ? 1 : 0)) * panel.jobs(); }
};

/// Of the kernel that factors a panel of up to kMaxColumns by LU.
struct LuShape {
  static constexpr int kMaxColumns = 128;
  static constexpr int kMaxRows = 16;
  static constexpr int kCluster = 8;

  DataType type;
  int threads;
  int rows;    ///< For each thread.
  int blocks;  ///< 1, or kCluster with 256 threads.

  /// The columns that it keeps in registers.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int width() const { return lesser(16, 512 / (rows * size_of(type))); }
  /// A candidate for the pivot: 16 bytes about it, and its row.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int record_bytes() const { return 16 + (width() * size_of(type)); }
  /// Shared memory holds two mbarriers; twice over, the candidates of the warps and of the blocks; the chosen ones;
  /// and their rows of U.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int offset_of_u() const {
    return 16 + (((4 * kCluster) + width()) * record_bytes());
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    return {.target = blocks > 1 ? arch::Target::sm_90a : arch::Target::sm_70,
            .threads = threads,
            .shared_bytes = offset_of_u() + (kMaxColumns * width() * size_of(type)),
            .cluster = blocks,
            .starts_early = true};
  }
};

/// Eliminates one column of a panel of any height, and looks for the pivot of the next.
struct ColumnParams {
  static constexpr int kWidth = 16;  ///< The most columns in such a panel.
  static constexpr arch::Launch kLaunch{.threads = 256, .shared_bytes = 256, .starts_early = true};

  PanelParams panel;
  void* candidates = nullptr;  ///< 32 bytes for each job.
  int parts = 1;               ///< Jobs for each matrix. No more than a block has threads.
  int column = -1;             ///< The first launch only looks.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return parts * panel.a.batch_count; }
};

/// Swaps row i of A with row pivots[i] - 1 - origin, for each i under `count` in turn.
struct SwapParams {
  static constexpr int kChunk = 128;  ///< Swaps that are made at once.
  static constexpr int kColumns = 8;
  static constexpr arch::Launch kLaunch{
      .threads = 2 * kChunk, .shared_bytes = 20 * kChunk, .blocks_per_sm = 3, .starts_early = true};

  AnyView a;
  const int32_t* pivots = nullptr;
  int64_t pivots_stride = 0;
  int count = 0;
  int origin = 0;
  bool backwards = false;  ///< The last comes first.
  bool checks = false;     ///< A matrix becomes NaN unless each pivot names a row from its own to the last, as LU's do.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t strips() const { return ceil_div<int64_t>(a.cols, kColumns); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return strips() * a.batch_count; }
};

}  // namespace kukri::solver::detail
