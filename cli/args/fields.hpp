// The fields of a case. An operation lists each once, and that gives its flag, its column in a case file, and its
// column in the output.
#pragma once

#include <kukri/core/formula.hpp>

#include "cli/args/flags.hpp"
#include "runtime/support/fields.hpp"

namespace kukri::cli {

/// The enumerator of that name, or that alias.
template <class Enum>
Enum parse_enum(std::string_view word, const std::vector<Name<Enum>>& aliases = {}, const char* kind = "") {
  std::vector<Name<Enum>> names;
  for (const Enum value : runtime::enumerators<Enum>()) names.emplace_back(name_of(value), value);
  names.insert(names.end(), aliases.begin(), aliases.end());
  return value_named(names, word, kind);
}

/// A bool, a whole number from 1, a real number or an enumerator.
template <class T>
T parse_value(std::string_view word) {
  if constexpr (std::is_same_v<T, bool>) {
    return parse_bool(word);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(std::is_integral_v<T> ? parse_integer(word) : parse_real(word));
  } else if constexpr (std::is_same_v<T, Precision>) {
    return parse_enum<T>(word, {{"f32", Precision::f32}});
  } else {
    return parse_enum<T>(word, {}, std::is_same_v<T, DataType> ? "the types " : "");
  }
}

/// A struct needs a function label().
template <class T>
std::string text_of(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return fmt::to_string(value);
  } else {
    return label(value);
  }
}

/// What a case file must say about a field.
enum class Column : uint8_t {
  optional,  ///< The file may lack the column, and a row may leave it empty.
  filled,    ///< If the file has the column, every row fills it.
  required,
  none,  ///< The field is only a flag.
};

struct Field {
  const char* name;
  const char* value = nullptr;  ///< As Flag::value. If it is null, the field has no flag.
  const char* help = "";        ///< For a flag that an earlier operation declares too, only what differs.
  Column column = Column::optional;
  const char* other_flag = nullptr;  ///< Where the flag is not the name with two dashes.
  const char* needs = "";            ///< As Flag::needs.
  /// A list of all its values, if a row without the field stands for one case with each. The flag then selects among a
  /// file's cases.
  std::string each{};

  [[nodiscard]] std::string flag() const { return other_flag != nullptr ? other_flag : std::string("--") + name; }
};

/// How the cases of a family of operations are written.
struct Schema {
  const char* title;                    ///< In the plural, such as "convolutions".
  std::vector<std::string> operations;  ///< What --operation and the column of that name may say.
  std::string usual_operation = operations.front();
  /// Unless it is required, a row without the column takes --operation's, or the usual one. If it is, --operation
  /// takes a list, and selects among a file's cases.
  Column operation_column = Column::required;
  std::map<std::string, std::string> aliases{};  ///< Other names for operations.
  std::vector<Flag> kernel_flags{};              ///< One without help is the command's to declare.
  std::vector<Field> fields{};                   ///< An operation leaves this empty, and lists them through Fields.

  [[nodiscard]] bool has_operation(const std::string& word) const {
    return contains(operations, word) || aliases.contains(word);
  }
  [[nodiscard]] std::string parse_operation(const std::string& word) const {
    return aliases.contains(word) ? aliases.at(word) : one_of(operations, word);
  }
};

/// A case as flags or a file's row give it.
struct PartialCase {
  size_t schema = 0;                           ///< An index into all of them.
  std::map<std::string, std::string> words{};  ///< By the names of their fields.
  std::string place{};                         ///< The file and the line. Empty for flags.
  bool emulated = false;                       ///< Sizes then default to small ones.
};

/// The names of a case's columns in the output, and its values there.
using Cells = std::vector<std::pair<std::string_view, std::string>>;

/// An operation adds each of its fields, in the order of the output's columns. That declares the field, and sets it
/// if the partial case has it. Each function returns whether it did, so that the caller can work out a default.
class Fields {
 public:
  /// Adds the fields `suite` and `operation`.
  Fields(const PartialCase& partial, const Schema& schema);
  Fields(const Fields&) = delete;
  Fields& operator=(const Fields&) = delete;

  /// `text` is called once the case is complete. Without it, the output has no column for the field.
  bool add_custom(const Field& field, const std::function<void(const std::string& word)>& set,
                  std::function<std::string()> text = {});

  template <class T, class Parse>
  bool add(const Field& field, T& value, Parse parse) {
    return add_custom(field, [&](const std::string& word) { value = parse(word); }, [&] { return text_of(value); });
  }
  template <class T>
  bool add(const Field& field, T& value) {
    return add(field, value, parse_value<T>);
  }

  [[nodiscard]] const std::vector<Field>& declared() const { return declared_; }
  [[nodiscard]] Cells cells() const;

  const PartialCase& given;
  std::string suite;
  std::string operation;

 private:
  std::vector<Field> declared_;
  std::vector<std::pair<const char*, std::function<std::string()>>> texts_;
};

}  // namespace kukri::cli
