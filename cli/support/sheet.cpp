// Finds the table in what a spreadsheet has saved.
#include <cmath>

#include "cli/support/csv.hpp"
#include "cli/support/text.hpp"

namespace kukri::cli {
namespace {

constexpr int kMaxTitleRows = 20;
constexpr std::string_view kDigits = "0123456789";

bool may_group_thousands(std::string_view word) {
  const size_t mark = word.find_first_not_of(kDigits);
  return mark >= 1 && mark <= 3 && word.front() != '0' && (word[mark] == '.' || word[mark] == ',') &&
         word.size() == mark + 4 && word.find_last_not_of(kDigits) == mark;
}

}  // namespace

Sheet::Sheet(std::string_view text, const std::vector<std::string>& columns) : reader_(text) {
  const auto is_column = [&](const std::string& name) { return contains(columns, name); };
  const int64_t line_ends = std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
  if (line_ends > kMaxLines) fail("it has {} lines, and the limit is {}", line_ends, kMaxLines);
  for (const char separator : {',', ';', '\t'}) {
    reader_ = CsvReader(text, separator);
    bool found = false;
    std::string misquoted;  // Quotes may make sense only with another separator.
    attempt(misquoted, [&] {
      for (int row = 0; row <= kMaxTitleRows && !found && advance_header(); ++row) {
        found = std::ranges::count_if(header_.fields, is_column) >= 2;
      }
    });
    if (found) return;
  }
  reader_ = CsvReader(text);
  advance_header();
}

bool Sheet::advance_header() {
  header_ = next().value_or(CsvRow{});
  for (std::string& name : header_.fields) {
    std::ranges::replace_if(name, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  }
  return !header_.fields.empty();
}

std::optional<CsvRow> Sheet::next() {
  while (std::optional<CsvRow> row = reader_.next()) {
    std::vector<std::string>& fields = row->fields;
    while (!fields.empty() && normalized(fields.back()).empty()) fields.pop_back();
    for (std::string& field : fields) field = normalized(field);
    if (!fields.empty()) return row;
  }
  return std::nullopt;
}

std::string plain_number(const std::string& word) {
  if (word.find_first_not_of("0123456789.,e+-") != std::string::npos || may_group_thousands(word)) return word;
  std::string pointed = word;
  std::ranges::replace(pointed, ',', '.');
  double number = 0;
  std::string no_number;
  attempt(no_number, [&] { number = parse_real(pointed); });
  if (!no_number.empty()) return word;
  return number == std::floor(number) ? fmt::format("{:.0f}", number) : pointed;
}

}  // namespace kukri::cli
