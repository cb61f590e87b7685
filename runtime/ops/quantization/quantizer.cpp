#include "runtime/ops/quantization/quantizer.hpp"

#include <kukri/host/tensor_map.hpp>
#include <kukri/quantization.hpp>
#include <kukri/quantization/params.hpp>

#include "runtime/exec/matrix_checks.hpp"

namespace kukri {
namespace runtime {
namespace {

using quantization::detail::kRun;
using quantization::detail::Output;

Status check_settings(const Quantize& call) {
  using enum DataType;
  if (call.x.type != f16 && call.x.type != bf16 && call.x.type != f32)
    return Status::error(StatusCode::unsupported, "x is %s: it must be f16, bf16 or f32", name_of(call.x.type));
  if (call.values.present() && !is_fp8(call.values.type) && call.values.type != s8)
    return Status::error(StatusCode::unsupported, "values is %s: it must be e4m3, e5m2 or s8",
                         name_of(call.values.type));
  const auto is_long = [](int side) { return side == Quantize::kAll || side == Quantize::kBlock; };
  const auto [rows, cols] = std::pair(call.block_rows, call.block_cols);
  if (is_long(rows) ? cols == 1 || cols == rows : rows == 1 && is_long(cols)) return {};
  return Status::error(
      StatusCode::invalid_argument,
      "a block is %d x %d: it must be 1 x 0, 0 x 1, 0 x 0, 1 x 128, 128 x 1 or 128 x 128, where 0 is all", rows, cols);
}

/// Whether each whole run along a row is contiguous, and lies at a multiple of `bytes`.
bool has_aligned_runs(const AnyConstView& view, int bytes) {
  const auto steps = [&](int64_t count, int64_t stride) {
    return count <= 1 || stride * size_of(view.type) % bytes == 0;
  };
  return view.col_stride == 1 && reinterpret_cast<uintptr_t>(view.data) % bytes == 0 &&
         steps(view.rows, view.row_stride) && steps(view.batch_count, view.batch_stride);
}

/// A vector counts as a row or a column by its shape, so that the kernel does not depend on the number of rows.
bool lies_in_rows(const AnyConstView& view) {
  return view.rows == 1 || (view.cols != 1 && kukri::detail::order_of(view) == Order::row_major);
}

Output output_of(const AnyView& values, const AnyView& scales, const Quantize& call, bool transposes) {
  Output output{values, scales, call.block_rows, call.block_cols};
  if (transposes) output = {values.transposed(), scales.transposed(), call.block_cols, call.block_rows};
  output.by_rows = lies_in_rows(output.values);
  output.aligned = has_aligned_runs(output.by_rows ? output.values : output.values.transposed(), kRun);
  return output;
}

quantization::detail::Params params_of(const Quantize& call) {
  const bool turns = !lies_in_rows(call.x);
  const AnyConstView x = turns ? call.x.transposed() : call.x;
  return {.x = x,
          .aligned = has_aligned_runs(x, 16),
          .outputs = {output_of(call.values, call.scales, call, turns),
                      output_of(call.transposed_values, call.transposed_scales, call, !turns)},
          .count = call.transposed_values.present() || call.transposed_scales.present() ? 2 : 1,
          .power_of_two = call.power_of_two};
}

/// Gives each output its maxima.
void measure(Context& context, quantization::detail::TileParams& params) {
  using quantization::detail::ClearParams;
  static constexpr KernelTemplate kClear{"quantization", "tiles", "ClearKernel", "ClearParams"};
  static constexpr KernelTemplate kMeasure{"quantization", "tiles", "MeasureKernel", "TileParams"};
  const auto size = [](const Output& each) { return each.scales.batch_count * each.scales.rows * each.scales.cols; };
  const int64_t count = size(params.outputs[0]) + size(params.outputs[1]);
  auto* const maxima = static_cast<uint32_t*>(context.allocate(DataType::s32, count, 1).data);
  params.outputs[0].maxima = maxima;
  params.outputs[1].maxima = maxima + size(params.outputs[0]);
  context.launch(jit_kernel(kClear, ClearParams::kLaunch), ClearParams{maxima, count});
  context.launch(jit_kernel(kMeasure, params.kLaunch, params.x.type), params);
}

}  // namespace

Status Quantizer::check(const Problem& problem) {
  const Quantize& call = problem.call;
  KUKRI_TRY(check_settings(call));
  const auto [m, n] = std::pair(call.x.rows, call.x.cols);
  const auto down = [&](int64_t extent) { return count_blocks(extent, call.block_rows); };
  const auto across = [&](int64_t extent) { return count_blocks(extent, call.block_cols); };
  const DataType narrow = call.values.type;
  const bool alone = !call.transposed_values.present() && !call.transposed_scales.present();
  const MatrixArgument arguments[] = {
      {"x", call.x, m, n, call.x.type},
      {"values", call.values, m, n, narrow, true},
      {"scales", call.scales, down(m), across(n), DataType::f32, true},
      {"transposed_values", call.transposed_values, n, m, narrow, true, alone},
      {"transposed_scales", call.transposed_scales, down(n), across(m), DataType::f32, true, alone}};
  return check_matrices(arguments, problem.execution.workspace, call.x.batch_count);
}

/// A thread of the row kernel gets about two runs.
Status Quantizer::choose(const Problem& problem, const DeviceInfo& /*target*/, Config& config) {
  const quantization::detail::Params params = params_of(problem.call);
  const Output& only = params.outputs[0];
  const bool takes_rows =
      params.count == 1 && only.by_rows && only.block_rows == 1 && only.block_cols == Quantize::kAll;
  const int64_t runs = params.x.cols / kRun;
  config.row_threads = !takes_rows ? 0 : (runs <= 64 ? 32 : (runs <= 384 ? 128 : 256));
  return {};
}

Status Quantizer::enqueue(Context& context, const Problem& problem, const Config& config) {
  using quantization::detail::RowParams;
  using quantization::detail::TileParams;
  static constexpr KernelTemplate kRows{"quantization", "rows", "RowKernel", "RowParams"};
  static constexpr KernelTemplate kTiles{"quantization", "tiles", "TileKernel", "TileParams"};
  const DataType type = problem.call.x.type;
  const DataType narrow = problem.call.values.type;
  if (const int threads = config.row_threads; threads != 0) {
    context.launch(jit_kernel(kRows, RowParams::launch(threads), threads, type, narrow),
                   RowParams{params_of(problem.call)});
  } else {
    TileParams params{params_of(problem.call)};
    if (params.outputs[0].spans_tiles()) measure(context, params);
    context.launch(jit_kernel(kTiles, TileParams::kLaunch, type, narrow), params);
  }
  return context.status();
}

}  // namespace runtime

Status quantize(const Quantize& call, const Execution& execution) {
  return runtime::run<runtime::Quantizer>({call, execution});
}

Status quantize_workspace(const Quantize& call, const Execution& execution, size_t& bytes) {
  return runtime::prepare<runtime::Quantizer>({call, execution}, false, bytes);
}

Status prepare_quantize(const Quantize& call, const Execution& execution, size_t& workspace_bytes) {
  return runtime::prepare<runtime::Quantizer>({call, execution}, true, workspace_bytes);
}

}  // namespace kukri
