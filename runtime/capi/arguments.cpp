#include "runtime/capi/arguments.hpp"

#include <cstdio>
#include <utility>

#include <kukri/host/operand.hpp>

namespace kukri::c_interface {
namespace {

/// It has no destructor, so a call from an exit handler is safe.
thread_local char last_error[4096];

Status read_scale(const char* name, const kukri_scale& given, Scale& scale) {
  scale = {{}, given.block_rows, given.block_cols};
  return read_if_given(name, given.values, scale.values);
}

Status read_outputs(const kukri_options& given, Expression& expression) {
  if (given.output_count < 0 || given.output_count > Expression::kMaxOutputs) {
    return Status::error(kInvalid, "options.output_count is %d: it must be from 0 to %d", given.output_count,
                         Expression::kMaxOutputs);
  }
  for (int i = 0; i < given.output_count; ++i) {
    KUKRI_TRY(require("options.outputs", given.outputs));
    const auto& [text, values, reduction, block_rows, block_cols] = given.outputs[i];
    ExpressionOutput& output = expression.outputs[i] = {text, {}, {}, block_rows, block_cols};
    KUKRI_TRY(require("an output's text", text));
    KUKRI_TRY(read_matrix("an output's values", values, output.values));
    KUKRI_TRY(read_choice("an output's reduction", "KUKRI_REDUCTION_", reduction, Reduction::max, output.reduction));
  }
  return {};
}

Status read_expression(const kukri_options& given, Expression& expression) {
  if (given.operand_count < 0 || given.operand_count > Expression::kMaxOperands) {
    return Status::error(kInvalid, "options.operand_count is %d: it must be from 0 to %d", given.operand_count,
                         Expression::kMaxOperands);
  }
  expression.text = given.epilogue;
  for (int i = 0; i < given.operand_count; ++i) {
    KUKRI_TRY(require("options.operands", given.operands));
    const auto& [name, values] = given.operands[i];
    KUKRI_TRY(require("an operand's name", name));
    expression.operands[i].name = name;
    KUKRI_TRY(read_matrix(name, values, expression.operands[i].values));
  }
  expression.pairs = given.pairs != 0;
  return read_outputs(given, expression);
}

Status read_groups(const kukri_groups* given, Groups& groups) {
  if (given == nullptr) return {};
  kukri_groups known{};
  KUKRI_TRY(read_struct("options.groups", given, known));
  groups = {Grouping::none, known.sizes, known.gather, known.scatter, known.rows, known.zero_unused != 0};
  return read_choice("options.groups.kind", "KUKRI_GROUPING_", known.kind, Grouping::depth, groups.kind);
}

}  // namespace

kukri_status code_of(const Status& status) {
  if (!status.ok()) std::snprintf(last_error, sizeof last_error, "%s", status.message());
  return static_cast<kukri_status>(status.code());
}

Status require(const char* name, const void* pointer) {
  return pointer != nullptr ? Status{} : Status::error(kInvalid, "%s is NULL: it must point to host memory", name);
}

Status read_type(const char* name, int64_t number, DataType& type) {
  using enum DataType;
  constexpr std::pair<int32_t, DataType> kTypes[] = {
      {KUKRI_F16, f16}, {KUKRI_BF16, bf16}, {KUKRI_F32, f32}, {KUKRI_F64, f64}, {KUKRI_E4M3, e4m3}, {KUKRI_E5M2, e5m2},
      {KUKRI_S8, s8},   {KUKRI_U8, u8},     {KUKRI_S32, s32}, {KUKRI_C64, c64}, {KUKRI_C128, c128}};
  for (const auto& [known, meaning] : kTypes) {
    type = meaning;
    if (number == known) return {};
  }
  return Status::error(StatusCode::unsupported,
                       "%s has type %ld: it must be KUKRI_ followed by F16, BF16, F32, F64, E4M3, E5M2, S8, U8, S32, "
                       "C64 or C128, or the cudaDataType of one of those",
                       name, number);
}

Status read_scalar(const char* name, const kukri_scalar* given, Scalar& scalar) {
  if (given == nullptr) return {};
  scalar = {given->real, given->imag};
  if (given->on_device == nullptr) return {};
  if (!scalar.is(0)) {
    return Status::error(kInvalid, "%s is (%g, %g) and also on the device at %p: set only one of the two", name,
                         given->real, given->imag, given->on_device);
  }
  DataType type{};
  KUKRI_TRY(read_type(name, given->type, type));
  scalar = {given->on_device, type};
  return {};
}

Status read_weights(const char* name, const kukri_packed_weights* given, PackedWeights& weights) {
  kukri_packed_weights known{};
  KUKRI_TRY(read_struct(name, given, known));
  weights = {known.data,
             known.rows,
             known.cols,
             known.count,
             {known.version, {known.bits, known.group, known.zero_points != 0}}};
  KUKRI_TRY(read_type(name, known.scale_type, weights.packing.format.scale_type));
  if (known.encoding < 0 || known.encoding > static_cast<int64_t>(Encoding::nf4))
    return Status::error(kInvalid, "%s has the encoding %ld: it must be from 0 to 3", name, known.encoding);
  weights.packing.format.encoding = static_cast<Encoding>(known.encoding);
  weights.packing.scale_beyond_f16 = static_cast<float>(known.scale_beyond_f16);
  KUKRI_TRY(detail::check_format(weights.packing));
  KUKRI_TRY(detail::check_geometry(name, weights.view()));
  const __int128_t packed = __int128_t{known.count} * weights.packing.format.matrix_bytes(known.rows, known.cols);
  const __int128_t bytes = packed + (known.permuted != 0 ? known.rows * sizeof(int32_t) : 0);
  if (bytes != known.bytes) {
    return Status::error(kInvalid,
                         "%s has %lu bytes, and its other fields describe %.0f: keep them as they were packed", name,
                         known.bytes, static_cast<double>(bytes));
  }
  if (known.permuted != 0) {
    // Weights that are yet to be allocated still have a permutation.
    weights.packing.permutation =
        reinterpret_cast<const int32_t*>(reinterpret_cast<uintptr_t>(known.data) + static_cast<uintptr_t>(packed));
  }
  return {};
}

Status read_options(const kukri_options* given, gemm::detail::Problem& problem) {
  if (given == nullptr) return {};
  Options& options = problem.options;
  kukri_options known{};
  KUKRI_TRY(read_struct("options", given, known));
  KUKRI_TRY(read_scalar("alpha", known.alpha, options.alpha));
  KUKRI_TRY(read_scale("scale_a", known.scale_a, options.scale_a));
  KUKRI_TRY(read_scale("scale_b", known.scale_b, options.scale_b));
  KUKRI_TRY(read_scalar("beta", known.beta, options.beta));
  if (!options.beta.is(0) || !options.beta.given()) KUKRI_TRY(read_if_given("C", known.c, options.c));
  KUKRI_TRY(read_if_given("bias", known.bias, options.bias));
  KUKRI_TRY(read_if_given("pre_activation", known.pre_activation, options.pre_activation));
  KUKRI_TRY(read_choice("options.activation", "KUKRI_ACTIVATION_", known.activation, Activation::geglu_tanh,
                        options.activation));
  if (known.clamp_low != nullptr) options.clamp.low = *known.clamp_low;
  if (known.clamp_high != nullptr) options.clamp.high = *known.clamp_high;
  KUKRI_TRY(read_expression(known, options.epilogue));
  options.amax = known.amax;
  KUKRI_TRY(read_scalar("scale_d", known.scale_d, options.scale_d));
  KUKRI_TRY(read_if_given("bias_gradient", known.bias_gradient, options.bias_gradient));
  KUKRI_TRY(read_if_given("b_right", known.b_right, options.b_right));
  KUKRI_TRY(read_groups(known.groups, options.groups));
  if (known.packed_b != nullptr) {
    PackedWeights weights;
    KUKRI_TRY(read_weights("options.packed_b", known.packed_b, weights));
    problem.b = weights.view();
    options.packing = weights.packing;
  }
  options.batch_invariant = known.batch_invariant != 0;
  options.max_sms = known.max_sms;
  options.workspace = {known.workspace, known.workspace_bytes};
  options.stream = known.stream;
  return read_choice("options.precision", "KUKRI_PRECISION_", known.precision, Precision::fma, options.precision);
}

}  // namespace kukri::c_interface

const char* kukri_last_error() { return kukri::c_interface::last_error; }
