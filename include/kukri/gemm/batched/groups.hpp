// Which problems the batched kernel can hold, and how many of their matrices a block takes.
#pragma once

#include <kukri/gemm/batched/layout.hpp>
#include <kukri/gemm/batched/traits.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/host/operand.hpp>
#include <kukri/host/tensor_map.hpp>

namespace kukri::gemm::detail {

/// The matrix with its lines as rows.
inline AnyConstView lines_of(const AnyConstView& view) {
  return kukri::detail::order_of(view) == Order::row_major ? view : view.transposed();
}

/// For lines that are contiguous, follow each other, and come to 1 MiB at most.
inline RunLayout run_layout(const AnyConstView& lines) {
  const int size = size_of(lines.type);
  const auto count = static_cast<int>(lines.rows);
  const auto length = static_cast<int>(lines.cols) * size;
  const int64_t stride = count > 1 ? lines.row_stride * size : length;
  const int slack = 16 - size;  // The furthest that a run can start into its first vector.
  RunLayout layout{length, 0, Divisor(ceil_div(length + slack, 16))};
  layout.dense = stride == length && length % 64 != 0;  // Lines a multiple of 64 bytes apart would share their banks.
  layout.packed = lines.pointers == nullptr && lines.batch_count > 1 && stride == length &&
                  lines.batch_stride == lines.rows * lines.cols;
  if (!layout.dense) {
    const auto drift = static_cast<int>(stride % 16);
    layout.line_bytes = drift == 0 ? 16 * (layout.vectors.value() | 1) : (16 * layout.vectors.value()) + 16 + drift;
  }
  layout.matrix_bytes =
      layout.packed ? count * layout.line_bytes : round_up(slack + ((count - 1) * layout.line_bytes) + length, 16);
  return layout;
}

/// How many of the problem's matrices fit a block.
inline int matrices_that_fit(const Problem& problem, const Config& config) {
  int bytes = 0;
  for (const AnyConstView& lines : {lines_of(problem.a), lines_of(problem.b)}) {
    const bool ordered =
        kukri::detail::has_order(lines, Order::row_major) && (lines.rows == 1 || lines.row_stride >= 0);
    if (!ordered || lines.rows * lines.cols > (1 << 20) / size_of(lines.type)) return 0;
    bytes += run_layout(lines).matrix_bytes;
  }
  return ((BatchedTraits::warps_of(config) * BatchedTraits::kBytesPerWarp) - BatchedTraits::kSpareBytes) / bytes;
}

inline Status check_whole_matrices(const Problem& problem, const Config& config) {
  if (problem.empty() || (problem.depth() > 0 && !problem.packed() && matrices_that_fit(problem, config) > 0))
    return {};
  return Status::error(StatusCode::unsupported,
                       "A is %ld x %ld and B %ld x %ld: Backend::batched needs something to sum, a stride of 1 and no "
                       "negative one in each, plain weights, and both in %d bytes for each of Config::warps",
                       problem.a.rows, problem.a.cols, problem.b.rows, problem.b.cols, BatchedTraits::kBytesPerWarp);
}

/// The groups are as large as fit, unless that would leave some of the `wave` blocks that run at once without one.
inline int count_groups(const Problem& problem, const Config& config, int wave) {
  const auto batches = static_cast<int>(problem.d.batch_count);
  return ceil_div(batches, lesser(matrices_that_fit(problem, config), ceil_div(batches, wave)));
}

}  // namespace kukri::gemm::detail
