// The commands, and the flags that several of them take.
#pragma once

#include "cli/harness/plan.hpp"

namespace kukri::cli {

// `benchmarks` must outlive each command.
Command profile_command(const Benchmarks& benchmarks);
Command tune_command(const Benchmarks& benchmarks);
Command compile_command(const Benchmarks& benchmarks);
Command info_command(const Benchmarks& benchmarks);
Command layout_command();

std::vector<Command> all_commands(const Benchmarks& benchmarks);

/// Returns as Command::run does.
bool run_command_line(int argc, const char* const* argv, const Benchmarks& benchmarks);

inline const Flag kRoundsFlag{"--rounds", "N", "Timed rounds, of which the median counts (15)"};
inline const Flag kTuningFlag{"--tuning", "FILE.json", "A file from kukri tune (KUKRI_TUNING_FILE)"};

/// From --device, or else from KUKRI_DEVICE.
runtime::DeviceKind read_device(const GivenFlags& given);
inline int read_rounds(const GivenFlags& given) { return given.number("--rounds", 1000).value_or(15); }
/// How many of the planner's candidates --sweep asks for.
int read_sweep(const GivenFlags& given);

/// Plans each job with its first `candidates` and the output file's present entry.
void plan_tuning(std::vector<Job>& jobs, int candidates, const DeviceInfo& target, const std::filesystem::path& output);

/// Ranks each job's measurements at the quick pace and races the best at the full one, both through `measure`, which
/// does as Bench::measure. It saves and shows each winner at once. Returns whether no kernel failed or was wrong.
bool tune_jobs(std::vector<Job>& jobs, const DeviceInfo& target, const std::filesystem::path& output,
               const std::function<void(Job&)>& measure);

}  // namespace kukri::cli
