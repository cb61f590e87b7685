#include "runtime/ops/gemm/bias_gradient.hpp"

#include <algorithm>
#include <bit>

#include <kukri/gemm/column_sums_params.hpp>

namespace kukri::runtime {
namespace {

using gemm::detail::ColumnSumsParams;

AnyView allocate_rows(Context& context, int64_t rows, int64_t cols) {
  return context.allocate(DataType::f32, cols, rows).transposed();
}

/// A job reads whole lines of the cache, whichever way they run.
ColumnSumsParams params_for(const AnyConstView& input, const AnyView& sums) {
  const int64_t widest = input.row_stride == 1 ? 8 : 128 / size_of(input.type);
  return {input, sums, Divisor(static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(sums.cols, 8, widest))))};
}

void sum_columns(Context& context, const AnyConstView& input, const AnyView& sums) {
  static constexpr KernelTemplate kColumnSums{"gemm", "column_sums", "ColumnSums", "ColumnSumsParams"};
  context.launch(jit_kernel(kColumnSums, ColumnSumsParams::kLaunch), params_for(input, sums));
}

}  // namespace

BiasGradient::BiasGradient(Context& context, const Options& options, int parts)
    : context_(context), result_(options.bias_gradient) {
  if (result_.present() && parts > 0) partials_ = allocate_rows(context, parts, result_.cols);
}

Status BiasGradient::finish(const AnyConstView& b) const {
  if (!result_.present()) return {};
  AnyConstView rest = partials_.present() ? AnyConstView(partials_) : b;
  // Slices fill the GPU, as long as each thread has 32 rows.
  const ColumnSumsParams whole = params_for(rest, result_);
  const int64_t slices = std::min(ceil_div<int64_t>(4 * context_.target().sm_count, whole.jobs()),
                                  rest.rows * whole.width.value() / ColumnSumsParams::kThreads / 32);
  if (slices > 1) {
    const AnyView sums = allocate_rows(context_, slices, result_.cols);
    sum_columns(context_, std::exchange(rest, sums), sums);
  }
  sum_columns(context_, rest, result_);
  return context_.status();
}

}  // namespace kukri::runtime
