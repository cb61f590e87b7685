#include "runtime/ops/quantization/quantizer.hpp"

#include <kukri/host/tensor_map.hpp>
#include <kukri/quantization.hpp>
#include <kukri/quantization/params.hpp>

namespace kukri {
namespace runtime {
namespace {

using quantization::detail::kRun;
using quantization::detail::Origin;
using quantization::detail::Output;
using quantization::detail::RowParams;
using quantization::detail::TileParams;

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

Origin origin_of(const Quantize& call) {
  return {call.x.type, call.activation, call.dy.present(), call.norm_weight.present()};
}

/// Its only matrix serves all batches, if it has one.
AnyConstView broadcast(AnyConstView view) {
  if (view.batch_count == 1) view.batch_stride = 0;
  return view;
}

quantization::detail::Params params_of(const Quantize& call) {
  const bool turns = origin_of(call) == Origin{call.x.type} && !lies_in_rows(call.x);
  const AnyConstView x = turns ? call.x.transposed() : call.x;
  quantization::detail::Params params{
      .cols = turns ? x.cols : quantized_cols(call),
      .aligned = true,
      .eps = call.eps,
      .outputs = {output_of(call.values, call.scales, call, turns),
                  output_of(call.transposed_values, call.transposed_scales, call, !turns)},
      .count = call.transposed_values.present() || call.transposed_scales.present() ? 2 : 1,
      .power_of_two = call.power_of_two};
  AnyConstView* next = params.inputs;
  const auto add = [&](const AnyConstView& input) {
    *next++ = input;
    params.aligned = params.aligned && has_aligned_runs(input, 16);
  };
  const int64_t width = is_gated(call.activation) ? x.cols / 2 : x.cols;
  add(x.block(0, 0, x.rows, width));
  if (is_gated(call.activation)) add(x.block(0, width, x.rows, width));
  if (call.dy.present()) add(call.dy);
  if (call.norm_weight.present()) {
    AnyConstView weight = broadcast(call.norm_weight);
    weight.row_stride = 0;
    add(weight);
  }
  return params;
}

/// A thread gets about two runs.
int threads_for_row(int64_t cols) {
  const int64_t runs = cols / kRun;
  return runs <= 64 ? 32 : (runs <= 384 ? 128 : 256);
}

void find_norm_factors(Context& context, TileParams& params, DataType type) {
  static constexpr KernelTemplate kFactors{"quantization", "rows", "NormFactorKernel", "RowParams"};
  const int threads = threads_for_row(params.cols);
  params.factors = static_cast<float*>(context.allocate(DataType::f32, params.batches() * params.rows(), 1).data);
  context.launch(jit_kernel(kFactors, RowParams::launch(threads), threads, type), RowParams{params});
}

/// Gives each output its maxima, and compares any fingerprints.
void measure(Context& context, TileParams& params, const Origin& origin) {
  using quantization::detail::ClearParams;
  static constexpr KernelTemplate kClear{"quantization", "tiles", "ClearKernel", "ClearParams"};
  static constexpr KernelTemplate kMeasure{"quantization", "tiles", "MeasureKernel", "TileParams"};
  const auto size = [](const Output& each) { return each.scales.batch_count * each.scales.rows * each.scales.cols; };
  const int64_t count = TileParams::kFlags + size(params.outputs[0]) + size(params.outputs[1]);
  params.changed = static_cast<uint32_t*>(context.allocate(DataType::s32, count, 1).data);
  params.outputs[0].maxima = params.changed + TileParams::kFlags;
  params.outputs[1].maxima = params.outputs[0].maxima + size(params.outputs[0]);
  context.launch(jit_kernel(kClear, ClearParams::kLaunch), ClearParams{params.changed, count});
  context.launch(jit_kernel(kMeasure, TileParams::kLaunch, origin), params);
}

}  // namespace

int64_t fingerprint_words(int64_t batches, int64_t rows, int64_t cols) {
  return batches * TileParams::tiles_in(rows) * TileParams::tiles_in(cols) * TileParams::kWarps * 2;
}

Status Quantizer::choose(const Problem& problem, const DeviceInfo& /*target*/, Config& config) {
  const quantization::detail::Params params = params_of(problem.call);
  const Output& only = params.outputs[0];
  const bool takes_rows =
      params.count == 1 && only.by_rows && only.block_rows == 1 && only.block_cols == Quantize::kAll;
  config.row_threads = takes_rows ? threads_for_row(params.cols) : 0;
  return {};
}

Status Quantizer::enqueue(Context& context, const Problem& problem, const Config& config) {
  static constexpr KernelTemplate kRows{"quantization", "rows", "RowKernel", "RowParams"};
  static constexpr KernelTemplate kTiles{"quantization", "tiles", "TileKernel", "TileParams"};
  const Quantize& call = problem.call;
  const Origin origin = origin_of(call);
  if (const int threads = config.row_threads; threads != 0) {
    context.launch(jit_kernel(kRows, RowParams::launch(threads), threads, origin, call.values.type),
                   RowParams{params_of(call)});
  } else {
    TileParams params{params_of(call), broadcast(call.amax), static_cast<uint64_t*>(problem.fingerprints.data)};
    if (origin.normalises) find_norm_factors(context, params, origin.type);
    if (params.outputs[0].spans_tiles() && !call.amax.present()) measure(context, params, origin);
    context.launch(jit_kernel(kTiles, TileParams::kLaunch, origin, call.values.type), params);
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
