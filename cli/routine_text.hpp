// BLAS routines and solvers in words: the fields that flags and case files share, and the label of a row.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/case.hpp"

namespace kukri::cli {

/// A routine's case as flags or a file's row give it. What they leave out follows from the rest.
class RoutineDraft {
 public:
  explicit RoutineDraft(Routine routine);

  /// `field` is a column of a case file. `word` is normalized(). Throws with what would work.
  void set(std::string_view field, const std::string& word);

  /// Throws if the fields disagree.
  [[nodiscard]] Case completed() const;

 private:
  void set_order(const std::string& word);

  Draft draft_;
  RoutineShape shape_;
  std::optional<Precision> precision_;
  std::optional<DataType> output_;
};

std::optional<Routine> find_routine(std::string_view word);
Routine parse_routine(std::string_view word);
/// Their names, separated by commas.
std::string routine_names();

/// Such as `trsm n=4096 f32`, followed by whatever differs from the defaults.
std::string routine_label(const Case& gemm);

/// The columns that describe a case in the tool's output, and their values. One that the routine lacks is empty.
std::vector<std::string> routine_columns();
std::vector<std::string> routine_fields(const Case& gemm);

}  // namespace kukri::cli
