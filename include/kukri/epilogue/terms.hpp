// Which terms of the formula in Options a kernel is compiled for, and the numbers among them that it gets as arguments.
#pragma once

#include <kukri/core/bits.hpp>
#include <kukri/core/formula.hpp>
#include <kukri/epilogue/operands.hpp>

namespace kukri::epilogue {

/// The fields are those of Options, and the defaults give D = alpha * A * B. For example
/// `{.scale_a = {Role::per_row}, .bias = {Role::per_column, DataType::bf16}, .activation = Activation::gelu}`.
struct Terms {
  Declared alpha{};  ///< per_tensor if it is on the device. The same goes for beta.
  Declared scale_a{};
  Declared scale_b{};
  Declared beta{};
  Declared c{};
  Declared bias{};
  Declared pre_activation{};
  Activation activation = Activation::none;
  bool clamp = false;
  bool amax = false;
  Declared scale_d{};  ///< on_host, or per_tensor on the device.

  bool operator==(const Terms&) const = default;
};
KUKRI_FIELDS(Terms, alpha, scale_a, scale_b, beta, c, bias, pre_activation, activation, clamp, amax, scale_d);

namespace detail {

/// The terms that can be operands of the functor, in their order there.
enum class Term : uint8_t { alpha, scale_a, scale_b, beta, c, bias, pre_activation, amax, scale_d, end };

KUKRI_HOST_DEVICE constexpr Declared declared(const Terms& terms, Term term) {
  const Declared all[] = {terms.alpha,  terms.scale_a, terms.scale_b,        terms.beta,
                          terms.c,      terms.bias,    terms.pre_activation, {terms.amax ? Role::maximum : Role::none},
                          terms.scale_d};
  return all[static_cast<int>(term)];
}

KUKRI_HOST_DEVICE constexpr bool is_operand(const Terms& terms, Term term) {
  return declared(terms, term).present() && declared(terms, term).role < Role::on_host;
}

/// The operands among the terms before `end`.
KUKRI_HOST_DEVICE constexpr OperandList operands_of(const Terms& terms, Term end = Term::end) {
  OperandList list;
  for (int i = 0; i < static_cast<int>(end); ++i) {
    if (is_operand(terms, static_cast<Term>(i))) list = list.with(declared(terms, static_cast<Term>(i)));
  }
  return list;
}

/// The type in which the formula is worked out.
KUKRI_HOST_DEVICE constexpr DataType formula_type(DataType input, DataType output) {
  return is_integer(input) && output != DataType::s32 ? DataType::f32 : sum_type(input);
}

/// A number of the formula's type. The runtime fills in one struct for all types.
struct Constant {
  uint32_t words[4] = {};

  template <class T>
  [[nodiscard]] KUKRI_HOST_DEVICE T as() const {
    T value;
    memcpy(static_cast<void*>(&value), words, sizeof(T));
    return value;
  }
};

struct alignas(8) Constants {
  Constant alpha;
  Constant beta;
  Constant low;
  Constant high;
  Constant scale_d;
};

}  // namespace detail
}  // namespace kukri::epilogue
