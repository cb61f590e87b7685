#include <cmath>

#include "runtime/exec/matrix_checks.hpp"
#include "runtime/ops/quantization/quantizer.hpp"

namespace kukri::runtime {
namespace {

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

Status check_origin(const Quantize& call) {
  constexpr StatusCode kInvalid = StatusCode::invalid_argument;
  const bool activates = call.activation != Activation::none;
  if (call.activation > Activation::geglu_tanh)
    return Status::error(kInvalid, "activation is %d: it must be an Activation", static_cast<int>(call.activation));
  if (is_gated(call.activation) && call.x.cols % 2 != 0)
    return Status::error(kInvalid, "x has %ld columns: %s needs an even number", call.x.cols, name_of(call.activation));
  if (call.dy.present() && !activates) return Status::error(kInvalid, "dy is given: it needs an activation");
  if (call.norm_weight.present() && activates)
    return Status::error(kInvalid, "norm_weight and an activation are given: a call takes one of them");
  if (call.norm_weight.present() && (!std::isfinite(call.eps) || call.eps < 1e-30))
    return Status::error(kInvalid, "eps is %g: it must be finite, and at least 1e-30", call.eps);
  const bool has_one_scale = call.block_rows == Quantize::kAll && call.block_cols == Quantize::kAll;
  if (call.amax.present() && !(has_one_scale && is_fp8(call.values.type)))
    return Status::error(kInvalid, "amax is given: it needs FP8 values, with one scale for the whole matrix");
  return {};
}

/// One matrix may serve all batches.
AnyConstView for_each_batch(const AnyConstView& view, const Quantize& call) {
  return view.present() && view.batch_count == 1 ? view.batched(call.x.batch_count, 0) : view;
}

}  // namespace

Status Quantizer::check(const Problem& problem) {
  const Quantize& call = problem.call;
  KUKRI_TRY(check_settings(call));
  KUKRI_TRY(check_origin(call));
  const auto [m, n] = std::pair(call.x.rows, quantized_cols(call));
  const auto down = [&](int64_t extent) { return count_blocks(extent, call.block_rows); };
  const auto across = [&](int64_t extent) { return count_blocks(extent, call.block_cols); };
  const DataType narrow = call.values.type;
  const bool alone = !call.transposed_values.present() && !call.transposed_scales.present();
  const MatrixArgument arguments[] = {
      {"x", call.x, m, call.x.cols, call.x.type},
      {"dy", call.dy, m, is_gated(call.activation) ? n / 2 : n, call.x.type, false, true},
      {"norm_weight", for_each_batch(call.norm_weight, call), 1, n, call.x.type, false, true},
      {"amax", for_each_batch(call.amax, call), 1, 1, DataType::f32, false, true},
      {"values", call.values, m, n, narrow, true},
      {"scales", call.scales, down(m), across(n), DataType::f32, true},
      {"transposed_values", call.transposed_values, n, m, narrow, true, alone},
      {"transposed_scales", call.transposed_scales, down(n), across(m), DataType::f32, true, alone}};
  return check_matrices(arguments, problem.execution.workspace, call.x.batch_count);
}

}  // namespace kukri::runtime
