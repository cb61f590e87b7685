#include "cli/case.hpp"

namespace kukri::cli {
namespace {

/// Python's default wherever that is valid, so that `kukri compile` serves a call that names no out_dtype.
DataType usual_output(const Case& gemm) {
  if (is_fp8(gemm.a.type)) return DataType::bf16;
  if (!is_int8(gemm.a.type)) return gemm.a.type;
  if (gemm.scales != Scales::none) return DataType::f32;
  return gemm.epilogue.activation <= Activation::relu ? DataType::s32 : DataType::bf16;
}

}  // namespace

Case Draft::completed() const {
  Case whole = gemm;
  whole.b.type = b_type.value_or(gemm.a.type);
  whole.scales = scales.value_or(is_fp8(gemm.a.type) ? Scales::tensor : Scales::none);
  whole.d = d.value_or(c.value_or(Operand{usual_output(whole)}));
  whole.c = c.value_or(whole.d);
  if (gemm.epilogue.residual && gemm.beta == 0) whole.beta = 1;
  if (!is_packed(gemm)) whole.weights = {};
  return whole;
}

Case plain_of(Case gemm) {
  gemm.a.order = gemm.d.order = Order::row_major;
  gemm.b.order = Order::column_major;
  gemm.c = gemm.d;
  gemm.beta = 0;
  if (gemm.scales != Scales::none) gemm.scales = Scales::tensor;
  gemm.epilogue = {};
  gemm.weights = {};
  gemm.groups = 0;
  gemm.peer = PeerKind::cublaslt;
  return gemm;
}

std::optional<Case> separate_peer_of(Case gemm) {
  if (gemm.peer == PeerKind::plain) return plain_of(gemm);
  if (!is_packed(gemm)) return std::nullopt;
  gemm.weights = {};
  return gemm;
}

WeightFormat format_of(const Case& gemm) {
  if (!is_packed(gemm)) return {};
  const auto [bits, group_size, zero_points] = gemm.weights;
  return {bits, group_size == 0 ? WeightFormat::kBlockDepth : group_size, zero_points,
          gemm.a.type == DataType::bf16 ? DataType::bf16 : DataType::f16};
}

DataType bias_type(const Case& gemm) {
  const DataType d = gemm.d.type;
  if (is_int8(d)) return DataType::f32;
  return is_fp8(d) || (is_fp8(gemm.a.type) && d == DataType::f32) ? DataType::bf16 : d;
}

double operations_of(const Case& gemm) {
  if (gemm.conv) return 2 * gemm.conv->products();
  const double real = gemm.routine ? gemm.routine->operations() : 2.0 * gemm.m * gemm.n * gemm.k;
  return (is_complex(gemm.a.type) ? 4 : 1) * real * gemm.batch_count;
}

}  // namespace kukri::cli
