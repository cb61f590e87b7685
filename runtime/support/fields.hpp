// What follows from a struct's KUKRI_FIELDS and from an enum's name_of(): loops, a hash and C++ text.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include <kukri/core/view.hpp>

namespace kukri::runtime {

template <class T>
concept HasFields = requires(T& value, void (*take)(...)) { with_fields(value, take); };

template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

/// Calls `visit(field)` for each.
template <class T, class Visit>
void for_each_value(T& value, Visit visit) {
  with_fields(value, [&](const char* /*names*/, auto&... fields) { (visit(fields), ...); });
}

/// Calls `visit(name, field, the same field of other)` for each.
template <class T, class Visit>
void for_each_field(T& value, const std::remove_const_t<T>& other, Visit visit) {
  with_fields(value, [&](std::string_view names, auto&... fields) {
    const auto next_name = [&] {
      const std::string_view name = names.substr(0, names.find(','));
      names.remove_prefix(std::min(name.size() + 2, names.size()));
      return name;
    };
    with_fields(other, [&](const char* /*names*/, auto&... others) { (visit(next_name(), fields, others), ...); });
  });
}

/// Calls `visit(name, field)` for each.
template <class T, class Visit>
void for_each_field(T& value, Visit visit) {
  for_each_field(value, value, [&](std::string_view name, auto& field, const auto&) { visit(name, field); });
}

/// A struct of ints alone, such as gemm::Extent, is written as a list.
template <class T>
bool is_list() {
  bool all = true;
  const T value{};
  for_each_value(value, [&]<class Field>(const Field&) { all = all && std::is_same_v<Field, int>; });
  return all;
}

template <class Enum>
std::vector<Enum> enumerators() {
  std::vector<Enum> all;
  while (std::strcmp(name_of(static_cast<Enum>(all.size())), "unknown") != 0)
    all.push_back(static_cast<Enum>(all.size()));
  return all;
}

template <class Enum>
std::optional<Enum> enumerator_named(std::string_view name) {
  for (const Enum value : enumerators<Enum>()) {
    if (name == name_of(value)) return value;
  }
  return std::nullopt;
}

/// Such as "cooperative, pingpong".
template <class Enum>
std::string enumerator_names() {
  std::string names;
  for (const Enum value : enumerators<Enum>()) (names += names.empty() ? "" : ", ") += name_of(value);
  return names;
}

template <class T>
size_t hash_of(const T& value) {
  if constexpr (HasFields<const T>) {
    size_t hash = 0;
    for_each_value(value, [&](const auto& field) { hash = (hash * 31) + hash_of(field); });
    return hash;
  } else {
    return std::hash<T>{}(value);
  }
}

/// With its namespaces.
std::string name_of_type(const std::type_info& type);

/// The C++ that a user would type for a value, such as `{.tile = {128, 256, 64}, .swap = true}`. It leaves out the
/// fields that `usual` has too.
template <class T>
std::string initializer(const T& value, const T& usual = T{}) {
  if constexpr (kIsOptional<T>) {
    return value ? initializer(*value) : "std::nullopt";
  } else if constexpr (std::is_enum_v<T>) {
    return name_of_type(typeid(T)) + "::" + name_of(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(value) + (std::is_unsigned_v<T> ? "U" : "");
  } else {
    std::string text;
    size_t needed = 0;
    int count = 0;
    for_each_field(value, usual, [&](std::string_view name, const auto& field, const auto& other) {
      if (!is_list<T>() && field == other) return;
      text += (text.empty() ? "" : ", ") + (is_list<T>() ? "" : "." + std::string(name) + " = ") + initializer(field);
      if (++count <= 2 || field != other) needed = text.size();
    });
    return "{" + text.substr(0, needed) + "}";
  }
}

/// The element type and the order of a matrix.
struct MatrixKind {
  DataType type = DataType::bf16;
  Order order = Order::row_major;

  bool operator==(const MatrixKind&) const = default;
};
KUKRI_FIELDS(MatrixKind, type, order);

/// Such as `bf16:row`, as the tool's flags and tuning files spell it.
inline std::string label(MatrixKind kind) {
  return std::string(name_of(kind.type)) + (kind.order == Order::row_major ? ":row" : ":column");
}

}  // namespace kukri::runtime
