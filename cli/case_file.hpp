// Lists of cases in CSV files, such as those in bench/.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/case.hpp"

namespace kukri::cli {

inline constexpr size_t kMaxCaseMebibytes = 16;

/// Throws with the line and the cause if the text is not a list of one case or more. They are all GEMMs, all
/// convolutions or all routines.
std::vector<Case> parse_cases(std::string_view text);

/// The same, where a convolution that names no operation has this many spatial dimensions and not 2.
std::vector<Case> parse_cases_in(std::string_view text, int dimensions);

/// The cases of the named suites, each of which must have some.
std::vector<Case> select_suites(std::vector<Case> cases, const std::vector<std::string>& suites);

}  // namespace kukri::cli
