#include "cli/args/fields.hpp"

namespace kukri::cli {

Fields::Fields(const PartialCase& partial, const Schema& schema) : given(partial), operation(schema.usual_operation) {
  add_custom(
      {.name = "suite", .column = Column::filled}, [&](const auto& word) { suite = word; }, [&] { return suite; });
  if (schema.operation_column == Column::none) return;
  add_custom(
      {.name = "operation", .column = schema.operation_column},
      [&](const auto& word) { operation = schema.parse_operation(word); }, [&] { return operation; });
}

bool Fields::add_custom(const Field& field, const std::function<void(const std::string&)>& set,
                        std::function<std::string()> text) {
  declared_.push_back(field);
  if (text) texts_.emplace_back(field.name, std::move(text));
  const auto word = given.words.find(field.name);
  if (word == given.words.end()) return false;
  within(given.place.empty() ? field.flag() : fmt::format("column '{}'", field.name), [&] { set(word->second); });
  return true;
}

Cells Fields::cells() const {
  Cells cells;
  for (const auto& [name, text] : texts_) cells.emplace_back(name, text());
  return cells;
}

}  // namespace kukri::cli
