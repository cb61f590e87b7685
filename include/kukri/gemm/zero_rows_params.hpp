// Which rows of a grouped product's D are set to zero: see Groups::zero_unused.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/view.hpp>
#include <kukri/gemm/scheduler/grouped.hpp>

namespace kukri::gemm::detail {

struct ZeroRowsParams {
  /// The most rows in a piece, each of which has a byte of shared memory.
  static constexpr int kMaxRows = 1 << 15;
  static constexpr arch::Launch kLaunch{.threads = 512, .shared_bytes = kMaxRows, .starts_early = true};

  AnyView d;
  GroupSizes groups;
  const int32_t* scatter = nullptr;
  int piece_rows = 1;      ///< A block takes this many rows of one of D's matrices at a time.
  bool enable_pdl = true;  ///< As in Params.

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t per_matrix() const { return ceil_div<int64_t>(d.rows, piece_rows); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t pieces() const { return d.batch_count * per_matrix(); }
};

}  // namespace kukri::gemm::detail
