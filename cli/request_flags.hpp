// From a command's flags to its request. Each throws with the flag and the cause if anything is wrong.
#pragma once

#include "cli/given_flags.hpp"
#include "cli/request.hpp"

namespace kukri::cli {

ProfileRequest read_profile_flags(const GivenFlags& given);
TuneRequest read_tune_flags(const GivenFlags& given);
CompileRequest read_compile_flags(const GivenFlags& given);

}  // namespace kukri::cli
