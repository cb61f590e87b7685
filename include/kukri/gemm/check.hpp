// Whether a Problem makes sense. No kernel or GPU comes into it.
#pragma once

#include <kukri/gemm/check_operands.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/gemm/rule_set.hpp>
#include <kukri/gemm/spec.hpp>
#include <kukri/gemm/terms.hpp>
#include <kukri/host/operand.hpp>
#include <kukri/host/packed_weights.hpp>
#include <kukri/host/status.hpp>

namespace kukri::gemm::detail {

inline Status check_extents(const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  if (a.cols != b.rows) {
    return Status::error(StatusCode::invalid_argument,
                         "A is %ld x %ld and B is %ld x %ld: B needs as many rows as A has columns", a.rows, a.cols,
                         b.rows, b.cols);
  }
  const Groups& groups = options.groups;
  if (problem.reorders_rows() &&
      ((groups.gather == nullptr && a.rows != groups.rows) || (groups.scatter == nullptr && d.rows != groups.rows))) {
    return Status::error(StatusCode::invalid_argument,
                         "options.groups.rows is %ld, A has %ld and D has %ld: A needs as many without a gather, and D "
                         "without a scatter",
                         groups.rows, a.rows, d.rows);
  }
  const bool rows_differ = d.rows != a.rows && !problem.reorders_rows();
  if (problem.gated() && (rows_differ || 2 * d.cols != problem.cols())) {
    return Status::error(StatusCode::invalid_argument,
                         "D is %ld x %ld and the product of A and B is %ld x %ld: a gated epilogue needs an even "
                         "number of columns, and a D with half of them",
                         d.rows, d.cols, a.rows, problem.cols());
  }
  if (!problem.gated() && (rows_differ || d.cols != b.cols)) {
    return Status::error(StatusCode::invalid_argument, "D is %ld x %ld, but the product of A and B is %ld x %ld",
                         d.rows, d.cols, a.rows, b.cols);
  }
  KUKRI_TRY(check_batches("A", a, d));
  return check_batches("B", b, problem.results());
}

inline Status check_right_half(const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  const AnyConstView& right = options.b_right;
  if (!problem.gated() || problem.packed() || options.bias_gradient.present() || b.pointers != nullptr) {
    return Status::error(
        StatusCode::unsupported,
        "options.b_right needs a gated epilogue or pairs, and takes no packed weights, bias_gradient or "
        "array of pointers");
  }
  AnyConstView moved = right;
  moved.data = b.data;
  if (!same_elements(moved, b) || right.type != b.type || right.conjugate != b.conjugate) {
    return Status::error(
        StatusCode::invalid_argument,
        "options.b_right is %ld x %ld %s with strides %ld and %ld: in all but its address it must be like "
        "B, which is %ld x %ld %s with %ld and %ld",
        right.rows, right.cols, name_of(right.type), right.row_stride, right.col_stride, b.rows, b.cols,
        name_of(b.type), b.row_stride, b.col_stride);
  }
  KUKRI_TRY(check_geometry("B with options.b_right", b.resized(b.rows, problem.cols())));
  if (problem.empty() || problem.depth() == 0) return {};
  KUKRI_TRY(check_pointer("options.b_right", right));
  return check_apart("options.b_right", right, d);
}

inline Status check_groups(const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  const Groups& groups = options.groups;
  const bool unused = groups.kind == Grouping::none && groups.sizes != nullptr;
  if (groups.kind > Grouping::depth || unused || (problem.reorders_rows() && groups.kind != Grouping::rows)) {
    return Status::error(StatusCode::invalid_argument,
                         "options.groups.kind is %s: sizes need rows, slots or depth, and gather and scatter need rows",
                         name_of(groups.kind));
  }
  if (groups.kind == Grouping::none) return {};
  KUKRI_TRY(check_geometry("the grouped product", problem.results()));
  const AnyConstView single = groups.kind == Grouping::rows ? AnyConstView(d) : b;
  if (groups.kind != Grouping::slots && (a.batch_count != 1 || single.batch_count != 1)) {
    return Status::error(StatusCode::invalid_argument,
                         "A has %ld batches and %s has %ld: Grouping::%s cuts up one matrix of each", a.batch_count,
                         groups.kind == Grouping::rows ? "D" : "B", single.batch_count, name_of(groups.kind));
  }
  if (problem.empty()) return {};
  KUKRI_TRY(check_pointer("options.groups.sizes", per_row(groups.sizes, problem.results().batch_count)));
  for (const int32_t* const rows : {groups.gather, groups.scatter}) {
    if (rows != nullptr) KUKRI_TRY(check_pointer("options.groups.gather or scatter", per_row(rows, groups.rows)));
  }
  if (groups.gather != nullptr && terms_of(options).scale_a.role == Role::per_block) {
    return Status::error(StatusCode::unsupported,
                         "options.scale_a has blocks of %d rows: with a gather each row needs its own scales",
                         options.scale_a.block_rows);
  }
  return {};
}

inline Status check_packing(const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  const auto& [version, format, permutation, scale_beyond_f16] = options.packing;
  if (!problem.packed() && permutation == nullptr) return {};
  KUKRI_TRY(kukri::detail::check_format(options.packing));
  KUKRI_TRY(kukri::detail::check_range(options.packing, a.type));
  KUKRI_TRY(kukri::detail::check_expansion(format, a.type));
  const bool in_blocks = options.scale_a.block_cols == tile::detail::kScaleDepth;
  if (options.precision == Precision::f16_sums || problem.grouping() == Grouping::depth || in_blocks) {
    return Status::error(StatusCode::unsupported,
                         "B is packed weights, which take no Precision::f16_sums, no Grouping::depth, and no "
                         "options.scale_a in blocks along K");
  }
  if (size_of(a.type) == 1 && !options.scale_b.values.present()) {
    return Status::error(
        StatusCode::invalid_argument,
        "A is %s, to which each packed weight is rounded: pack scales that bring the weights into that "
        "type's range, and undo that with scale_b",
        name_of(a.type));
  }
  if (reinterpret_cast<uintptr_t>(b.data) % 16 != 0 || b.pointers != nullptr || b.row_stride != 0 ||
      b.col_stride != 0 || (b.batch_count > 1 && b.batch_stride != 1) ||
      b.batch_count * ceil_div<int64_t>(b.cols, WeightFormat::kPanelCols) > kMaxExtent) {
    return Status::error(StatusCode::invalid_argument,
                         "the packed weights are at %p: B must be PackedWeights::view() as it is, at a multiple of 16",
                         b.data);
  }
  if (problem.gated() && d.cols % WeightFormat::kPanelCols != 0) {
    return Status::error(StatusCode::unsupported,
                         "D has %ld columns: a gated activation on packed weights needs a multiple of 64", d.cols);
  }
  return permutation == nullptr ? Status{} : check_pointer("options.packing.permutation", per_row(permutation, b.rows));
}

inline Status check_expression(const Options& options) {
  const auto& [text, operands, outputs, pairs] = options.epilogue;
  constexpr StatusCode kInvalid = StatusCode::invalid_argument;
  if (text == nullptr && operands[0].name != nullptr)
    return Status::error(kInvalid, "options.epilogue has the operand '%s' but no text", operands[0].name);
  if (text == nullptr && (pairs || outputs[0].text != nullptr))
    return Status::error(kInvalid, "options.epilogue has pairs or outputs but no text: \"x\" leaves D as it is");
  if (pairs && is_gated(options.activation)) {
    return Status::error(kInvalid, "options.epilogue has pairs, and options.activation is %s, which uses them up",
                         name_of(options.activation));
  }
  bool ended = false;
  for (const ExpressionOutput& output : outputs) {
    ended = ended || output.text == nullptr;
    const bool in_blocks = output.block_rows != 0 || output.block_cols != 0;
    if (ended ? !output.values.present()
              : output.reduction <= Reduction::max && (output.reduction != Reduction::none || !in_blocks))
      continue;
    return Status::error(
        kInvalid,
        "options.epilogue.outputs[%d] has the reduction %s: it needs a text, as do those before it, and "
        "blocks need sum or max",
        static_cast<int>(&output - outputs), name_of(output.reduction));
  }
  if (outputs[0].text == nullptr) return {};
  int count = 0;
  for_each_operand(terms_of(options), options, [&](const auto&...) { ++count; });
  if (count <= epilogue::detail::OperandList::kCapacity) return {};
  return Status::error(
      StatusCode::unsupported,
      "the terms in device memory, and the operands and outputs of options.epilogue, are %d: 16 at most", count);
}

inline Status check_settings(const Problem& problem) {
  const Options& options = problem.options;
  const DataType in = problem.a.type;
  const Precision precision = options.precision;
  if (precision > Precision::fma || options.activation > Activation::geglu_tanh) {
    return Status::error(StatusCode::invalid_argument,
                         "options.precision is %d and options.activation %d: one is unknown",
                         static_cast<int>(precision), static_cast<int>(options.activation));
  }
  if (!suits(precision, in)) {
    constexpr const char* kWanted[] = {"", "f16", "f32", "f32 or c64", "FP8", "f32 or c64"};
    return Status::error(StatusCode::invalid_argument, "options.precision is %s, which needs %s inputs, and A is %s",
                         name_of(precision), kWanted[static_cast<int>(precision)], name_of(in));
  }
  if (options.c.present() && !options.beta.given()) {
    return Status::error(StatusCode::invalid_argument,
                         "options.c is given without options.beta: set beta to 1 to add C, or to 0 to leave it out");
  }
  if (!(options.clamp.low <= options.clamp.high)) {
    return Status::error(StatusCode::invalid_argument, "options.clamp is from %g to %g: low must not be above high",
                         options.clamp.low, options.clamp.high);
  }
  KUKRI_TRY(check_expression(options));
  if (options.max_sms >= 0) return {};
  return Status::error(StatusCode::invalid_argument, "options.max_sms is %d: it must be positive, or 0 for all",
                       options.max_sms);
}

/// Whether each term means something in the type that the formula is worked out in.
inline Status check_arithmetic(const Problem& problem) {
  const Options& options = problem.options;
  const DataType type = problem.formula_type();
  const bool ordered = options.activation != Activation::none || options.clamp.limits() || options.amax != nullptr;
  if (is_complex(type) && ordered) {
    return Status::error(StatusCode::invalid_argument, "A is %s: options.activation, clamp and amax need real numbers",
                         name_of(type));
  }
  if (type == DataType::s32 &&
      (options.activation > Activation::relu || options.scale_a.values.present() || options.scale_b.values.present())) {
    return Status::error(StatusCode::invalid_argument,
                         "D is s32, so all is worked out in integers: scales, and activations other than relu, need "
                         "a float or int8 D");
  }
  const Scalar numbers[] = {options.alpha, options.beta, options.scale_d, options.clamp.low, options.clamp.high};
  const char* const names[] = {"alpha", "beta", "scale_d", "clamp.low", "clamp.high"};
  for (int i = 0; i < 5; ++i) {
    const double real = numbers[i].real();
    if (numbers[i].imag() != 0 && !is_complex(type)) {
      return Status::error(StatusCode::invalid_argument, "options.%s is %g%+gi: it must be real, since A is %s",
                           names[i], real, numbers[i].imag(), name_of(problem.a.type));
    }
    const bool in_range = real >= -0x1p31 && real < 0x1p31;
    if (type == DataType::s32 && (in_range ? real != static_cast<int32_t>(real) : i < 3)) {
      return Status::error(StatusCode::invalid_argument,
                           "options.%s is %g: since D is s32, it must be a whole number that fits one", names[i], real);
    }
  }
  return {};
}

/// `scale` is as for A, with K along its rows, and so is `operand`.
inline Status check_scale(const char* name, const Scale& scale, const Geometry& operand, DataType type, bool of_b,
                          const Problem& problem) {
  if (!scale.values.present()) {
    if (!scale.in_blocks()) return {};
    return Status::error(StatusCode::invalid_argument, "%s has a block shape but no values: give both, or neither",
                         name);
  }
  const auto as_given = [of_b](int64_t across, int64_t along) { return of_b ? along : across; };
  const AnyConstView& values = scale.values;
  const int across = scale.block_rows;
  const int along = scale.block_cols;
  if (values.type != DataType::f32 || values.pointers != nullptr) {
    return Status::error(StatusCode::invalid_argument, "%s is %s: it must be f32, and not an array of pointers", name,
                         name_of(values.type));
  }
  const bool in_k = along == tile::detail::kScaleDepth && (across == 1 || across == 128) && is_fp8(type);
  const bool whole_k =
      along != tile::detail::kScaleDepth && along >= operand.cols && (across == 1 || across >= operand.rows);
  if (scale.in_blocks() && !in_k && !(whole_k && along > 0 && across > 0)) {
    return Status::error(StatusCode::unsupported,
                         "%s has blocks of %ld x %ld, and the operand is %s: blocks need FP8, and are 128 long along K "
                         "and 1 or 128 across it. Leave them out for a scale per tensor, %s",
                         name, as_given(across, along), as_given(along, across), name_of(type),
                         of_b ? "or per column" : "or per row");
  }
  const int64_t lines = values.rows == 1 ? 1 : operand.rows;
  const int64_t rows = scale.in_blocks() ? ceil_div<int64_t>(operand.rows, across) : lines;
  const int64_t cols = in_k ? ceil_div<int64_t>(operand.cols, along) : 1;
  if (values.rows != rows || values.cols != cols) {
    return Status::error(StatusCode::invalid_argument,
                         "%s is %ld x %ld: for an operand of %ld x %ld it must be %ld x %ld%s", name,
                         as_given(values.rows, values.cols), as_given(values.cols, values.rows),
                         as_given(operand.rows, operand.cols), as_given(operand.cols, operand.rows),
                         as_given(rows, cols), as_given(cols, rows), in_k ? "" : ", or else have a block shape");
  }
  if (!in_k || problem.depth() == 0) return {};  // The others are operands of the functor.
  KUKRI_TRY(check_batches(name, values, problem.results()));
  if (!values.empty()) KUKRI_TRY(check_pointer(name, values));
  return check_apart(name, values, problem.d);
}

inline Status check_terms(const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  const int64_t rows = problem.results().rows;
  for (const AnyConstView* const view : {&options.c, &options.bias}) {
    const bool is_c = view == &options.c;
    if (is_c ? !problem.reads_c() : !view->present()) continue;
    if ((is_c && view->rows != rows) || (view->cols != problem.cols() && (is_c || view->cols != 1))) {
      return Status::error(StatusCode::invalid_argument, "%s must be %ld x %ld like the product%s, but it is %ld x %ld",
                           is_c ? "beta is not 0, so options.c" : "options.bias", rows, problem.cols(),
                           is_c ? "" : ", or have 1 for either or both", view->rows, view->cols);
    }
  }
  KUKRI_TRY(check_scale("options.scale_a", options.scale_a, a, a.type, false, problem));
  const Scale& of_b = options.scale_b;
  KUKRI_TRY(check_scale("options.scale_b", {of_b.values.transposed(), of_b.block_cols, of_b.block_rows},
                        b.resized(b.rows, problem.cols()).transposed(), b.type, true, problem));
  const Terms terms = terms_of(options);
  int in_formula = epilogue::detail::operands_of(terms).count;  // Those of an expression follow, and may be floats.
  Status status;
  bool has_output = false;
  for_each_operand(terms, options, [&](const char* name, Declared declared, const AnyConstView& given, auto block) {
    // Ahead of a gather it has A's rows, which check_scale() has seen to.
    const bool follows_a = options.groups.gather != nullptr && std::strcmp(name, name_of(Term::scale_a)) == 0;
    const AnyConstView view = follows_a ? given.block(0, 0, 1, 1) : given;
    if (status.ok()) status = check_operand(name, declared, view, block, problem);
    has_output = has_output || !is_input(declared.role);
    if (in_formula-- > 0 && status.ok() && d.type == DataType::s32 && is_input(declared.role) &&
        !is_integer(view.type)) {
      status = Status::error(StatusCode::invalid_argument, "%s is %s: it must be an integer type, since D is s32", name,
                             name_of(view.type));
    }
    if (status.ok()) status = check_apart(name, view, options.bias_gradient, "options.bias_gradient");
  });
  return status.ok() && has_output ? check_outputs_apart(bind_operands(terms, options), options) : status;
}

inline Status check_bias_gradient(const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  const AnyView& sums = options.bias_gradient;
  constexpr const char* kName = "options.bias_gradient";
  KUKRI_TRY(check_geometry(kName, sums));
  if (sums.rows != 1 || sums.cols != b.cols || sums.batch_count != 1) {
    return Status::error(StatusCode::invalid_argument, "%s is %ld x %ld in %ld batches: it must be 1 x %ld in one",
                         kName, sums.rows, sums.cols, sums.batch_count, b.cols);
  }
  const auto is_plain = [](const AnyConstView& view) {
    return is_one_of(view.type, DataType::f16, DataType::bf16, DataType::f32) && view.pointers == nullptr;
  };
  if (!is_plain(sums) || !is_plain(b) || d.batch_count != 1 || problem.grouping() != Grouping::none ||
      problem.packed()) {
    return Status::error(
        StatusCode::unsupported,
        "%s is %s and B is %s: each must be f16, bf16 or f32, with no batch, array of pointers, groups "
        "or packing",
        kName, name_of(sums.type), name_of(b.type));
  }
  if (sums.empty()) return {};
  if (d.empty() || options.alpha.is(0)) {
    return Status::error(StatusCode::unsupported, "%s needs a product that reads B, but %s", kName,
                         d.empty() ? "D is empty" : "alpha is 0");
  }
  KUKRI_TRY(check_pointer(kName, sums));
  KUKRI_TRY(kukri::detail::check_distinct(kName, sums));
  KUKRI_TRY(check_apart("A", a, sums, kName));
  KUKRI_TRY(check_apart("B", b, sums, kName));
  return check_apart(kName, sums, d);
}

/// Catches one of the call's outputs given as its workspace.
inline Status check_workspace(const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  if (options.workspace.data == nullptr || options.workspace.bytes == 0) return {};
  const AnyConstView start(options.workspace.data, DataType::u8, {1, 1, 1, 1});
  KUKRI_TRY(check_apart("options.workspace", start, d));
  return check_apart("options.workspace", start, options.bias_gradient, "options.bias_gradient");
}

/// Refuses a problem that no kernel could run. An operand that would not be read or written may be null.
inline Status check(const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  KUKRI_TRY(check_geometry("A", a));
  KUKRI_TRY(check_geometry("B", b));
  KUKRI_TRY(check_geometry("D", d));
  if (options.b_right.present()) KUKRI_TRY(check_right_half(problem));
  KUKRI_TRY(check_groups(problem));
  KUKRI_TRY(check_extents(problem));
  KUKRI_TRY(check_packing(problem));
  KUKRI_TRY(check_settings(problem));
  KUKRI_TRY(check_arithmetic(problem));
  if (options.bias_gradient.present()) KUKRI_TRY(check_bias_gradient(problem));
  for (const ExpressionOutput& output : options.epilogue.outputs) {
    if (problem.empty() && output.text != nullptr && output.reduction != Reduction::none)
      KUKRI_TRY(check_reduction("an output of options.epilogue", Role::row_sums, output.values, {}, problem));
  }
  if (problem.empty() && !problem.zeroes_rows()) return {};
  KUKRI_TRY(check_pointer("D", d));
  KUKRI_TRY(kukri::detail::check_distinct("D", d.pointers != nullptr ? d.batched(1, 0) : d));
  if (problem.empty()) return {};
  if (problem.depth() > 0) {
    if (!a.empty()) KUKRI_TRY(check_pointer("A", a));
    KUKRI_TRY(check_pointer("B", b));
    KUKRI_TRY(check_apart("A", a, d));
    KUKRI_TRY(check_apart("B", b, d));
  }
  KUKRI_TRY(check_workspace(problem));
  return check_terms(problem);
}

}  // namespace kukri::gemm::detail
