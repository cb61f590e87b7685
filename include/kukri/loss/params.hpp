// What a launch tells the kernels of the cross-entropy.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/view.hpp>

namespace kukri::loss::detail {

/// Shared memory has a few numbers for each warp.
KUKRI_HOST_DEVICE constexpr arch::Launch launch_of(int threads) {
  return {.threads = threads, .shared_bytes = threads / arch::kWarpThreads * 32, .starts_early = true};
}

struct Targets {
  AnyConstView classes;
  int32_t ignore_index = 0;

  [[nodiscard]] KUKRI_HOST_DEVICE int32_t operator[](int64_t token) const {
    return static_cast<const int32_t*>(classes.data)[token * classes.row_stride];
  }
};

/// A job is a token. All views have a row for each, and but for `logits` they have the type of its sums.
struct CrossEntropyParams {
  AnyView logits;  ///< Its rows are contiguous, and are aligned and padded to 16 bytes.
  Targets targets;
  AnyView losses;
  double label_smoothing = 0;
  double softcap = 0;
  bool differentiates = false;  ///< The logits become their gradients, times any `dloss` and `share`.
  AnyConstView dloss{};
  const void* share = nullptr;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return logits.rows; }
};

struct TotalParams {
  static constexpr int kThreads = 512;

  Targets targets;
  const void* losses = nullptr;  ///< Contiguous. Without them their sum counts as 1, so a mean gives a token's share.
  bool averages = false;
  void* total = nullptr;
  bool enable_pdl = true;

  [[nodiscard]] static KUKRI_HOST_DEVICE int64_t jobs() { return 1; }
};

}  // namespace kukri::loss::detail
