#include "cli/operands.hpp"

#include <algorithm>
#include <cmath>

#include <kukri/host/packed_weights.hpp>

#include "cli/inputs.hpp"
#include "cli/routine_operands.hpp"

namespace kukri::cli {
namespace {

constexpr int64_t kAlignment = 1024;

double bytes_of_one_set(const Case& gemm) {
  double bytes = 0;
  for (const Input& input : inputs_of(gemm)) bytes += input.rotates ? bytes_of(input.layout) : 0;
  return bytes;
}

int copies_to_rotate(double bytes, int most) {
  return static_cast<int>(std::min<double>(std::ceil(kRotationBytes / std::max(bytes, 1.0)), most));
}

/// Enough for a copy of each operand, either way round and with padded lines, and for both parts of a split one.
double bytes_to_repack(const Case& gemm) {
  const auto padded = [&](DataType type, int rows, int cols, int count) {
    const int64_t line = 128 / size_of(type);
    return bytes_of({type, round_up<int64_t>(rows, line), round_up<int64_t>(cols, line), Order::row_major, 0, count});
  };
  return (gemm.precision == Precision::f32x3 ? 3 : 1) * (padded(gemm.a.type, gemm.m, gemm.k, gemm.batch_count) +
                                                         padded(gemm.b.type, gemm.k, gemm.n, matrices_of_b(gemm)));
}

}  // namespace

double bytes_needed(const Case& gemm) {
  if (gemm.routine) return routine_bytes_needed(gemm);
  const double least = bytes_of_one_set(gemm) + bytes_of(layout_of_d(gemm)) + bytes_of(layout_of_reference(gemm));
  if (least > kMostBytes) return least;
  const std::optional<Case> peer = separate_peer_of(gemm);
  return static_cast<double>(place(gemm, nowhere()).bytes + (peer ? place(*peer, nowhere()).bytes : 0));
}

size_t largest_need(const std::vector<Case>& cases) {
  double bytes = 0;
  for (const Case& gemm : cases) bytes = std::max(bytes, bytes_needed(gemm));
  return static_cast<size_t>(bytes);
}

Operands place(const Case& gemm, void* base) {
  Operands operands;
  const auto take = [&](int64_t bytes) -> void* {
    char* const start = static_cast<char*>(base) + operands.bytes;
    operands.bytes += round_up(bytes, kAlignment);
    return start;
  };
  const auto ring = [&](const testing::MatrixLayout& layout, int count) {
    const int64_t stride = round_up(static_cast<int64_t>(bytes_of(layout)), kAlignment);
    return Ring{{take(count * stride), layout.type, layout.geometry()}, count, stride};
  };

  const double one_set = bytes_of_one_set(gemm);
  const int sets = copies_to_rotate(one_set, pace_of(gemm).most_calls);
  for (const Input& input : inputs_of(gemm)) operands.*input.ring = ring(input.layout, input.rotates ? sets : 1);
  operands.d = ring(layout_of_d(gemm), copies_to_rotate(bytes_of(layout_of_d(gemm)), sets));
  operands.reference = ring(layout_of_reference(gemm), 1).first;
  if (gemm.groups > 0) operands.ends = static_cast<int32_t*>(take(int64_t{sizeof(int32_t)} * gemm.groups));
  if (is_gated(gemm.epilogue.activation)) operands.ungated = take(2 * operands.d.stride);
  operands.verdict = take(kAlignment);
  const int64_t workspace_bytes = gemm.conv ? std::max(kCudnnWorkspaceBytes, gemm.workspace_bytes)
                                            : kPeerWorkspaceBytes + static_cast<int64_t>(bytes_to_repack(gemm));
  operands.workspace = {take(workspace_bytes), static_cast<size_t>(workspace_bytes)};
  if (sets * one_set < kRotationBytes) operands.eviction = take(kRotationBytes);
  return operands;
}

gemm::detail::Problem problem_of(const Case& gemm, const Operands& operands, int call, cudaStream_t stream) {
  const bool in_blocks = gemm.scales == Scales::block;
  const int side = in_blocks ? kScaleBlock : 0;
  const AnyConstView b = operands.b.at(call);
  const PackedWeights weights{b.data, gemm.k, gemm.n, b.batch_count, {.format = format_of(gemm)}};
  return {operands.a.at(call),
          is_packed(gemm) ? weights.view() : b,
          operands.d.at(call),
          {.alpha = gemm.alpha,
           .scale_a = {operands.scale_a.first, in_blocks ? 1 : 0, side},
           .scale_b = {operands.scale_b.first, side, side},
           .beta = gemm.beta,
           .c = operands.c.at(call),
           .bias = operands.bias.first,
           .activation = gemm.epilogue.activation,
           .groups = {.kind = gemm.groups > 0 ? Grouping::rows : Grouping::none,
                      .sizes = operands.ends,
                      .zero_unused = true},  // As Python does for a new result.
           .packing = weights.packing,
           .precision = gemm.precision,
           .workspace = operands.workspace,
           .stream = stream}};
}

gemm::detail::Problem outline_of(const Case& gemm) { return problem_of(gemm, place(gemm, nowhere()), 0, nullptr); }

TensorGeometry geometry_of(const ConvShape& shape, const Extents& extents, int dimensions) {
  const PerAxis size = per_axis(extents.size, dimensions);
  return shape.channels_first ? channels_first<void>(nullptr, extents.count, extents.channels, size)
                              : channels_last<void>(nullptr, extents.count, size, extents.channels);
}

conv::detail::Problem convolution_of(const Case& gemm, const Operands& operands, int call, cudaStream_t stream,
                                     int dimensions) {
  const ConvShape& shape = gemm.conv.value();
  const int seen = std::max(dimensions, shape.dimensions);
  const auto tensor = [&](const Ring& ring, const Extents& extents) {
    return AnyTensor(ring.at(call).data, ring.first.type, geometry_of(shape, extents, seen));
  };
  return {shape.pass,
          tensor(operands.a, shape.a()),
          tensor(operands.b, shape.b()),
          tensor(operands.d, shape.d()),
          shape.convolution(seen),
          {.bias = operands.bias.first,
           .activation = gemm.epilogue.activation,
           .precision = gemm.precision,
           .workspace = operands.workspace,
           .stream = stream}};
}

conv::detail::Problem convolution_outline_of(const Case& gemm) {
  return convolution_of(gemm, place(gemm, nowhere()), 0, nullptr);
}

}  // namespace kukri::cli
