#include "cli/support/csv.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "cli/support/error.hpp"
#include "runtime/support/read_file.hpp"

namespace kukri::cli {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

/// Removes the prefix from the text, if it is there.
bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Removes and returns the text up to `end`, or all of it if that is npos.
std::string_view take_until(std::string_view& text, size_t end) {
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

CsvReader::CsvReader(std::string_view text, char separator) : text_(text), separator_(separator) {
  if (text.find('\0') != std::string_view::npos) fail("line 1: not UTF-8 text; save the file as CSV in UTF-8");
  take(text_, "\xef\xbb\xbf");
}

std::string CsvReader::take_field() {
  const std::string_view spaces = separator_ == '\t' ? " " : " \t";
  const char ends[] = {separator_, '\r', '\n', '\0'};
  take_until(text_, text_.find_first_not_of(spaces));
  if (!take(text_, "\"")) return std::string(take_until(text_, text_.find_first_of(ends)));
  std::string field;
  while (true) {
    field += take_until(text_, text_.find('"'));
    if (!take(text_, "\"")) fail("line {}: a quote is never closed", line_);
    if (!take(text_, "\"")) break;
    field += '"';
  }
  line_ += static_cast<int>(std::ranges::count(field, '\n'));
  take_until(text_, text_.find_first_not_of(spaces));
  return field;
}

std::optional<CsvRow> CsvReader::next() {
  if (text_.empty()) return std::nullopt;
  CsvRow row{line_, {take_field()}};
  while (take(text_, {&separator_, 1})) {
    if (row.fields.size() == kMaxFields) fail("line {}: it has more than the limit of {} fields", line_, kMaxFields);
    row.fields.push_back(take_field());
  }
  if (!text_.empty() && !take(text_, "\r\n") && !take(text_, "\n") && !take(text_, "\r")) {
    fail("line {}: a closing quote is followed by '{}', not by '{}'", line_, text_.front(), separator_);
  }
  ++line_;
  return row;
}

std::string format_csv(const std::vector<std::string>& fields) {
  std::string row;
  std::string_view separator;
  for (const std::string& field : fields) {
    row += std::exchange(separator, ",");
    const std::string_view quote = field.find_first_of(",\"\r\n") == std::string::npos ? "" : "\"";
    row += quote;
    for (const char letter : field) row.append(letter == '"' ? 2 : 1, letter);
    row += quote;
  }
  return row + '\n';
}

CsvWriter::CsvWriter(std::filesystem::path path, IfExists if_exists, const std::vector<std::string>& header)
    : path_(std::move(path)) {
  const bool continues = if_exists == IfExists::append && std::filesystem::is_regular_file(path_);
  const std::string old = continues ? read_file(path_) : "";
  if (!old.empty()) {
    const std::optional<CsvRow> first = within(path_.string(), [&] { return CsvReader(old).next(); });
    if (!first || first->fields != header) {
      fail("cannot append to {}: it has other columns than this command writes", path_.string());
    }
  }
  const char* const replacing = if_exists == IfExists::overwrite ? "w" : "wx";
  file_.reset(std::fopen(path_.c_str(), if_exists == IfExists::append ? "a" : replacing));
  if (!file_ && errno == EEXIST) fail("{} exists: add --overwrite or --append, or name another file", path_.string());
  if (!file_) fail("cannot write {}: {}", path_.string(), last_error());
  if (old.empty()) {
    write(header);
  } else if (!old.ends_with('\n')) {
    put("\n");
  }
}

void CsvWriter::put(const std::string& text) {
  if (std::fputs(text.c_str(), file_.get()) == EOF || std::fflush(file_.get()) != 0) {
    fail("cannot write {}: {}", path_.string(), last_error());
  }
}

std::string read_file(const std::filesystem::path& path, size_t most_mebibytes) {
  if (std::filesystem::is_directory(path)) fail("cannot read {}: it is a folder", path.string());
  std::string text;
  within("cannot read " + path.string(), [&] { require(runtime::read_file(path, most_mebibytes, text)); });
  return text;
}

}  // namespace kukri::cli
