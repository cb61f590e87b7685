// `kukri profile`, from its flags to the last line of the summary.
#include "cli/args/cases.hpp"
#include "cli/commands/commands.hpp"
#include "cli/harness/bench.hpp"
#include "cli/harness/report.hpp"
#include "cli/harness/target.hpp"
#include "cli/support/csv.hpp"
#include "cli/support/output.hpp"

namespace kukri::cli {
namespace {

/// Refuses to write over one of the run's inputs.
std::filesystem::path read_output(const GivenFlags& given) {
  std::filesystem::path output = given.path("--output");
  const auto refuse = [&](const std::filesystem::path& input, const char* what) {
    if (std::error_code error; std::filesystem::equivalent(input, output, error)) {
      fail("--output: {} is the {}; name another", input.string(), what);
    }
  };
  refuse(given.path("--cases"), "case file");
  refuse(given.path("--tuning"), "tuning file");
  if (const char* const named = runtime::tuning_file_from_environment()) refuse(named, "tuning file");
  return output;
}

/// The first lines of a timed run: the GPU, the baselines, and how their work differs from kukri's.
std::string preamble(const std::vector<Job>& jobs, const Target& target, int rounds) {
  std::vector<std::string> libraries;
  std::vector<std::string> caveats;
  for (const Job& job : jobs) {
    const BaselineNotes notes =
        job.subject->baseline == kNoBaseline ? BaselineNotes{{"no peer"}} : job.subject->baseline_notes();
    for (const std::string& library : notes.libraries) {
      if (!contains(libraries, library)) libraries.push_back(library);
    }
    for (const std::string& caveat : notes.caveats) {
      if (!contains(caveats, caveat + "\n")) caveats.push_back(caveat + "\n");
    }
  }
  return fmt::format("{}, {}, median of {} rounds\n{}\n", target.name, fmt::join(libraries, " and "), rounds,
                     fmt::join(caveats, ""));
}

/// The names of the cells, or their values.
std::vector<std::string> csv_fields(const Cells& cells, bool names) {
  std::vector<std::string> fields;
  for (const auto& [name, value] : cells) fields.emplace_back(names ? name : value);
  return fields;
}

/// Returns whether every kernel ran and was right; in a dry run, whether every case has a kernel.
bool profile(const GivenFlags& given, const Benchmarks& benchmarks) {
  const runtime::DeviceKind device = read_device(given);
  const bool emulated = device == runtime::DeviceKind::emulator;
  for (const char* flag : {"--rounds", "--peer"}) {
    if (emulated && given.has(flag)) fail("{}: the emulator times nothing; leave it out", flag);
  }
  std::vector<Job> jobs = jobs_of(read_cases(given, benchmarks, emulated), given.is_set("--quick"));
  const int sweep = read_sweep(given);
  const int rounds = read_rounds(given);
  const bool explains = given.is_set("--explain");
  const bool dry_run = given.is_set("--dry-run");
  const std::filesystem::path output = read_output(given);
  IfExists if_exists = given.is_set("--overwrite") ? IfExists::overwrite : IfExists::refuse;
  if (given.is_set("--append")) if_exists = IfExists::append;
  use_tuning(given.path("--tuning"));

  const Target target = dry_run
                            ? planning_target(device, jobs)
                            : running_target(device, jobs, "profile needs a GPU (--device=emu and --dry-run do not)");
  plan_all(jobs, sweep, target.info);
  const Table table(jobs, dry_run ? Results::none : (emulated ? Results::checks : Results::times));
  const auto show_rows = [&](const Job& job) {
    show(table.rows(job) + (explains ? job.subject->explain(target.info) : ""));
  };
  if (dry_run) {
    show(fmt::format("Planned for {}\n\n{}", target.name, table.header()));
    std::ranges::for_each(jobs, show_rows);
    return all_are(jobs, Outcome::planned);
  }

  std::optional<CsvWriter> file;
  if (!output.empty()) file.emplace(output, if_exists, csv_fields(csv_cells(jobs.front(), {}, ""), true));
  compile_all(jobs, target.info);
  Bench bench(device, require_memory(device, jobs));  // Only now are the workspaces known.
  show(emulated
           ? fmt::format("CPU emulator of an sm_{} GPU with {} SMs: results are verified, and nothing is timed\n\n",
                         target.info.capability, target.info.sm_count)
           : preamble(jobs, target, rounds));
  show(table.header());
  Progress progress("cases done", jobs.size());
  for (Job& job : jobs) {
    if (job.runnable()) within(job.subject->label(), [&] { bench.measure(job, rounds); });
    for (const Measurement& each : job.measurements) {
      if (file) file->write(csv_fields(csv_cells(job, each, target.name), false));
    }
    show_rows(job);
    progress.advance();
  }
  show("\n" + (emulated ? tally(jobs) : summary(jobs)));
  return all_are(jobs, Outcome::right);
}

}  // namespace

Command profile_command(const Benchmarks& benchmarks) {
  Command command{"profile", "Check GEMMs, convolutions or solvers, and time them beside NVIDIA's",
                  [&](const GivenFlags& given) { return profile(given, benchmarks); }};
  add_case_flags(command, schemas_of(benchmarks));
  add_kernel_flags(command, schemas_of(benchmarks));
  std::string baselines;
  for (const Benchmark& benchmark : benchmarks) baselines = joined(baselines, ". ", benchmark.baseline_help);
  command.add("Run",
              {{"--device", "gpu|emu", "emu verifies on the CPU emulator and times nothing (KUKRI_DEVICE, else gpu)"},
               kTuningFlag,
               {"--peer", "first|best|plain", baselines},
               kRoundsFlag,
               {"--quick", "", "Short graphs, for ranking many kernels; not for figures to quote"},
               {"--output", "FILE.csv", "Also write the rows to a new file"},
               {"--overwrite", "", "Replace the output file", "--output"},
               {"--append", "", "Add to the output file", "--output", "--overwrite"},
               {.name = "--dry-run", .help = "List the cases and their kernels; needs no GPU", .excludes = "--output"},
               {"--explain", "", "Show why kukri::matmul chooses each kernel"}});
  return command;
}

}  // namespace kukri::cli
