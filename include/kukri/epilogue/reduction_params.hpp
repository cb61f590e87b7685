// Sums and maxima over blocks of D take two steps, so that their order is fixed. A GEMM kernel leaves a partial result
// for each run of elements that it has at hand, and FinishReduction combines those.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/view.hpp>

namespace kukri::epilogue::detail {

/// The longest run. Along the runs, a block's side is a multiple of it.
inline constexpr int kLongestRun = 64;

/// A job is 32 neighbouring results if each has one line of partials, and otherwise one result.
struct FinishReductionParams {
  static constexpr int kWarps = 8;
  static constexpr arch::Launch kLaunch{
      .target = arch::Target::sm_70, .threads = 32 * kWarps, .shared_bytes = 8 * 32 * kWarps, .starts_early = true};

  AnyConstView partials;  ///< f32 or f64. A row is a line of D, and has a column for each of its runs.
  AnyView results;        ///< Of that type, and turned the same way.
  int64_t lines = 1;      ///< For one result,
  int64_t runs = 1;       ///< and of each of those.
  bool takes_maximum = false;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t down() const { return ceil_div<int64_t>(results.rows, lines == 1 ? 32 : 1); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return down() * results.cols * results.batch_count; }
};

}  // namespace kukri::epilogue::detail
