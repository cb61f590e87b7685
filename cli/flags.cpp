#include "cli/flags.hpp"

#include <CLI/CLI.hpp>
#include <sstream>

#include "cli/error.hpp"
#include "cli/flag_tables.hpp"
#include "cli/layout_flags.hpp"
#include "cli/request_flags.hpp"

namespace kukri::cli {
namespace {

constexpr Flag kRoundsFlag{"--rounds", "N", "Timed rounds, of which the median counts (15)"};
constexpr Flag kTuningFlag{"--tuning", "FILE.json", "A file from kukri tune for kukri::matmul (KUKRI_TUNING_FILE)"};

/// Declares flags under one heading of a command's help.
struct Group {
  CLI::App& command;
  const char* heading;

  CLI::Option* add(const Flag& flag) {
    return command.add_option(flag.name, CLI::callback_t{}, flag.help)->type_name(flag.value)->group(heading);
  }
  CLI::Option* add_switch(const char* name, const char* help) {
    return command.add_flag(name)->description(help)->group(heading);
  }
};

void declare_case_flags(CLI::App& command) {
  Group group{command, "Cases"};
  group.add(
      {"--operation", "NAME",
       "gemm, conv1d, conv2d, conv3d, or a list of gemv, syrk, herk, syr2k, her2k, symm, hemm, trmm, trsm, cholesky, "
       "cholesky_solve, lu_factor, lu_solve and refined_solve (gemm, or what the case file holds)"});
  CLI::Option* const cases = group.add({"--cases", "FILE.csv", "Read the cases from a file like bench/gemm.csv"});
  group.add({"--suite", "NAME,...", "Take only these suites from the file"})->needs(cases);
  for (const Flag& flag : kProblemFlags) group.add(flag)->excludes(cases);
  group.add({"--group_size", "N,...", "Weights that share a scale: 32, 64, 128, or 0 for a whole column (128)"})
      ->needs("--weights");
  group.add_switch("--zero_points{true}", "The weights have zero points; --zero_points=0,1 tries both")
      ->needs("--weights");
}

void declare_conv_flags(CLI::App& command) {
  Group group{command, "Convolutions (they also take --groups, --D=TYPE, --precision and --epilogue)"};
  for (const Flag& flag : kConvFlags) group.add(flag)->excludes("--cases");
  group.add({"--pass", "NAME,...", "forward, data_gradient or weight_gradient (forward; all that a case file has)"});
  group.add({"--route", "NAME", "implicit, plain or direct; alone, the planner picks its kernel"});
}

void declare_routine_flags(CLI::App& command) {
  Group group{command,
              "BLAS routines and solvers (they also take --n, --m and --k (as --n), --batch_count, --dtype (f32), "
              "--precision, --D=TYPE, --alpha and --beta)"};
  for (const Flag& flag : kRoutineFlags) group.add(flag)->excludes("--cases");
}

void declare_kernel_flags(CLI::App& command) {
  Group group{command, "Kernels (kukri::matmul chooses, unless any of these is given)"};
  for (const Flag& flag : kConfigFlags) group.add(flag);
  group.add_switch("--swap{true}", "Config::swap; --swap=0,1 tries both");
  group.add_switch("--unaligned{true}", "Config::unaligned; --unaligned=0,1 tries both");
  group.add({"--backend", "NAME", "hopper, ampere, volta, cuda_cores or half2; alone, the planner picks its tile"});
  group.add({"--config", "'{...},...'", "Configs as the table prints them; may be repeated"})->take_all();
  group.add_switch("--sweep{all}", "The planner's candidates; --sweep=N takes the first N");
}

const CLI::App* add_profile_command(CLI::App& app) {
  Group run{*app.add_subcommand("profile", "Check GEMMs, convolutions or solvers, and time them beside NVIDIA's"),
            "Run"};
  declare_case_flags(run.command);
  declare_conv_flags(run.command);
  declare_routine_flags(run.command);
  declare_kernel_flags(run.command);
  run.add({"--device", "gpu|emu", "emu verifies on the CPU emulator and times nothing (KUKRI_DEVICE, else gpu)"});
  run.add(kTuningFlag);
  run.add({"--peer", "first|best|plain",
           "cuBLASLt's first choice, the best of its first eight, or kukri's plain GEMM (first). For convolutions, "
           "cudnn or none. For BLAS routines and solvers, vendor or none"});
  run.add(kRoundsFlag);
  run.add_switch("--quick", "Short graphs, for ranking many kernels; not for figures to quote");
  CLI::Option* const output = run.add({"--output", "FILE.csv", "Also write the rows to a new file"});
  CLI::Option* const overwrite = run.add_switch("--overwrite", "Replace the output file")->needs(output);
  run.add_switch("--append", "Add to the output file")->needs(output)->excludes(overwrite);
  run.add_switch("--dry-run", "List the cases and their kernels; needs no GPU")->excludes(output);
  run.add_switch("--explain", "Show why kukri::matmul chooses each kernel");
  return &run.command;
}

const CLI::App* add_tune_command(CLI::App& app) {
  Group run{*app.add_subcommand("tune", "Measure kernels, and save the fastest for kukri::matmul to use"), "Run"};
  declare_case_flags(run.command);
  run.add({"--candidates", "N", "How many of the planner's first choices to measure (32)"});
  run.add(kRoundsFlag);
  run.add({"--output", "FILE.json", "The tuning file to make or add to (KUKRI_TUNING_FILE)"});
  return &run.command;
}

const CLI::App* add_compile_command(CLI::App& app) {
  Group target{*app.add_subcommand("compile", "Fill the kernel cache ahead of time; needs no GPU"), "Target"};
  declare_case_flags(target.command);
  declare_conv_flags(target.command);
  declare_routine_flags(target.command);
  declare_kernel_flags(target.command);
  target.add({"--arch", "NUMBER", "A compute capability, such as 90 or sm_90a (this GPU's, else an H100's)"});
  target.add({"--sms", "N", "The GPU's SMs (this GPU's, else 132)"});
  target.add({"--device", "gpu|emu", "emu compiles for the CPU emulator (KUKRI_DEVICE, else gpu)"});
  target.add(kTuningFlag);
  return &target.command;
}

GivenFlags given_to(const CLI::App& command) {
  GivenFlags given{command.get_name()};
  for (const CLI::Option* const option : command.get_options()) given.texts[option->get_name()] = option->results();
  return given;
}

}  // namespace

Request parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Dense linear algebra on tensor cores", "kukri");
  app.set_version_flag("--version", "kukri " KUKRI_VERSION);
  app.require_subcommand(0, 1);
  const CLI::App* const profile = add_profile_command(app);
  const CLI::App* const tune = add_tune_command(app);
  const CLI::App* const compile = add_compile_command(app);
  const CLI::App* const info =
      app.add_subcommand("info", "Show the GPUs, the emulator, the toolkit and the kernel cache");
  LayoutRequest drawing;
  const CLI::App* const layout = add_layout_command(app, drawing);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& success) {
    std::ostringstream text;
    app.exit(success, text);
    return TextRequest{text.str()};
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> named = app.get_subcommands();
    fail("{} (see kukri {}--help)", error.what(), named.empty() ? "" : named.front()->get_name() + " ");
  }
  if (profile->parsed()) return read_profile_flags(given_to(*profile));
  if (tune->parsed()) return read_tune_flags(given_to(*tune));
  if (compile->parsed()) return read_compile_flags(given_to(*compile));
  if (layout->parsed()) return drawing;
  if (info->parsed()) return InfoRequest{};
  return TextRequest{app.help()};
}

}  // namespace kukri::cli
