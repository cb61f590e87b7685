#include "cli/case_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "cli/case_text.hpp"
#include "cli/conv_text.hpp"
#include "cli/error.hpp"
#include "cli/routine_text.hpp"
#include "cli/sheet.hpp"
#include "cli/text.hpp"

namespace kukri::cli {
namespace {

constexpr std::string_view kColumns[] = {"suite",  "m",        "n",          "k",          "batch",  "layout",
                                         "dtype",  "epilogue", "scales",     "precision",  "output", "peer",
                                         "groups", "weights",  "group_size", "zero_points"};
/// Their defaults depend on the row, or suit nearly all rows, so a row may leave them empty.
constexpr std::string_view kSparseColumns[] = {"scales", "precision", "output",     "peer",
                                               "groups", "weights",   "group_size", "zero_points"};
constexpr std::string_view kSizes[] = {"m", "n", "k"};
constexpr std::string_view kConvSizes[] = {"images", "channels", "size", "filters", "filter_size"};
constexpr std::string_view kRoutineNeeds[] = {"operation", "n"};
/// For people, and so ignored. Any other unknown column may be a typing mistake.
constexpr std::string_view kRemarks[] = {"comment", "comments", "note", "notes", "remark", "remarks"};
constexpr std::string_view kLayouts[] = {"rc", "rr", "cr", "cc"};

template <class Range>
bool contains(const Range& range, std::string_view word) {
  return std::ranges::find(range, word) != std::ranges::end(range);
}

template <class Range>
void require_one_of(const Range& range, std::string_view word) {
  if (!contains(range, word)) fail("'{}' is not one of {}", word, fmt::join(range, ", "));
}

void set_field(Draft& draft, std::string_view column, const std::string& word) {
  Case& gemm = draft.gemm;
  if (column == "suite") gemm.suite = word;
  if (column == "m") gemm.m = parse_integer(word);
  if (column == "n") gemm.n = parse_integer(word);
  if (column == "k") gemm.k = parse_integer(word);
  if (column == "batch") gemm.batch_count = parse_integer(word);
  if (column == "dtype") set_dtype(draft, word);
  if (column == "layout") {
    require_one_of(kLayouts, word);
    gemm.a.order = word[0] == 'r' ? Order::row_major : Order::column_major;
    gemm.b.order = word[1] == 'r' ? Order::row_major : Order::column_major;
  }
  if (column == "epilogue") gemm.epilogue = parse_epilogue(word);
  if (column == "scales") draft.scales = parse_scales(word);
  if (column == "output") draft.d = parse_operand(word, Order::row_major);
  if (column == "peer") gemm.peer = parse_peer(word);
  if (column == "groups") gemm.groups = parse_integer(word, 0);
  if (column == "weights") gemm.weights.bits = parse_weight_bits(word);
  if (column == "group_size") gemm.weights.group_size = parse_group_size(word);
  if (column == "zero_points") gemm.weights.zero_points = parse_bool(word);
  if (column == "precision") gemm.precision = parse_precision(word);
}

bool is_column(const std::string& name) {
  return contains(kColumns, name) || contains(conv_columns(), name) || contains(routine_columns(), name);
}

/// A file holds GEMMs unless its header has a column that they lack.
Kind kind_of_file(const std::vector<std::string>& header) {
  if (contains(header, "n") && contains(header, "operation")) return Kind::routine;
  const auto is_for_convolutions = [](const auto& name) {
    return contains(conv_columns(), name) && !contains(kColumns, name);
  };
  return std::ranges::any_of(header, is_for_convolutions) && !contains(header, "m") ? Kind::convolution : Kind::gemm;
}

bool may_be_empty(const std::string& column, Kind kind) {
  if (kind == Kind::gemm) return contains(kSparseColumns, column);
  return column != "suite" && !(kind == Kind::routine ? contains(kRoutineNeeds, column) : contains(kConvSizes, column));
}

template <class Columns, class Required>
void check_header(const std::vector<std::string>& header, const Columns& columns, const Required& required) {
  for (const std::string& name : header) {
    if (name.empty() || contains(kRemarks, name)) continue;
    within("the header must name columns, separated by commas, semicolons or tabs",
           [&] { require_one_of(columns, name); });
    if (std::ranges::count(header, name) > 1) fail("the header has column '{}' twice", name);
  }
  for (const std::string_view name : required) {
    if (!contains(header, name)) fail("the header lacks column '{}'", name);
  }
}

/// A row's columns and words, but for those that it may leave empty and does.
using Row = std::vector<std::pair<std::string, std::string>>;

/// Spreadsheets add empty columns, so a field needs a name only if it holds something.
Row named_fields(std::vector<std::string> header, std::vector<std::string> fields, Kind kind) {
  header.resize(std::max(header.size(), fields.size()));
  fields.resize(header.size());
  Row row;
  for (size_t index = 0; index < header.size(); ++index) {
    const std::string& column = header[index];
    const std::string& word = fields[index];
    if (contains(kRemarks, column) || (word.empty() && (column.empty() || may_be_empty(column, kind)))) continue;
    if (column.empty()) fail("field {}, '{}', has no name in the header", index + 1, word);
    if (word.empty()) fail("column '{}' has no value", column);
    row.emplace_back(column, column == "suite" ? word : plain_number(word));
  }
  return row;
}

/// A row that names no pass stands for all three.
std::vector<Case> parse_convolutions(const Row& row, int dimensions) {
  bool names_pass = false;
  for (const auto& [column, word] : row) {
    if (column == "operation") dimensions = within("column 'operation'", [&] { return parse_operation(word); });
    names_pass = names_pass || column == "pass";
  }
  if (dimensions == 0) fail("column 'operation': a file of convolutions cannot hold a gemm");
  ConvDraft draft(dimensions);
  for (const auto& [column, word] : row) within(fmt::format("column '{}'", column), [&] { draft.set(column, word); });
  std::vector<Case> cases{draft.completed()};
  if (names_pass) return cases;
  for (const Pass pass : {Pass::data_gradient, Pass::weight_gradient}) {
    draft.set("pass", name_of(pass));
    cases.push_back(draft.completed());
  }
  return cases;
}

Case parse_routine_row(const Row& row) {
  const std::string& name = std::ranges::find(row, "operation", &Row::value_type::first)->second;
  RoutineDraft draft(within("column 'operation'", [&] { return parse_routine(name); }));
  for (const auto& [column, word] : row) within(fmt::format("column '{}'", column), [&] { draft.set(column, word); });
  return draft.completed();
}

Case parse_gemm(const Row& row) {
  Draft draft;
  std::optional<Precision> precision;
  for (const auto& [column, word] : row) {
    within(fmt::format("column '{}'", column), [&] { set_field(draft, column, word); });
    if (column != "precision" && draft.gemm.precision == Precision::full) continue;
    if (precision.value_or(draft.gemm.precision) != draft.gemm.precision) fail("'dtype' and 'precision' disagree");
    precision = draft.gemm.precision;
  }
  if (!is_packed(draft.gemm) && draft.gemm.weights != Weights{}) {
    fail("'group_size' and 'zero_points' need int4 or int8 in column 'weights'");
  }
  return draft.completed();
}

}  // namespace

std::vector<Case> parse_cases(std::string_view text) { return parse_cases_in(text, 2); }

std::vector<Case> parse_cases_in(std::string_view text, int dimensions) {
  Sheet sheet(text, is_column);
  const std::vector<std::string>& header = sheet.header().fields;
  const Kind kind = kind_of_file(header);
  within(fmt::format("line {}", sheet.header().line), [&] {
    if (kind == Kind::gemm && !header.empty()) check_header(header, kColumns, kSizes);
    if (kind == Kind::convolution) check_header(header, conv_columns(), kConvSizes);
    if (kind == Kind::routine) check_header(header, routine_columns(), kRoutineNeeds);
  });
  std::vector<Case> cases;
  while (const std::optional<CsvRow> row = sheet.next()) {
    within(fmt::format("line {}", row->line), [&] {
      const Row fields = named_fields(header, row->fields, kind);
      if (kind == Kind::gemm) cases.push_back(parse_gemm(fields));
      if (kind == Kind::convolution)
        std::ranges::copy(parse_convolutions(fields, dimensions), std::back_inserter(cases));
      if (kind == Kind::routine) cases.push_back(parse_routine_row(fields));
    });
  }
  if (cases.empty() && kind != Kind::gemm) fail("there are no cases: write a row for each under the header");
  if (cases.empty()) fail("there are no cases: write the header {} and a row for each", fmt::join(kColumns, ","));
  return cases;
}

std::vector<Case> select_suites(std::vector<Case> cases, const std::vector<std::string>& suites) {
  std::set<std::string> present;
  for (const Case& gemm : cases) present.insert(gemm.suite);
  if (present.contains("")) fail("the file has no column 'suite'");
  for (const std::string& suite : suites) require_one_of(present, suite);
  std::erase_if(cases, [&](const Case& gemm) { return !contains(suites, gemm.suite); });
  return cases;
}

}  // namespace kukri::cli
