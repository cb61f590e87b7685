// The kernels and the workspace for every number of rows in a range.
#include <algorithm>
#include <mutex>

#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/support/parallel.hpp"

namespace kukri::runtime {
namespace {

/// Each M is planned, since the cost model may change its mind at any of them. This many take some seconds.
constexpr int64_t kMaxRange = 1 << 20;
constexpr int64_t kRowsPerTurn = 256;

/// The view's first rows where they are, and packed anew if that gives other strides.
std::vector<Geometry> ways_to_shorten(const Geometry& view, int64_t rows) {
  const auto span = [](const Geometry& matrix) {
    return std::max(__int128_t{matrix.rows} * matrix.row_stride, __int128_t{matrix.cols} * matrix.col_stride);
  };
  const Geometry in_place = view.resized(rows, view.cols);
  Geometry packed = in_place;
  if (view.row_stride == 1 && view.col_stride == view.rows) packed.col_stride = rows;
  if (view.batch_count > 1 && view.batch_stride == span(view)) packed.batch_stride = static_cast<int64_t>(span(packed));
  if (packed.col_stride == view.col_stride && packed.batch_stride == view.batch_stride) return {in_place};
  return {in_place, packed};
}

void add(Requirements& total, const Requirements& more) {
  for (const JitKernel* const kernel : more.kernels) total.add(*kernel);
  if (more.workspace.bytes() > total.workspace.bytes()) total.workspace = more.workspace;
}

/// Rows that shrink with D's. Only under a gather or a scatter are there more or fewer of them.
int64_t in_proportion(int64_t count, const gemm::detail::Problem& largest, int64_t rows) {
  return largest.d.rows == 0 ? count : ceil_div(count * rows, largest.d.rows);
}

/// The other terms with more than one row are either all packed anew, or none.
Options shortened(const gemm::detail::Problem& largest, int64_t rows, bool packed) {
  Options options = largest.options;
  const auto shorten = [&](Geometry& view) {
    if (view.rows <= 1) return;
    const std::vector<Geometry> ways = ways_to_shorten(view, in_proportion(view.rows, largest, rows));
    view = packed ? ways.back() : ways.front();
  };
  for (Geometry* const view :
       std::initializer_list<Geometry*>{&options.scale_a.values, &options.c, &options.bias, &options.pre_activation})
    shorten(*view);
  for (NamedOperand& operand : options.epilogue.operands) shorten(operand.values);
  for (ExpressionOutput& output : options.epilogue.outputs) {
    if (output.reduction == Reduction::none) {
      shorten(output.values);
    } else {
      output.values.rows = ceil_div<int64_t>(rows, gemm::detail::block_of(output).rows);
    }
  }
  if (largest.reorders_rows()) options.groups.rows = in_proportion(options.groups.rows, largest, rows);
  return options;
}

Status add_calls(const gemm::detail::Problem& largest, int64_t rows, const DeviceInfo& target, Requirements& total) {
  gemm::detail::Problem problem = largest;
  for (const Geometry& a : ways_to_shorten(largest.a, in_proportion(largest.a.rows, largest, rows))) {
    for (const bool packed : {false, true}) {
      for (const Geometry& d : ways_to_shorten(largest.d, rows)) {
        static_cast<Geometry&>(problem.a) = a;
        problem.options = shortened(largest, rows, packed);
        static_cast<Geometry&>(problem.d) = d;
        Plan<Matmul> plan;
        KUKRI_TRY(find_plan<Matmul>(problem, target, plan));
        add(total, plan);
      }
    }
  }
  return {};
}

}  // namespace

Status find_requirements_of_rows(const gemm::detail::Problem& largest, int64_t min_rows, const DeviceInfo& target,
                                 Requirements& needed) {
  needed = {};
  const int64_t max_rows = largest.d.rows;
  if (min_rows < 0 || min_rows > max_rows) {
    return Status::error(StatusCode::invalid_argument, "min_rows is %ld: it must be from 0 to D's %ld rows", min_rows,
                         max_rows);
  }
  if (max_rows - min_rows > kMaxRange) {
    return Status::error(StatusCode::unsupported,
                         "min_rows is %ld and D has %ld rows: they may be %ld apart at most, so prepare it in parts",
                         min_rows, max_rows, kMaxRange);
  }
  std::mutex mutex;
  return in_parallel(ceil_div(max_rows - min_rows + 1, kRowsPerTurn), [&](size_t turn) -> Status {
    const int64_t first = min_rows + (static_cast<int64_t>(turn) * kRowsPerTurn);
    Requirements found;
    for (int64_t rows = first; rows < first + kRowsPerTurn && rows <= max_rows; ++rows) {
      KUKRI_TRY(add_calls(largest, rows, target, found));
    }
    const std::scoped_lock lock(mutex);
    add(needed, found);
    return {};
  });
}

}  // namespace kukri::runtime
