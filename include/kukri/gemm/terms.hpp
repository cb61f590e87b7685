// From the Options of a call to the Terms, operands and constants of the functor that works out its formula.
#pragma once

#include <cstring>

#include <kukri/epilogue/terms.hpp>
#include <kukri/host/options.hpp>
#include <kukri/host/tensor_map.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/block_scales.hpp>

namespace kukri::gemm::detail {

using epilogue::Declared;
using epilogue::Role;
using epilogue::Terms;
using epilogue::detail::Term;

/// The cheapest role that serves an input. One that is absent has none.
inline Declared declare(const AnyConstView& view) {
  if (!view.present()) return {};
  const bool down = view.rows != 1 && view.row_stride != 0;
  const bool across = view.cols != 1 && view.col_stride != 0;
  if (down && across) return {Role::per_element, view.type, kukri::detail::order_of(view)};
  if (down || across) return {down ? Role::per_row : Role::per_column, view.type};
  return {Role::per_tensor, view.type};
}

inline Declared declare(const Scalar& scalar) { return scalar.on_device() ? declare(scalar.view()) : Declared{}; }

/// `along_k` and `across` are the sides of its blocks.
inline Declared declare(const Scale& scale, int along_k, int across) {
  if (!scale.values.present() || along_k != tile::detail::kScaleDepth) return declare(scale.values);
  return {across == 1 ? Role::per_strip : Role::per_block, scale.values.type};
}

/// Only rows can be cut short at the end of a group.
inline Declared declare_stored(Role role, const AnyConstView& view, const Options& options) {
  const bool grouped = options.groups.kind == Grouping::rows || options.groups.kind == Grouping::slots;
  return {role, view.type, grouped ? Order::row_major : kukri::detail::order_of(view)};
}

inline epilogue::detail::Block block_of(const ExpressionOutput& output) {
  return epilogue::detail::Block{output.block_rows, output.block_cols}.for_results(output.values);
}

inline Declared declare(const ExpressionOutput& output, const Options& options) {
  if (output.reduction == Reduction::none) return declare_stored(Role::extra_output, output.values, options);
  return {epilogue::reduction_role(block_of(output).cols != 1, output.reduction == Reduction::max), output.values.type};
}

inline Terms terms_of(const Options& options) {
  Terms terms{.alpha = declare(options.alpha),
              .scale_a = declare(options.scale_a, options.scale_a.block_cols, options.scale_a.block_rows),
              .scale_b = declare(options.scale_b, options.scale_b.block_rows, options.scale_b.block_cols),
              .beta = declare(options.beta),
              .bias = declare(options.bias),
              .activation = options.activation,
              .clamp = options.clamp.limits(),
              .amax = options.amax != nullptr,
              .scale_d = declare(options.scale_d)};
  if (!options.beta.is(0)) {
    // C stays a matrix when it has a single row, so that M = 1 needs no kernel of its own.
    const AnyConstView& c = options.c;
    const bool repeats = (c.rows > 1 && c.row_stride == 0) || (c.cols > 1 && c.col_stride == 0);
    terms.c = repeats ? declare(c) : Declared{Role::per_element, c.type, kukri::detail::order_of(c)};
  }
  if (options.pre_activation.present())
    terms.pre_activation = declare_stored(Role::second_output, options.pre_activation, options);
  if (!options.scale_d.on_device() && !options.scale_d.is(1)) terms.scale_d.role = Role::on_host;
  return terms;
}

/// Whether the options say only how to run.
inline bool has_only_settings(const Options& options) {
  return options.alpha.is(1) && terms_of(options) == Terms{} && !options.c.present() &&
         !options.bias_gradient.present() && !options.b_right.present() && !options.epilogue.pairs &&
         options.epilogue.outputs[0].text == nullptr && options.epilogue.text == nullptr &&
         options.groups.kind == Grouping::none && options.packing.format.bits == 0;
}

inline const char* name_of(Term term) {
  constexpr const char* kNames[] = {"options.alpha", "options.scale_a",        "options.scale_b", "options.beta",   "C",
                                    "options.bias",  "options.pre_activation", "options.amax",    "options.scale_d"};
  return kNames[static_cast<int>(term)];
}

/// A functor's operands, as the caller gave them.
struct BoundOperands {
  epilogue::detail::OperandList list{};
  AnyConstView views[epilogue::detail::OperandList::kCapacity];
  const char* names[epilogue::detail::OperandList::kCapacity] = {};
  epilogue::detail::Block blocks[epilogue::detail::OperandList::kCapacity];  ///< Of the reductions.

