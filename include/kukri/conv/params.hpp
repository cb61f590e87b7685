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

/// Of `rows` rows whose first lines are `step` apart, the one whose tap meets this line, or -1.
KUKRI_HOST_DEVICE constexpr int row_of_line(int line, int tap, int step, int rows) {
  return line >= tap && (line - tap) % step == 0 && (line - tap) / step < rows ? (line - tap) / step : -1;
}

/// A weight gradient's partial sums, unless a GEMM kernel makes them. Each slice of the pixels has a matrix like D.
struct Slices {
  float* data = nullptr;
  int count = 0;
  int rows = 0;
  int cols = 0;
  bool by_rows = true;
  float* sums_of_dy = nullptr;  ///< For Options::bias_gradient. Each slice has a row of these too.
  int64_t sums_pitch = 0;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t elements() const { return int64_t{rows} * cols; }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t pitch() const { return round_up<int64_t>(elements(), 4); }
  [[nodiscard]] KUKRI_HOST_DEVICE size_t bytes() const { return sizeof(float) * count * pitch(); }
  [[nodiscard]] KUKRI_HOST_DEVICE float* at(int slice, int row, int col) const {
    return data + (slice * pitch()) + (by_rows ? (int64_t{row} * cols) + col : (int64_t{col} * rows) + row);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE float* sum_of_dy(int slice, int col) const {
    return sums_of_dy + (slice * sums_pitch) + col;
  }
};

struct SliceSumParams {
  static constexpr arch::Launch kLaunch{.threads = 256, .shared_bytes = 256 * 16, .starts_early = true};

  epilogue::Output d;
  Slices slices;
  Divisor line;    ///< The elements in a row or a column, whichever is contiguous.
  Divisor width;   ///< The elements in a job,
  int shares = 1;  ///< and the threads that take turns with the slices of each.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return ceil_div<int64_t>(slices.elements(), width.value()); }
};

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
  Slices slices;
  int slice_pixels = 0;
  bool enable_pdl = true;

  /// One for each thread.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const {
    return int64_t{rows} * runs.value() * greater(slices.count, 1);
  }
};

}  // namespace kukri::conv::detail
