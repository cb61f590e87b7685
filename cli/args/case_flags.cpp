#include <cctype>

#include "cli/args/cases.hpp"
#include "cli/support/csv.hpp"

namespace kukri::cli {
namespace {

constexpr size_t kMaxCaseMebibytes = 16;

std::vector<Flag> field_flags(const Schema& schema) {
  std::vector<Flag> flags;
  for (const Field& field : schema.fields) {
    if (field.value == nullptr) continue;
    const bool goes_with_file = !field.each.empty() || *field.needs != '\0';
    flags.push_back({field.flag(), field.value, field.help, field.needs, goes_with_file ? "" : "--cases"});
  }
  return flags;
}

std::vector<std::string> flag_names(const Schema& schema) {
  std::vector<std::string> names;
  for (const Flag& flag : field_flags(schema)) names.push_back(flag.name);
  for (const Flag& flag : schema.kernel_flags) names.push_back(flag.name);
  return names;
}

/// Names a flag that was given but belongs to another schema.
void refuse_foreign_flags(const GivenFlags& given, const std::vector<Schema>& schemas, size_t index) {
  const std::vector<std::string> own = flag_names(schemas[index]);
  for (const Schema& other : schemas) {
    for (const std::string& flag : flag_names(other)) {
      if (!given.has(flag) || contains(own, flag)) continue;
      if (index == 0)
        fail("{} is for {}: add --operation={}, or leave it out", flag, other.title, other.usual_operation);
      fail("{} is for {}, not {} (see kukri {} --help)", flag, other.title, schemas[index].title, given.command);
    }
  }
}

/// The index of the schema that has the operations of this list.
size_t schema_named(const std::string& list, const std::vector<Schema>& schemas) {
  const std::vector<std::string> names = split(list, ',');
  std::vector<std::string> known;
  for (const Schema& schema : schemas) {
    std::ranges::copy(schema.operations, std::back_inserter(known));
    if (!schema.has_operation(names.front())) continue;
    if (names.size() > 1 && schema.operation_column != Column::required) fail("{} cannot be in a list", names.front());
    for (const std::string& name : names) static_cast<void>(schema.parse_operation(name));
    return &schema - schemas.data();
  }
  fail("'{}' is not one of {}", names.front(), fmt::join(known, ", "));
}

}  // namespace

void add_case_flags(Command& command, const std::vector<Schema>& schemas) {
  std::vector<std::string> operations;
  for (const Schema& schema : schemas) {
    const bool listed = schema.operation_column == Column::required && schema.operations.size() > 1;
    operations.push_back((listed ? "a list of " : "") + in_prose(schema.operations, listed ? "and" : "or"));
  }
  const std::string help =
      fmt::format("{} ({}, or what the case file holds)", fmt::join(operations, "; "), schemas[0].usual_operation);
  command.add("Cases", {{"--operation", "NAME", help},
                        {"--cases", "FILE.csv", "Read the cases from a file like bench/gemm.csv"},
                        {"--suite", "NAME,...", "Take only these suites from the file", "--cases"}});
  for (const Schema& schema : schemas) {
    std::vector<std::string> shared;
    for (const Flag& flag : field_flags(schema)) {
      if (command.has(flag.name)) shared.push_back(flag.name + (flag.help.empty() ? "" : " (" + flag.help + ")"));
    }
    std::string heading = &schema == schemas.data() ? "Cases" : schema.title;
    heading[0] = static_cast<char>(std::toupper(heading[0]));
    if (!shared.empty()) heading += fmt::format(" (they also take {})", in_prose(shared, "and"));
    command.add(heading, field_flags(schema));
  }
}

void add_kernel_flags(Command& command, const std::vector<Schema>& schemas) {
  std::vector<Flag> flags;
  for (const Schema& schema : schemas) std::ranges::copy(schema.kernel_flags, std::back_inserter(flags));
  std::erase_if(flags, [](const Flag& flag) { return flag.help.empty(); });
  flags.push_back({"--sweep", "{all}", "The planner's candidates; --sweep=N takes the first N"});
  command.add("Kernels (the library chooses, unless any of these is given)", flags);
}

std::vector<PartialCase> read_partial_cases(const GivenFlags& given, const std::vector<Schema>& schemas,
                                            bool emulated) {
  size_t named = 0;
  given.with("--operation", [&](const std::string& list) { named = schema_named(list, schemas); });
  if (given.has("--cases")) {
    const std::string& path = given.texts.at("--cases").front();
    const std::string text = read_file(path, kMaxCaseMebibytes);
    std::vector<PartialCase> cases = within(path, [&] { return parse_case_file(text, schemas); });
    const size_t found = cases.front().schema;
    given.with("--operation", [&](const std::string& list) {
      if (named != found) fail("{} holds {}; leave the flag out", path, schemas[found].title);
      for (PartialCase& row : cases) row.words.try_emplace("operation", normalized(list));
    });
    refuse_foreign_flags(given, schemas, found);
    for (PartialCase& row : cases) row.place = path + ": " + row.place;
    return cases;
  }
  refuse_foreign_flags(given, schemas, named);
  // The last field varies fastest, as does one that a file's row stands for each value of.
  std::vector<Field> fields = schemas[named].fields;
  std::ranges::stable_partition(fields, [](const Field& field) { return field.each.empty(); });
  std::vector<PartialCase> cases{{.schema = named, .emulated = emulated}};
  for (const Field& field : fields) {
    if (field.value == nullptr && field.flag() != "--operation") continue;
    given.cross(cases, field.flag(),
                [&](PartialCase& each, const std::string& word) { each.words[field.name] = word; });
  }
  return cases;
}

}  // namespace kukri::cli
