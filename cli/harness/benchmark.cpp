#include "cli/harness/benchmark.hpp"

#include <set>

#include "cli/args/cases.hpp"

namespace kukri::cli {
namespace {

/// Keeps the cases whose column has one of the words of the flag of that name. `parse` checks a word.
void select_by(Cases& cases, const GivenFlags& given, const std::string& column,
               const std::function<std::string(const std::string&)>& parse) {
  given.with("--" + column, [&](const std::string& list) {
    std::vector<std::string> words;
    std::ranges::transform(split(list, ','), std::back_inserter(words), parse);
    std::erase_if(cases, [&](const auto& subject) { return !contains(words, subject->cell(column)); });
    if (cases.empty()) fail("{} has no such case", given.texts.at("--cases").front());
  });
}

void select_from_file(Cases& cases, const GivenFlags& given, const Schema& schema) {
  std::set<std::string> suites;
  for (const auto& subject : cases) suites.insert(subject->cell("suite"));
  select_by(cases, given, "suite", [&](const std::string& word) {
    if (suites.contains("")) fail("the file has no column 'suite'");
    return one_of(suites, word);
  });
  if (schema.operation_column == Column::required) {
    select_by(cases, given, "operation", [&](const std::string& word) { return schema.parse_operation(word); });
  }
  for (const Field& field : schema.fields) {
    if (field.each.empty()) continue;
    select_by(cases, given, field.name, [&](const std::string& word) { return one_of(split(field.each, ','), word); });
  }
}

}  // namespace

std::string Case::cell(std::string_view column) const {
  const auto found = std::ranges::find(cells, column, &Cells::value_type::first);
  return found != cells.end() ? found->second : "";
}

std::string Case::label() const {
  std::string text = cell("operation");
  for (const auto& [name, value] : cells) {
    if (name != "suite" && name != "operation") text = joined(text, " ", fmt::format("{}={}", name, value));
  }
  return text;
}

std::vector<Schema> schemas_of(const Benchmarks& benchmarks) {
  const PartialCase nothing;
  std::vector<Schema> schemas;
  for (const Benchmark& benchmark : benchmarks) {
    Fields fields(nothing, benchmark.schema);
    benchmark.make()->read(fields);
    schemas.emplace_back(benchmark.schema).fields = fields.declared();
  }
  return schemas;
}

Cases complete_cases(const std::vector<PartialCase>& partial_cases, const Benchmarks& benchmarks) {
  Cases cases;
  for (const PartialCase& partial : partial_cases) {
    const Benchmark& benchmark = benchmarks.at(partial.schema);
    Case& subject = *cases.emplace_back(benchmark.make());
    subject.benchmark = &benchmark;
    within(partial.place, [&] {
      Fields fields(partial, benchmark.schema);
      subject.read(fields);
      subject.cells = fields.cells();
    });
  }
  return cases;
}

Cases read_cases(const GivenFlags& given, const Benchmarks& benchmarks, bool emulated) {
  const std::vector<Schema> schemas = schemas_of(benchmarks);
  const std::vector<PartialCase> partial_cases = read_partial_cases(given, schemas, emulated);
  Cases cases = complete_cases(partial_cases, benchmarks);
  if (given.has("--cases")) {
    select_from_file(cases, given, schemas[partial_cases.front().schema]);
  } else {  // A list for a field that a case ignores would repeat that case.
    cases.erase(std::ranges::unique(cases, {}, &Case::cells).begin(), cases.end());
  }
  for (const auto& subject : cases) subject->apply(given);
  return cases;
}

}  // namespace kukri::cli
