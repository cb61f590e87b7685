// A table as people and spreadsheets save it: with commas, semicolons or tabs, titles above its header, and blank rows.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/support/csv.hpp"

namespace kukri::cli {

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

}  // namespace kukri::cli
