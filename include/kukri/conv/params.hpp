// What a launch tells the kernels of a convolution.
#pragma once

#include <kukri/conv/im2col.hpp>
#include <kukri/gemm/params.hpp>

namespace kukri::conv::detail {

using gemm::detail::Spec;

/// A weight gradient's A is the transpose of the unfolded images, and its B is dy. In the other passes B is the
/// filters, as a batch with a matrix for each tap.
KUKRI_HOST_DEVICE constexpr bool sums_pixels(const Spec& spec) { return spec.a.order == Order::column_major; }

/// `a` has a map in im2col mode.
struct Params : gemm::detail::Params {
  Im2col im2col;
  Images images;
  int filter_pitch = 0;  ///< From one group's first line of the filters' matrices to the next one's.
};

/// A job's number, as a quotient and a remainder.
struct Place {
  int row;
  int col;
};

KUKRI_HOST_DEVICE Place split_job(int64_t job, const Divisor& cols) {
  const auto row = static_cast<int>(job <= kMaxExtent ? cols.quotient(static_cast<int>(job)) : job / cols.value());
  return {row, static_cast<int>(job - (int64_t{row} * cols.value()))};
}

/// For the kernels on the CUDA cores.
struct DirectParams {
  static constexpr arch::Launch kLaunch{.threads = 256, .blocks_per_sm = 2, .starts_early = true};

  epilogue::Output d;
  Im2col im2col;
  Images images;
  /// The filters with a row for each tap and channel, or dy. Either has D's columns, which are adjacent.
  AnyConstView b;
  Divisor group_cols;
  Divisor runs;  ///< A thread has a run of columns, and a row has this many.
  int rows = 0;
  // For a weight gradient, whose first launch sums slices of the pixels and whose second adds those up.
  int slices = 1;
  int slice_pixels = 0;
  float* partial_sums = nullptr;
  bool second = false;
  bool enable_pdl = true;

  /// One for each thread, or in the second launch for each warp.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const {
    return int64_t{rows} * (second ? d.view.cols : int64_t{runs.value()} * slices);
  }
};

}  // namespace kukri::conv::detail
