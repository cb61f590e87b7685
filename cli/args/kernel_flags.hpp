// A gemm::Config from flags, or from the C++ initialiser that the tool prints for it. Both follow from its
// KUKRI_FIELDS.
#pragma once

#include <kukri/gemm/config.hpp>

#include "cli/args/flags.hpp"

namespace kukri::cli {

/// One or more such as `{.tile = {128, 256, 64}, .cluster = {.m = 2}}`, with commas, spaces or line endings between
/// them. A field that is left out has the value that C++ would give it.
std::vector<gemm::Config> parse_configs(std::string_view text);

/// A flag for each field, and --config.
std::vector<Flag> config_flags();

/// What those flags ask for.
struct ForcedConfigs {
  std::vector<gemm::Config> configs{};
  std::optional<gemm::Backend> backend{};  ///< Also narrows the planner's candidates.
};

ForcedConfigs read_config_flags(const GivenFlags& given);

}  // namespace kukri::cli
