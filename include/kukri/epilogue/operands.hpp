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
  extra_output,   ///< Like D, which under a gated functor is not M x N.
  row_sums,       ///< Over blocks of D, which a kernel starts on by reducing along rows,
  row_maxima,
  column_sums,  ///< or down columns.
  column_maxima,
  // Only for Terms.
  on_host,    ///< A number among the kernel's arguments.
  per_strip,  ///< A scale for each 128 of K in a row of A, or in a column of B.
  per_block,  ///< A scale for each 128 x 128 elements.
};

KUKRI_HOST_DEVICE constexpr const char* name_of(Role role) {
  return kukri::detail::name_in(
      {"none", "per_tensor", "per_row", "per_column", "per_element", "second_output", "maximum", "extra_output",
       "row_sums", "row_maxima", "column_sums", "column_maxima", "on_host", "per_strip", "per_block"},
      role);
}

KUKRI_HOST_DEVICE constexpr bool is_input(Role role) { return role >= Role::per_tensor && role <= Role::per_element; }
/// Whether it is a matrix with an element for each call of the functor.
KUKRI_HOST_DEVICE constexpr bool is_stored(Role role) {
  return role == Role::second_output || role == Role::extra_output;
}
KUKRI_HOST_DEVICE constexpr bool is_reduction(Role role) {
  return role >= Role::row_sums && role <= Role::column_maxima;
}
KUKRI_HOST_DEVICE constexpr bool reduces_rows(Role role) { return role == Role::row_sums || role == Role::row_maxima; }
KUKRI_HOST_DEVICE constexpr bool takes_maximum(Role role) {
  return role == Role::row_maxima || role == Role::column_maxima;
}
KUKRI_HOST_DEVICE constexpr Role reduction_role(bool along_rows, bool maximum) {
  if (maximum) return along_rows ? Role::row_maxima : Role::column_maxima;
  return along_rows ? Role::row_sums : Role::column_sums;
}

/// What a kernel is compiled to know about an operand. A matrix of the other order still works, more slowly.
struct Declared {
  Role role = Role::none;
  DataType type = DataType::f32;
  Order order = Order::row_major;

  bool operator==(const Declared&) const = default;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool present() const { return role != Role::none; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Declared transposed() const {
    if (is_reduction(role)) return {reduction_role(!reduces_rows(role), takes_maximum(role)), type};
    const Role other = role == Role::per_row ? Role::per_column : Role::per_row;
    return {role == Role::per_row || role == Role::per_column ? other : role, type, kukri::transposed(order)};
  }
};
KUKRI_FIELDS(Declared, role, type, order);

/// As the side of a block: all of D's.
inline constexpr int kAll = static_cast<int>(kMaxExtent);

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
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int count_stored() const {
    return count_of(Role::second_output) + count_of(Role::extra_output);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int count_reductions() const {
    int found = 0;
    for (int i = 0; i < count; ++i) found += is_reduction((*this)[i].role) ? 1 : 0;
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

/// The part of D that one result of a reduction covers. A side of 0 follows from the results' extent along it: all of
/// D's if that is 1, and else one element.
struct Block {
  int rows = 0;
  int cols = 0;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Block for_results(const Geometry& results) const {
    return {rows != 0 ? rows : (results.rows == 1 ? kAll : 1), cols != 0 ? cols : (results.cols == 1 ? kAll : 1)};
  }
};

/// One of the kinds below. It is made from a view of its element type.
template <Role role, class T, Order order = Order::row_major, int block_rows = 0, int block_cols = 0>
struct Operand {
  static constexpr Declared kDeclared{role, kDataTypeOf<T>, order};
  static constexpr Block kBlock{block_rows, block_cols};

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

// For an output it gets something to call `put(value)` on.
template <class T, Order order = Order::row_major>
using SecondOutput = detail::Operand<Role::second_output, T, order>;
template <class T, Order order = Order::row_major>
using ExtraOutput = detail::Operand<Role::extra_output, T, order>;
using Maximum = detail::Operand<Role::maximum, float>;

// Reductions of what is put at D's elements, in a fixed order. T is float or double.
template <int rows, int cols, class T = float>
using BlockSums = detail::Operand<reduction_role(cols != 1, false), T, Order::row_major, rows, cols>;
template <int rows, int cols, class T = float>
using BlockMaxima = detail::Operand<reduction_role(cols != 1, true), T, Order::row_major, rows, cols>;
template <class T = float>
using RowSums = BlockSums<1, kAll, T>;
template <class T = float>
using RowMaxima = BlockMaxima<1, kAll, T>;
template <class T = float>
using ColumnSums = BlockSums<kAll, 1, T>;
template <class T = float>
using ColumnMaxima = BlockMaxima<kAll, 1, T>;

/// The type of a functor's member `operands`.
template <class... Kinds>
struct Operands {
  static_assert(sizeof...(Kinds) <= detail::OperandList::kCapacity, "a functor may declare up to 16 operands");
  static constexpr detail::OperandList kList = detail::OperandList::of(Kinds::kDeclared...);
  static constexpr detail::Block kBlocks[] = {Kinds::kBlock...};

  AnyConstView views[sizeof...(Kinds)];

  KUKRI_HOST_DEVICE constexpr Operands(const Kinds&... given) : views{given.view...} {}
};

}  // namespace kukri::epilogue
