#include "cli/ops/gemm/operands.hpp"

#include <kukri/host/packed_weights.hpp>

namespace kukri::cli {
namespace {

using testing::MatrixLayout;

Distribution natural(DataType type) {
  if (!is_integer(type)) return {};
  // An s32 C or bias is about as large as the sums, as baselines need not agree on what overflows.
  const double range = is_int8(type) ? 0x1p8 : 0x1p21;
  const double least = type == DataType::u8 ? 0 : -range / 2;
  return Distribution::uniform(least - 0.5, least + range - 0.5);
}

MatrixLayout batch_of(const GemmShape& shape, const Operand& operand, int rows, int cols) {
  return {.type = operand.type, .rows = rows, .cols = cols, .order = operand.order, .batch_count = shape.batch_count};
}

Input b_of(const GemmShape& shape, const Distribution& values) {
  MatrixLayout layout = batch_of(shape, shape.b, shape.k, shape.n);
  if (is_packed(shape)) {
    layout = {DataType::u8, ceil_div<int64_t>(shape.n, WeightFormat::kPanelCols),
              format_of(shape).panel_bytes(shape.k)};
  }
  layout.batch_count = matrices_of_b(shape);
  return {&Operands::b, layout, is_packed(shape) ? natural(DataType::u8) : values, true};
}

/// Of A and of B. Those in blocks lie as cuBLASLt needs them: A's along M, and B's along K in multiples of 4.
std::pair<MatrixLayout, MatrixLayout> scale_layouts(const GemmShape& shape) {
  constexpr Order kColumn = Order::column_major;
  if (shape.scales == Scales::tensor) return {{.rows = 1, .cols = 1}, {.rows = 1, .cols = 1}};
  if (shape.scales == Scales::row)
    return {{.rows = shape.m, .cols = 1, .order = kColumn}, {.rows = 1, .cols = shape.n}};
  const auto deep = ceil_div<int64_t>(shape.k, kScaleBlock);
  const auto wide = ceil_div<int64_t>(shape.n, kScaleBlock);
  return {{.rows = shape.m, .cols = deep, .order = kColumn},
          {.rows = deep, .cols = wide, .order = kColumn, .leading = round_up<int64_t>(deep, 4)}};
}

/// Enough for a copy of each operand, either way round and with padded lines, and for the parts of a split one.
double bytes_to_repack(const GemmShape& shape) {
  const auto padded = [&](DataType type, int rows, int cols, int count) {
    const int64_t line = 128 / size_of(type);
    return bytes_of({type, round_up<int64_t>(rows, line), round_up<int64_t>(cols, line), Order::row_major, 0, count});
  };
  return (gemm::detail::suits(Precision::f32x3, shape.a.type) && shape.precision != Precision::tf32 ? 2 : 1) *
         (padded(shape.a.type, shape.m, shape.k, shape.batch_count) +
          padded(shape.b.type, shape.k, shape.n, matrices_of_b(shape)));
}

}  // namespace

Values values_of(const GemmShape& shape) {
  const Distribution one{.normal = false, .mean = 1, .deviation = 0};
  Values values{
      natural(shape.a.type), natural(shape.b.type), natural(shape.c.type), natural(bias_type(shape)), one, one};
  const auto root_mean_square = [](const Distribution& x) { return std::hypot(x.mean, x.deviation); };
  const double depth = shape.k;
  const double typical_sum = std::hypot(depth * values.a.mean * values.b.mean,
                                        std::sqrt(depth) * root_mean_square(values.a) * root_mean_square(values.b));
  const double gain = (is_int8(shape.d.type) && !is_gated(shape.epilogue.activation) ? 32 : 1) / typical_sum;
  if (shape.scales != Scales::none) {
    values.scale_a = Distribution::uniform(0.5, 1.5);
    values.scale_b = Distribution::uniform(0.5 * gain, 1.5 * gain);
  } else if (shape.epilogue != Epilogue{} && !is_integer(shape.a.type)) {
    values.a.deviation = values.b.deviation = std::sqrt(gain);
  }
  return values;
}

Arrays arrays_of(const GemmShape& shape) {
  const Values values = values_of(shape);
  std::vector<Input> inputs{{&Operands::a, batch_of(shape, shape.a, shape.m, shape.k), values.a, true},
                            b_of(shape, values.b)};
  if (shape.beta != 0) inputs.push_back({&Operands::c, batch_of(shape, shape.c, shape.m, shape.n), values.c, true});
  if (shape.scales != Scales::none) {
    const auto [of_a, of_b] = scale_layouts(shape);
    inputs.push_back({&Operands::scale_a, of_a, values.scale_a, false});
    inputs.push_back({&Operands::scale_b, of_b, values.scale_b, false});
  }
  if (shape.epilogue.bias) inputs.push_back({&Operands::bias, {bias_type(shape), 1, shape.n}, values.bias, false});
  const Operand reference{is_complex(shape.a.type) ? DataType::c128 : DataType::f64, shape.d.order};
  return {inputs, batch_of(shape, shape.d, shape.m, columns_of_d(shape)), batch_of(shape, reference, shape.m, shape.n),
          kCublasWorkspaceBytes + bytes_to_repack(shape), shape.groups};
}

RandomScales random_scales(const GemmShape& shape) {
  return {{format_of(shape), shape.k, shape.n, matrices_of_b(shape), shape.a.type},
          shape.weights.group_size == 0,
          values_of(shape).b.deviation};
}

std::vector<int32_t> ends_of_groups(const GemmShape& shape) {
  constexpr uint64_t kSeed = 100;
  const Distribution places = Distribution::uniform(0, shape.m + 1.0);
  std::vector<int32_t> ends(shape.groups, shape.m);
  for (int cut = 1; cut < shape.groups; ++cut) ends[cut] = static_cast<int32_t>(places.draw(kSeed, cut).re);
  std::ranges::sort(ends);
  return ends;
}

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
  const WeightFormat format = format_of(shape);
  const PackedWeights weights{b.data, shape.k, shape.n, b.batch_count, {format.version(), format}};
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
