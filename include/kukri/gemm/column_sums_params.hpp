// What a launch tells ColumnSums, which finishes Options::bias_gradient.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/integers.hpp>
#include <kukri/core/view.hpp>

namespace kukri::gemm::detail {

/// Both matrices are f16, bf16 or f32. A job is some columns of one slice of the rows.
struct ColumnSumsParams {
  static constexpr int kThreads = 512;
  static constexpr arch::Launch kLaunch{.threads = kThreads, .shared_bytes = 4 * kThreads, .starts_early = true};

  AnyConstView input;  ///< Its batches count as further columns.
  AnyView sums;        ///< A row for each slice.
  Divisor width;       ///< The columns of a job: a power of two.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t across() const { return ceil_div<int64_t>(sums.cols, width.value()); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return sums.rows * across(); }
};

}  // namespace kukri::gemm::detail
