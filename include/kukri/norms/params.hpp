// What the RMSNorm kernels are compiled for, and what a launch tells them.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/norms/call.hpp>

namespace kukri::norms::detail {

/// A block takes a row at a time.
struct RowConfig {
  int threads = 256;
  int vector = 1;  ///< Neighbours that a thread moves together. Above 1, all rows are contiguous, aligned and whole.

  bool operator==(const RowConfig&) const = default;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    return {.threads = threads, .shared_bytes = threads / arch::kWarpThreads * 16, .starts_early = true};
  }
};
KUKRI_FIELDS(RowConfig, threads, vector);

struct ForwardParams {
  RmsNorm call;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return call.x.rows; }
};

struct BackwardParams {
  RmsNormBackward call;
  int64_t slices = 0;  ///< Job i has rows i, i + slices, and so on.
  AnyView partials{};  ///< A row for each job: its share of the weight's gradient.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return slices; }
};

struct ColumnSumParams {
  static constexpr arch::Launch kLaunch{.threads = 512, .shared_bytes = 512 * 8, .starts_early = true};

  AnyConstView partials;
  AnyView totals;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return ceil_div<int64_t>(totals.cols, arch::kWarpThreads); }
};

}  // namespace kukri::norms::detail