  void add(const char* name, Declared operand, const AnyConstView& view, epilogue::detail::Block block = {}) {
    views[list.count] = view;
    blocks[list.count] = block;
    names[list.count] = name;
    list = list.with(operand);
  }
};

/// Calls `visit(name, declared, view, block)` for each operand of epilogue::detail::Formula, in order.
template <class Visit>
void for_each_operand(const Terms& terms, const Options& options, Visit visit) {
  using epilogue::detail::Block;
  const auto term = [&](Term which, const AnyConstView& view) {
    if (is_operand(terms, which)) visit(name_of(which), declared(terms, which), view, Block{});
  };
  if (terms != Terms{}) {
    term(Term::alpha, options.alpha.view());
    term(Term::scale_a, options.scale_a.values);
    term(Term::scale_b, options.scale_b.values);
    term(Term::beta, options.beta.view());
    term(Term::c, options.c);
    term(Term::bias, options.bias);
    term(Term::pre_activation, options.pre_activation);
    term(Term::amax, per_tensor(options.amax));
    term(Term::scale_d, options.scale_d.view());
  }
  if (options.epilogue.text == nullptr) return;
  for (const NamedOperand& operand : options.epilogue.operands) {
    if (operand.name == nullptr) break;
    visit(operand.name, declare(operand.values), operand.values, Block{});
  }
  constexpr const char* kOutputs[] = {"options.epilogue.outputs[0]", "options.epilogue.outputs[1]",
                                      "options.epilogue.outputs[2]", "options.epilogue.outputs[3]"};
  for (int i = 0; i < Expression::kMaxOutputs && options.epilogue.outputs[i].text != nullptr; ++i) {
    const ExpressionOutput& output = options.epilogue.outputs[i];
    visit(kOutputs[i], declare(output, options), output.values, block_of(output));
  }
}

inline epilogue::detail::OperandList list_operands(const Terms& terms, const Options& options) {
  epilogue::detail::OperandList list;
  for_each_operand(terms, options, [&](const char*, Declared operand, const auto&...) { list = list.with(operand); });
  return list;
}

inline BoundOperands bind_operands(const Terms& terms, const Options& options) {
  BoundOperands bound;
  for_each_operand(terms, options, [&](const auto&... operand) { bound.add(operand...); });
  return bound;
}

inline BoundOperands bind_operands(const Options& options) { return bind_operands(terms_of(options), options); }

/// For s32 it is a whole number that fits, which is the low word of 64 bits, or else a limit, which uses them all.
inline epilogue::detail::Constant constant_of(const Scalar& scalar, DataType type) {
  epilogue::detail::Constant constant;
  const auto write = [&](auto value) { std::memcpy(constant.words, &value, sizeof value); };
  if (type == DataType::s32) {
    write(NumericConverter<int64_t, double>::convert(scalar.real()));
  } else if (type == DataType::f32 || type == DataType::c64) {
    write(Complex<float>(static_cast<float>(scalar.real()), static_cast<float>(scalar.imag())));
  } else {
    write(Complex<double>(scalar.real(), scalar.imag()));
  }
  return constant;
}

/// An empty sum stays 0 even if alpha is not finite.
inline epilogue::detail::Constants constants_of(const Options& options, DataType type, bool empty_sum) {
  return {constant_of(empty_sum ? Scalar(0) : options.alpha, type), constant_of(options.beta, type),
          constant_of(options.clamp.low, type), constant_of(options.clamp.high, type),
          constant_of(options.scale_d, type)};
}

}  // namespace kukri::gemm::detail
