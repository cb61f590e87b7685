#include <tuple>

#include "cli/args/cases.hpp"
#include "cli/support/csv.hpp"

namespace kukri::cli {
namespace {

/// For people, and so ignored. Any other unknown column may be a typing mistake.
constexpr std::string_view kRemarks[] = {"comment", "comments", "note", "notes", "remark", "remarks"};

/// Their names.
std::vector<std::string> columns_of(const Schema& schema, bool only_required = false) {
  std::vector<std::string> names;
  for (const Field& field : schema.fields) {
    if (only_required ? field.column == Column::required : field.column != Column::none) names.emplace_back(field.name);
  }
  return names;
}

/// A file has the schema whose required columns are all there. Among several, the first row's operation decides, and
/// then the number of columns that each knows.
size_t schema_of_file(Sheet sheet, const std::vector<Schema>& schemas) {
  const std::vector<std::string>& header = sheet.header().fields;
  std::vector<std::string> first_row = sheet.next().value_or(CsvRow{}).fields;
  first_row.resize(header.size() + 1);
  const std::string& operation = first_row[std::ranges::find(header, "operation") - header.begin()];
  const auto in_header = [&](const std::string& name) { return contains(header, name); };
  const auto fit = [&](const Schema& schema) {
    const bool complete = std::ranges::all_of(columns_of(schema, true), in_header);
    return std::tuple(complete, complete && schema.has_operation(operation),
                      std::ranges::count_if(columns_of(schema), in_header));
  };
  return std::ranges::max_element(schemas, {}, fit) - schemas.begin();
}

void check_header(const std::vector<std::string>& header, const Schema& schema) {
  for (const std::string& name : header) {
    if (name.empty() || contains(kRemarks, name)) continue;
    within("the header must name columns, separated by commas, semicolons or tabs",
           [&] { one_of(columns_of(schema), name); });
    if (std::ranges::count(header, name) > 1) fail("the header has column '{}' twice", name);
  }
  for (const std::string& name : columns_of(schema, true)) {
    if (!contains(header, name)) fail("the header lacks column '{}'", name);
  }
}

/// Spreadsheets add empty columns, so a field needs a name only if it holds something.
std::map<std::string, std::string> words_of(std::vector<std::string> row, std::vector<std::string> header,
                                            const Schema& schema) {
  header.resize(std::max(header.size(), row.size()));
  row.resize(header.size());
  std::map<std::string, std::string> words;
  for (size_t index = 0; index < header.size(); ++index) {
    const std::string& column = header[index];
    const std::string& word = row[index];
    if (contains(kRemarks, column) || (word.empty() && column.empty())) continue;
    if (column.empty()) fail("field {}, '{}', has no name in the header", index + 1, word);
    if (!word.empty()) {
      words[column] = column == "suite" ? word : plain_number(word);
    } else if (std::ranges::find(schema.fields, column, &Field::name)->column != Column::optional) {
      fail("column '{}' has no value", column);
    }
  }
  return words;
}

/// Adds the cases that a row stands for. See Field::each.
void add_row(std::vector<PartialCase>& cases, PartialCase row, const Schema& schema) {
  for (const Field& field : schema.fields) {
    if (field.each.empty() || row.words.contains(field.name)) continue;
    for (const std::string& word : split(field.each, ',')) {
      row.words[field.name] = word;
      add_row(cases, row, schema);
    }
    return;
  }
  cases.push_back(std::move(row));
}

}  // namespace

std::vector<PartialCase> parse_case_file(std::string_view text, const std::vector<Schema>& schemas) {
  std::vector<std::string> columns;
  for (const Schema& schema : schemas) std::ranges::copy(columns_of(schema), std::back_inserter(columns));
  Sheet sheet(text, columns);
  const std::vector<std::string>& header = sheet.header().fields;
  const size_t index = schema_of_file(sheet, schemas);
  const Schema& schema = schemas[index];
  if (!header.empty()) within(fmt::format("line {}", sheet.header().line), [&] { check_header(header, schema); });
  std::vector<PartialCase> cases;
  while (const std::optional<CsvRow> row = sheet.next()) {
    const std::string place = fmt::format("line {}", row->line);
    add_row(cases, {index, within(place, [&] { return words_of(row->fields, header, schema); }), place}, schema);
  }
  if (!cases.empty()) return cases;
  if (!header.empty()) fail("there are no cases: write a row for each under the header");
  fail("there are no cases: write the header {} and a row for each", fmt::join(columns_of(schema), ","));
}

}  // namespace kukri::cli
