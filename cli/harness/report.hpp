// The results as text: a table for people and rows for a CSV file.
#pragma once

#include "cli/harness/plan.hpp"

namespace kukri::cli {

/// `ok`, `WRONG`, `refused` or `not run`.
const char* check_word(Outcome outcome);

/// What a table shows besides the cases and their kernels.
enum class Results : uint8_t { none, checks, times };

/// A row's measurements as text.
struct Figures {
  std::string microseconds;
  std::string rate;
  std::string baseline_microseconds;
  std::string speed_up;
  std::string error;
  std::string baseline_error;
};

/// Columns wide enough for all the jobs, so that each job's rows can be shown as soon as it is done.
class Table {
 public:
  Table(const std::vector<Job>& jobs, Results results);

  [[nodiscard]] std::string header() const;
  /// A row for each measurement. Of several, the fastest that is right gets a star.
  [[nodiscard]] std::string rows(const Job& job) const;

 private:
  [[nodiscard]] std::string figures(const Figures& cells, char star, std::string_view check) const;
  [[nodiscard]] std::string line(std::string_view suite, std::string_view name, std::string_view rest) const;

  size_t suite_width_ = 0;
  size_t case_width_ = 0;
  Results results_;
  bool with_errors_ = false;
  ReportStyle style_;
};

/// For each suite, and each Case::group() in it, the geometric mean and the least of the speed-ups. A case counts with
/// its fastest right measurement. After a sweep, it also says how much slower the planner's first choice was.
std::string summary(const std::vector<Job>& jobs);

/// How many measurements were right, for a run that timed nothing.
std::string tally(const std::vector<Job>& jobs);

/// The names of a CSV file's columns, and one measurement's values.
Cells csv_cells(const Job& job, const Measurement& measurement, const std::string& gpu);

}  // namespace kukri::cli
