// What a functor reads and writes besides its sum and its result. It declares them, so that the kernel can fetch them
// early and in whole lines:
//
//     struct BiasResidual {
//       Operands<PerColumn<float>, PerElement<half_t>> operands;
//       __device__ float operator()(float sum, auto at) const {
//         const auto [bias, residual] = at.operands;
//         return sum + bias + residual;
//       }
//     };
#pragma once

#include <kukri/core/view.hpp>

namespace kukri::epilogue {

enum class Role : uint8_t {
  none,
  per_tensor,     ///< An input of 1 x 1,
  per_row,        ///< of M x 1,
  per_column,     ///< of 1 x N,
  per_element,    ///< or of M x N.
  second_output,  ///< M x N.
  maximum,        ///< A float that is raised to the largest magnitude that the functor reports.
  // Only for Terms.
  on_host,    ///< A number among the kernel's arguments.
  per_strip,  ///< A scale for each 128 of K in a row of A, or in a column of B.
  per_block,  ///< A scale for each 128 x 128 elements.
};

KUKRI_HOST_DEVICE constexpr const char* name_of(Role role) {
  return kukri::detail::name_in({"none", "per_tensor", "per_row", "per_column", "per_element", "second_output",
                                 "maximum", "on_host", "per_strip", "per_block"},
                                role);
}

/// What a kernel is compiled to know about an operand. A matrix of the other order still works, more slowly.
struct Declared {
  Role role = Role::none;
  DataType type = DataType::f32;
  Order order = Order::row_major;

  bool operator==(const Declared&) const = default;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool present() const { return role != Role::none; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Declared transposed() const {
    const Role other = role == Role::per_row ? Role::per_column : Role::per_row;
    return {role == Role::per_row || role == Role::per_column ? other : role, type, kukri::transposed(order)};
  }
};
KUKRI_FIELDS(Declared, role, type, order);

namespace detail {

/// One field of 16 operands. With an array in it, nvcc could not make it part of a kernel's template argument.
struct FieldList {
  uint64_t first_eight = 0;
  uint64_t last_eight = 0;

  bool operator==(const FieldList&) const = default;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr uint8_t operator[](int i) const {
    return static_cast<uint8_t>((i < 8 ? first_eight : last_eight) >> (8 * (i & 7)));
  }
  /// Each is set once.
  template <class Field>
  KUKRI_HOST_DEVICE constexpr void set(int i, Field value) {
    static_assert(sizeof(Field) == 1);
    (i < 8 ? first_eight : last_eight) |= static_cast<uint64_t>(value) << (8 * (i & 7));
  }
};
KUKRI_FIELDS(FieldList, first_eight, last_eight);

/// A list of Declared, field by field.
struct OperandList {
  static constexpr int kCapacity = 16;

  FieldList roles;
  FieldList types;
  FieldList orders;
  int count = 0;

  bool operator==(const OperandList&) const = default;

  template <class... Each>
  static KUKRI_HOST_DEVICE constexpr OperandList of(Each... operands) {
    OperandList list;
    ((list = list.with(operands)), ...);
    return list;
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Declared operator[](int i) const {
    return {static_cast<Role>(roles[i]), static_cast<DataType>(types[i]), static_cast<Order>(orders[i])};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr OperandList with(Declared operand) const {
    OperandList longer = *this;
    longer.roles.set(count, operand.role);
    longer.types.set(count, operand.type);
    longer.orders.set(count, operand.order);
    ++longer.count;
    return longer;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr OperandList transposed() const {
    OperandList list;
    for (int i = 0; i < count; ++i) list = list.with((*this)[i].transposed());
    return list;
  }

  /// How many of those before `end` have this role.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int count_of(Role role, int end = kCapacity) const {
    int found = 0;
    for (int i = 0; i < lesser(count, end); ++i) found += (*this)[i].role == role ? 1 : 0;
    return found;
  }
  /// Bytes in the largest of their element types.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int widest() const {
    int size = 0;
    for (int i = 0; i < count; ++i) size = greater(size, size_of((*this)[i].type));
    return size;
  }
  /// The first with this role, or -1.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int find(Role role) const {
    for (int i = 0; i < count; ++i) {
      if ((*this)[i].role == role) return i;
    }
    return -1;
  }
};
KUKRI_FIELDS(OperandList, roles, types, orders, count);

/// One of the kinds below. It is made from a view of its element type.
template <Role role, class T, Order order = Order::row_major>
struct Operand {
  static constexpr Declared kDeclared{role, kDataTypeOf<T>, order};

  AnyConstView view;

  template <class Element, Order any>
    requires(kDataTypeOf<Element> == kDataTypeOf<T> &&
             (role < Role::second_output || !kukri::detail::kSame<Element, const Element>))
  KUKRI_HOST_DEVICE constexpr Operand(const View<Element, any>& given) : view(given) {}
};

}  // namespace detail

// The functor gets an input's value in the type that would sum it: float for the narrow floats, and int for int8.
template <class T>
using PerTensor = detail::Operand<Role::per_tensor, T>;
template <class T>
using PerRow = detail::Operand<Role::per_row, T>;
template <class T>
using PerColumn = detail::Operand<Role::per_column, T>;
template <class T, Order order = Order::row_major>
using PerElement = detail::Operand<Role::per_element, T, order>;

// For an output it gets something to call `put(value)` on. It may have one of each.
template <class T, Order order = Order::row_major>
using SecondOutput = detail::Operand<Role::second_output, T, order>;
using Maximum = detail::Operand<Role::maximum, float>;

/// The type of a functor's member `operands`.
template <class... Kinds>
struct Operands {
  static_assert(sizeof...(Kinds) <= detail::OperandList::kCapacity, "a functor may declare up to 16 operands");
  static constexpr detail::OperandList kList = detail::OperandList::of(Kinds::kDeclared...);

  AnyConstView views[sizeof...(Kinds)];

  KUKRI_HOST_DEVICE constexpr Operands(const Kinds&... given) : views{given.view...} {}
};

}  // namespace kukri::epilogue
