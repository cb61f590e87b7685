// Reading and writing comma-separated values.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kukri::cli {

struct CsvRow {
  int line = 0;  ///< Where the row starts, from 1.
  std::vector<std::string> fields;
};

/// Takes a byte-order mark, any line ending, and quoted fields with spaces around them.
class CsvReader {
 public:
  /// As many as a spreadsheet has columns.
  static constexpr size_t kMaxFields = 16384;

  /// The text must outlive the reader.
  explicit CsvReader(std::string_view text, char separator = ',');

  /// Nothing once the text has ended.
  std::optional<CsvRow> next();

 private:
  std::string take_field();

  std::string_view text_;
  char separator_;
  int line_ = 1;
};

/// A table as people and spreadsheets save it: with commas, semicolons or tabs, titles above its header, and blank
/// rows.
class Sheet {
 public:
  static constexpr int64_t kMaxLines = 250000;

  /// The header is the first row in which two fields are among `columns`, or else the first row. The text must outlive
  /// the sheet.
  Sheet(std::string_view text, const std::vector<std::string>& columns);

  /// Its names are normalized(), with `_` between their words. It has none if the text is blank.
  [[nodiscard]] const CsvRow& header() const { return header_; }

  /// The next row that is not blank. Its fields are normalized(), and the last is not empty.
  std::optional<CsvRow> next();

 private:
  /// Makes the next row the header, if there is one.
  bool advance_header();

  CsvReader reader_;
  CsvRow header_;
};

/// `4096` for `4096.0`, `4096,0` or `4.096e+03`, and `0.5` for `0,5`. Other words stay as they are, and so do `4.000`
/// and `4,096`, whose mark may be a separator of thousands.
std::string plain_number(const std::string& word);

/// One row and its line ending, with quotes around the fields that need them.
std::string format_csv(const std::vector<std::string>& fields);

enum class IfExists : uint8_t { refuse, overwrite, append };

/// A file that gets each row at once, so that a run that is cut short keeps what it measured.
class CsvWriter {
 public:
  /// Appends only to a file with the same header.
  CsvWriter(std::filesystem::path path, IfExists if_exists, const std::vector<std::string>& header);

  void write(const std::vector<std::string>& fields) { put(format_csv(fields)); }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  void put(const std::string& text);

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, Close> file_;
};

/// All the bytes of a file.
std::string read_file(const std::filesystem::path& path, size_t most_mebibytes = 1024);

}  // namespace kukri::cli
