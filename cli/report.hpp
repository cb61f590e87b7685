// The results as text: a table for people and rows for a CSV file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/plan.hpp"

namespace kukri::cli {

/// Writes to stdout at once, and throws if that fails.
void show(std::string_view text);

/// `ok`, `WRONG`, `refused` or `not run`.
const char* check_word(Outcome outcome);

/// What a table shows besides the cases and their kernels.
enum class Results : uint8_t { none, checks, times };

/// A row's measurements as text.
struct Figures {
  std::string microseconds;
  std::string rate;
  std::string peer_microseconds;
  std::string speed_up;
  std::string error;
  std::string peer_error;
};

/// Columns wide enough for all the jobs, so that each job's rows can be shown as soon as it is done.
class Table {
 public:
  Table(const std::vector<Job>& jobs, Results results);

  [[nodiscard]] std::string header() const;
  /// A row for each trial. Of several, the fastest that is right gets a star.
  [[nodiscard]] std::string rows(const Job& job) const;

 private:
  [[nodiscard]] std::string figures(const Figures& cells, char star, std::string_view check) const;
  [[nodiscard]] std::string line(std::string_view suite, std::string_view name, std::string_view rest) const;

  size_t suite_width_ = 0;
  size_t case_width_ = 0;
  Results results_;
  bool with_errors_ = false;
  bool of_routines_ = false;
};

/// For each suite, and each pass or routine in it, the geometric mean and the least of the speed-ups of each
/// case's fastest right trial. After a sweep, also the mean and the greatest of the times of the planner's first choice
/// over that trial's.
std::string summary(const std::vector<Job>& jobs);

/// How many trials were right, for a run that timed nothing.
std::string tally(const std::vector<Job>& jobs);

/// For cases of this kind: GEMMs, convolutions or routines.
std::vector<std::string> csv_header(const Case& gemm = {});
std::vector<std::string> csv_row(const Job& job, const Trial& trial, const std::string& gpu);

}  // namespace kukri::cli
