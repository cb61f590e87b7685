#include "cli/ops/gemm/operands.hpp"

#include <kukri/host/packed_weights.hpp>

namespace kukri::cli {

Operands place(const Arrays& arrays, Arena& arena, const Setup& setup) {
  Operands operands;
  double one_set = 0;
  for (const Input& input : arrays.inputs) one_set += input.rotates ? bytes_of(input.layout) : 0;
  const int sets = setup.sets_to_rotate(one_set);
  for (const Input& input : arrays.inputs) operands.*input.buffer = arena.take(input.layout, input.rotates ? sets : 1);
  operands.d = arena.take_output(arrays.d, std::min(setup.sets_to_rotate(bytes_of(arrays.d)), sets));
  operands.reference = arena.take(arrays.reference).first;
  if (arrays.groups > 0)
    operands.ends = static_cast<int32_t*>(arena.take({DataType::s32, 1, arrays.groups}).first.data);
  if (arrays.reference.cols != arrays.d.cols)
    operands.ungated = arena.take(2.0 * static_cast<double>(operands.d.stride));
  operands.verdict = arena.take(Arena::kAlignment);
  if (setup.device.emulated) return operands;
  operands.workspace = arena.take_workspace(arrays.workspace_bytes);
  if (sets * one_set < kRotationBytes) operands.eviction = arena.take(kRotationBytes);
  return operands;
}

Operands placeholders_for(const Arrays& arrays) {
  Arena arena;
  return place(arrays, arena, {});
}

runtime::Matmul::Problem problem_of(const GemmShape& shape, const Operands& operands, int call, cudaStream_t stream) {
  const bool in_blocks = shape.scales == Scales::block;
  const int side = in_blocks ? kScaleBlock : 0;
  const AnyConstView b = operands.b.at(call);
  const PackedWeights weights{b.data, shape.k, shape.n, b.batch_count, {.format = format_of(shape)}};
  return {operands.a.at(call),
          is_packed(shape) ? weights.view() : b,
          operands.d.at(call),
          {.alpha = shape.alpha,
           .scale_a = {operands.scale_a.first, in_blocks ? 1 : 0, side},
           .scale_b = {operands.scale_b.first, side, side},
           .beta = shape.beta,
           .c = operands.c.at(call),
           .bias = operands.bias.first,
           .activation = shape.epilogue.activation,
           .groups = {.kind = shape.groups > 0 ? Grouping::rows : Grouping::none,
                      .sizes = operands.ends,
                      .zero_unused = true},  // As Python does for a new result.
           .packing = weights.packing,
           .precision = shape.precision,
           .workspace = operands.workspace,
           .stream = stream}};
}

runtime::Matmul::Problem problem_of(const GemmShape& shape) {
  return problem_of(shape, placeholders_for(arrays_of(shape)), 0, nullptr);
}

}  // namespace kukri::cli
