// From flags, or from a CSV file such as those in bench/, to partial cases. There is at least one, and all have the
// same schema. The first schema is the default.
#pragma once

#include "cli/args/fields.hpp"

namespace kukri::cli {

/// Declares --operation, --cases, --suite and the flags of all fields.
void add_case_flags(Command& command, const std::vector<Schema>& schemas);

/// Declares --sweep, and the flags by which operations choose kernels.
void add_kernel_flags(Command& command, const std::vector<Schema>& schemas);

/// Refuses flags that belong to another schema. It returns all the rows of a file, whichever the flags select.
std::vector<PartialCase> read_partial_cases(const GivenFlags& given, const std::vector<Schema>& schemas, bool emulated);

/// Throws with the line and the cause.
std::vector<PartialCase> parse_case_file(std::string_view text, const std::vector<Schema>& schemas);

}  // namespace kukri::cli
