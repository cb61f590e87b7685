#include "cli/flags.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <limits>
#include <sstream>

#include "cli/case_file.hpp"
#include "cli/case_text.hpp"
#include "cli/config_text.hpp"
#include "cli/conv_text.hpp"
#include "cli/error.hpp"
#include "cli/layout_flags.hpp"
#include "cli/routine_text.hpp"
#include "cli/text.hpp"
#include "runtime/tuning.hpp"

namespace kukri::cli {
namespace {

using gemm::Config;
using runtime::DeviceKind;

struct Flag {
  const char* name;
  const char* value;
  const char* help;
};

constexpr Flag kProblemFlags[] = {
    {"--m", "LIST", "Rows of A and D (4096; 256 on the emulator). A LIST is like 64,128:512:128"},
    {"--n", "LIST", "Columns of B (4096; 256)"},
    {"--k", "LIST", "Columns of A and rows of B (4096; 256)"},
    {"--batch_count", "LIST", "Matrices in a batch (1)"},
    {"--A", "TYPE:ORDER,...", "Such as f16:column (bf16:row)"},
    {"--B", "TYPE:ORDER,...", "(A's type, column)"},
    {"--C", "TYPE:ORDER,...", "(as D)"},
    {"--D", "TYPE:ORDER,...", "(as --C if that is given, else row, and A's type; bf16 for FP8, s32 for integers)"},
    {"--alpha", "X,...", "Coefficient of A * B (1)"},
    {"--beta", "X,...", "Coefficient of C (0)"},
    {"--precision", "NAME,...", "full; tf32 or f32x3 for f32; f16_sums for f16; fast_sums for FP8 (full)"},
    {"--scales", "NAME,...", "none, tensor, row or block (tensor for FP8, else none)"},
    {"--epilogue", "NAME,...", "none, or bias, residual and an activation joined by _, such as bias_gelu (none)"},
    {"--groups", "LIST", "Cut the M rows at random places into groups that each have their own B (0: no groups)"},
    {"--weights", "NAME,...", "none, or int4 or int8 for a B of packed weights (none)"},
};

/// Each sets the field of a ConvDraft that has its name.
constexpr Flag kConvFlags[] = {
    {"--images", "LIST", "Images in the batch (32; 2 on the emulator)"},
    {"--channels", "LIST", "Channels of x, in all groups (128; 64)"},
    {"--size", "AXES,...", "Pixels of x. AXES is a number for all axes, a range of those, or like 56x48 (28; 10)"},
    {"--filters", "LIST", "Filters, which are the channels of y (as --channels)"},
    {"--filter_size", "AXES,...", "Taps of a filter (3)"},
    {"--stride", "AXES,...", "(1)"},
    {"--padding", "AXES,...", "Zeros ahead of each axis (half the filter, rounded down, times the dilation)"},
    {"--padding_after", "AXES,...", "Zeros after each axis (as --padding)"},
    {"--dilation", "AXES,...", "(1)"},
    {"--dtype", "TYPE,...", "Of the inputs: f16, bf16, f32, or tf32 or f32x3 for f32 with that precision (bf16)"},
    {"--layout", "NAME,...", "channels_last or channels_first, for all three tensors (channels_last)"},
};

/// GEMM's flags that convolutions take too, and the fields that they set.
constexpr std::pair<const char*, const char*> kSharedFlags[] = {
    {"--groups", "groups"}, {"--D", "output"}, {"--precision", "precision"}, {"--epilogue", "epilogue"}};

/// Each sets the field of a RoutineDraft that has its name.
constexpr Flag kRoutineFlags[] = {
    {"--rhs", "LIST", "Columns of B, or its rows on the right (as --n; 1 for the solves)"},
    {"--order", "NAME,...", "column or row, or rc or cr for A's order and then the output's (column)"},
    {"--side", "NAME,...", "Where the square matrix stands: left or right (left)"},
    {"--triangle", "NAME,...", "lower or upper (lower)"},
    {"--diagonal", "NAME,...", "stored or unit (stored)"},
};

/// The other flags that routines take, and the fields that they set.
constexpr std::pair<const char*, const char*> kBorrowedFlags[] = {{"--m", "m"},         {"--n", "n"},
                                                                  {"--k", "k"},         {"--batch_count", "batch"},
                                                                  {"--dtype", "dtype"}, {"--precision", "precision"},
                                                                  {"--D", "output"},    {"--alpha", "alpha"},
                                                                  {"--beta", "beta"}};

/// In the order of Kind.
constexpr const char* kKinds[] = {"GEMMs", "convolutions", "BLAS routines and solvers"};

const char* name_of(Kind kind) { return kKinds[static_cast<int>(kind)]; }

constexpr Flag kConfigFlags[] = {
    {"--cta_m", "LIST", "Config::tile.m"},
    {"--cta_n", "LIST", "Config::tile.n"},
    {"--cta_k", "LIST", "Config::tile.k"},
    {"--cluster_m", "LIST", "Config::cluster.m"},
    {"--cluster_n", "LIST", "Config::cluster.n"},
    {"--cluster_k", "LIST", "Config::cluster.k"},
    {"--stages", "LIST", "Config::stages; 0 means as many as fit"},
    {"--schedule", "NAME,...", "Config::schedule: cooperative or pingpong"},
    {"--slices", "LIST", "Config::slices; 0 means stream-K"},
};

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

/// Calls `use(text)` for each time that the flag was given, and names the flag if that fails.
template <class Use>
void with(const CLI::App& command, const char* flag, Use use) {
  for (const std::string& text : command.get_option(flag)->results()) within(flag, [&] { use(text); });
}

/// Replaces each item by one copy for each value of the flag, if it was given. `set(item, value)` applies the value.
template <class Item, class Parse, class Set>
void cross(std::vector<Item>& items, const CLI::App& command, const char* flag, Parse parse, Set set) {
  with(command, flag, [&](const std::string& text) {
    const auto values = parse(text);
    if (items.size() * values.size() > kMaxListSize) fail("the lists give more than {} combinations", kMaxListSize);
    std::vector<Item> product;
    for (const Item& item : items) {
      for (const auto& value : values) set(product.emplace_back(item), value);
    }
    items = std::move(product);
  });
}

template <auto parse>
auto list_of(const std::string& text) {
  std::vector<decltype(parse(text))> values;
  for (const std::string& word : split(text, ',')) values.push_back(parse(word));
  return values;
}

std::vector<int> sizes(const std::string& text) { return parse_integers(text); }
std::vector<int> counts(const std::string& text) { return parse_integers(text, 0); }

std::vector<std::string> words(const std::string& text) { return split(text, ','); }

std::vector<Case> cases_from_flags(const CLI::App& command, DeviceKind device) {
  constexpr int kEmulatedSide = 256;
  Case base;
  if (device == DeviceKind::emulator) base.m = base.n = base.k = kEmulatedSide;
  std::vector<Draft> drafts{{base}};
  const auto vary = [&](const char* flag, auto parse, auto field) {
    cross(drafts, command, flag, parse, [&](Draft& draft, auto value) { draft.gemm.*field = value; });
  };
  const auto vary_operand = [&](const char* flag, void (*set)(Draft&, const std::string&)) {
    cross(drafts, command, flag, words, set);
  };
  vary("--m", sizes, &Case::m);
  vary("--n", sizes, &Case::n);
  vary("--k", sizes, &Case::k);
  vary("--batch_count", sizes, &Case::batch_count);
  vary_operand("--A", [](Draft& draft, const auto& word) { draft.gemm.a = parse_operand(word, Order::row_major); });
  vary_operand("--B", [](Draft& draft, const auto& word) {
    draft.gemm.b = parse_operand(word, Order::column_major);
    draft.b_type = draft.gemm.b.type;
  });
  vary_operand("--D", [](Draft& draft, const auto& word) { draft.d = parse_operand(word, Order::row_major); });
  vary_operand(
      "--C", [](Draft& draft, const auto& word) { draft.c = parse_operand(word, draft.d.value_or(Operand{}).order); });
  vary("--alpha", list_of<parse_real>, &Case::alpha);
  vary("--beta", list_of<parse_real>, &Case::beta);
  vary("--precision", list_of<parse_precision>, &Case::precision);
  cross(drafts, command, "--scales", list_of<parse_scales>, [](Draft& draft, Scales scales) { draft.scales = scales; });
  vary("--epilogue", list_of<parse_epilogue>, &Case::epilogue);
  vary("--groups", counts, &Case::groups);
  const auto vary_weights = [&](const char* flag, auto parse, auto field) {
    cross(drafts, command, flag, parse, [&](Draft& draft, auto value) { draft.gemm.weights.*field = value; });
  };
  vary_weights("--weights", list_of<parse_weight_bits>, &Weights::bits);
  vary_weights("--group_size", list_of<parse_group_size>, &Weights::group_size);
  vary_weights("--zero_points", list_of<parse_bool>, &Weights::zero_points);

  std::vector<Case> cases(drafts.size());
  std::ranges::transform(drafts, cases.begin(), &Draft::completed);
  cases.erase(std::unique(cases.begin(), cases.end()), cases.end());  // Plain weights have no group size.
  return cases;
}

/// The words of a list, with each range written out.
std::vector<std::string> words_and_ranges(const std::string& text) {
  std::vector<std::string> all;
  for (const std::string& word : words(text)) {
    if (word.find(':') == std::string::npos || word.find_first_of("0123456789") != 0) {
      all.push_back(word);
    } else {
      for (const int number : counts(word)) all.push_back(std::to_string(number));
    }
    if (all.size() > kMaxListSize) fail("the list has more than {} values", kMaxListSize);
  }
  return all;
}

std::vector<Case> convolutions_from_flags(const CLI::App& command, DeviceKind device, int dimensions) {
  const bool small = device == DeviceKind::emulator;
  ConvDraft base(dimensions);
  base.set("images", small ? "2" : "32");
  base.set("channels", small ? "64" : "128");
  base.set("size", small ? "10" : "28");
  base.set("filter_size", "3");
  std::vector<ConvDraft> drafts{base};
  const auto vary = [&](const char* flag, const char* field) {
    cross(drafts, command, flag, words_and_ranges, [&](ConvDraft& draft, const auto& word) { draft.set(field, word); });
  };
  for (const Flag& flag : kConvFlags) vary(flag.name, flag.name + 2);
  for (const auto& [flag, field] : kSharedFlags) vary(flag, field);
  vary("--pass", "pass");
  std::vector<Case> cases(drafts.size());
  std::ranges::transform(drafts, cases.begin(), &ConvDraft::completed);
  return cases;
}

/// What --operation names.
struct Operation {
  Kind kind = Kind::gemm;
  int dimensions = 0;
  std::vector<Routine> routines{};
};

Operation parse_operations(const std::string& text) {
  const std::vector<std::string> names = words(text);
  if (names.size() > 1 || find_routine(names.front())) return {Kind::routine, 0, list_of<parse_routine>(text)};
  std::string why;
  int dimensions = 0;
  attempt(why, [&] { dimensions = parse_operation(names.front()); });
  if (!why.empty()) fail("{}, {}", why, routine_names());
  return {dimensions > 0 ? Kind::convolution : Kind::gemm, dimensions};
}

std::vector<Case> routines_from_flags(const CLI::App& command, DeviceKind device,
                                      const std::vector<Routine>& routines) {
  std::vector<RoutineDraft> drafts;
  for (const Routine routine : routines) {
    drafts.emplace_back(routine).set("n", device == DeviceKind::emulator ? "150" : "4096");
  }
  const auto vary = [&](const char* flag, const char* field) {
    cross(drafts, command, flag, words_and_ranges,
          [&](RoutineDraft& draft, const auto& word) { draft.set(field, word); });
  };
  for (const auto& [flag, field] : kBorrowedFlags) vary(flag, field);
  for (const Flag& flag : kRoutineFlags) vary(flag.name, flag.name + 2);
  std::vector<Case> cases(drafts.size());
  std::ranges::transform(drafts, cases.begin(), &RoutineDraft::completed);
  return cases;
}

std::vector<Case> cases_from_file(const CLI::App& command, const std::string& path,
                                  const std::optional<Operation>& operation) {
  const int dimensions = operation ? operation->dimensions : 0;
  const std::string text = read_file(path);
  std::vector<Case> cases =
      within(path, [&] { return dimensions > 0 ? parse_cases_in(text, dimensions) : parse_cases(text); });
  const Kind kind = kind_of(cases.front());
  if (operation && operation->kind != kind) fail("--operation: {} holds {}; leave the flag out", path, name_of(kind));
  with(command, "--suite", [&](const std::string& names) { cases = select_suites(cases, split(names, ',')); });
  if (operation && kind == Kind::routine) {
    std::erase_if(
        cases, [&](const Case& gemm) { return std::ranges::count(operation->routines, gemm.routine->routine) == 0; });
    if (cases.empty()) fail("--operation: {} has no such case", path);
  }
  if (kind != Kind::convolution || command.get_option_no_throw("--pass") == nullptr) return cases;
  with(command, "--pass", [&](const std::string& names) {
    const std::vector<Pass> passes = list_of<parse_pass>(names);
    std::erase_if(cases, [&](const Case& gemm) { return std::ranges::count(passes, gemm.conv->pass) == 0; });
    if (cases.empty()) fail("{} has no such case", path);
  });
  return cases;
}

Selection read_selection(const CLI::App& command) {
  Selection selection;
  with(command, "--backend", [&](const std::string& text) { selection.backend = parse_backend(normalized(text)); });
  std::vector<Config> configs{{.backend = selection.backend.value_or(gemm::Backend::hopper)}};
  cross(configs, command, "--cta_m", sizes, [](Config& config, int m) { config.tile.m = m; });
  cross(configs, command, "--cta_n", sizes, [](Config& config, int n) { config.tile.n = n; });
  cross(configs, command, "--cta_k", sizes, [](Config& config, int k) { config.tile.k = k; });
  cross(configs, command, "--cluster_m", sizes, [](Config& config, int m) { config.cluster.m = m; });
  cross(configs, command, "--cluster_n", sizes, [](Config& config, int n) { config.cluster.n = n; });
  cross(configs, command, "--cluster_k", sizes, [](Config& config, int k) { config.cluster.k = k; });
  cross(configs, command, "--stages", counts, [](Config& config, int stages) { config.stages = stages; });
  cross(configs, command, "--schedule", list_of<parse_schedule>,
        [](Config& config, gemm::Schedule schedule) { config.schedule = schedule; });
  cross(configs, command, "--swap", list_of<parse_bool>, [](Config& config, bool swap) { config.swap = swap; });
  cross(configs, command, "--slices", counts, [](Config& config, int slices) { config.slices = slices; });

  size_t given = command.count("--swap");
  for (const Flag& flag : kConfigFlags) given += command.count(flag.name);
  if (given > 0) selection.forced = configs;
  with(command, "--config", [&](const std::string& text) {
    for (const Config& config : parse_configs(text)) selection.forced.push_back(config);
  });
  with(command, "--sweep", [&](const std::string& text) {
    selection.sweep = text == "all" ? std::numeric_limits<int>::max() : parse_integer(text);
  });
  with(command, "--route", [&](const std::string& text) { selection.route = parse_route(normalized(text)); });
  if ((selection.backend || selection.route) && selection.empty()) selection.sweep = 1;
  return selection;
}

bool is_set(const CLI::App& command, const char* flag) {
  bool set = false;
  with(command, flag, [&](const std::string& text) { set = parse_bool(text); });
  return set;
}

/// Those of the flags for cases and kernels that this kind of operation takes.
std::vector<std::string> flags_of(Kind kind) {
  std::vector<std::string> flags;
  const auto add = [&](const auto& table) {
    for (const Flag& flag : table) flags.emplace_back(flag.name);
  };
  if (kind == Kind::routine) {
    add(kRoutineFlags);
    for (const auto& [flag, field] : kBorrowedFlags) flags.emplace_back(flag);
    return flags;
  }
  flags = {"--swap", "--backend", "--config", "--sweep"};
  add(kConfigFlags);
  if (kind == Kind::gemm) {
    add(kProblemFlags);
    flags.emplace_back("--explain");
  } else {
    add(kConvFlags);
    for (const auto& [flag, field] : kSharedFlags) flags.emplace_back(flag);
    flags.insert(flags.end(), {"--pass", "--route"});
  }
  return flags;
}

/// Names a flag that was given but belongs to another kind of operation.
void refuse_foreign_flags(const CLI::App& command, Kind kind) {
  const std::vector<std::string> own = flags_of(kind);
  for (const Kind other : {Kind::gemm, Kind::convolution, Kind::routine}) {
    for (const std::string& flag : flags_of(other)) {
      const CLI::Option* const option = command.get_option_no_throw(flag);
      if (option == nullptr || option->count() == 0 || std::ranges::count(own, flag) > 0) continue;
      if (kind != Kind::gemm) {
        fail("{} is for {}, not {} (see kukri {} --help)", flag, name_of(other), name_of(kind), command.get_name());
      }
      fail("{} is for {}: add --operation={}, or leave it out", flag, name_of(other),
           other == Kind::routine ? "trsm" : "conv2d");
    }
  }
}

std::vector<Case> read_cases(const CLI::App& command, DeviceKind device) {
  std::optional<Operation> operation;
  with(command, "--operation", [&](const std::string& text) { operation = parse_operations(text); });
  const std::vector<std::string>& files = command.get_option("--cases")->results();
  std::vector<Case> cases;
  if (!files.empty()) cases = cases_from_file(command, files.front(), operation);
  const Kind kind = cases.empty() ? operation.value_or(Operation{}).kind : kind_of(cases.front());
  if (kind != Kind::gemm && command.get_name() == "tune") {
    fail("tuning files hold only GEMMs: {}", kind == Kind::routine
                                                 ? "time BLAS routines and solvers with kukri profile"
                                                 : "compare a convolution's kernels with kukri profile --sweep");
  }
  refuse_foreign_flags(command, kind);
  if (!cases.empty()) return cases;
  if (kind == Kind::routine) return routines_from_flags(command, device, operation->routines);
  return kind == Kind::gemm ? cases_from_flags(command, device)
                            : convolutions_from_flags(command, device, operation->dimensions);
}

DeviceKind read_device(const CLI::App& command) {
  DeviceKind device{};
  if (command.count("--device") == 0) require(runtime::device_from_environment(device));
  with(command, "--device", [&](const std::string& text) { require(runtime::parse_device(normalized(text), device)); });
  return device;
}

int read_rounds(const CLI::App& command) {
  constexpr int kMaxRounds = 1000;
  int rounds = kRounds;
  with(command, "--rounds", [&](const std::string& text) {
    rounds = parse_integer(text);
    if (rounds > kMaxRounds) fail("{} is more than {}", rounds, kMaxRounds);
  });
  return rounds;
}

/// Empty if the flag was not given.
std::filesystem::path read_path(const CLI::App& command, const char* flag) {
  std::filesystem::path path;
  with(command, flag, [&](const std::string& text) {
    if (text.empty()) fail("the file's name is empty");
    path = text;
  });
  return path;
}

void refuse_as_output(const std::filesystem::path& input, const char* what, const std::filesystem::path& output) {
  if (std::error_code error; std::filesystem::equivalent(input, output, error)) {
    fail("--output: {} is the {}; name another", input.string(), what);
  }
}

void set_peer(ProfileRequest& request, const std::string& text) {
  constexpr int kPeersForBest = 8;
  const std::string word = normalized(text);
  if (kind_of(request.cases.front()) != Kind::gemm) {
    for (Case& gemm : request.cases) gemm.peer = gemm.conv ? parse_conv_peer(word) : parse_routine_peer(word);
    return;
  }
  if (word != "first" && word != "best" && word != "plain") fail("'{}' is not one of first, best, plain", text);
  if (word == "best") request.peers = kPeersForBest;
  if (word != "plain") return;
  for (Case& gemm : request.cases) gemm.peer = PeerKind::plain;
}

ProfileRequest read_profile_flags(const CLI::App& command) {
  const DeviceKind device = read_device(command);
  for (const char* flag : {"--rounds", "--peer"}) {
    if (device == DeviceKind::emulator && command.count(flag) > 0)
      fail("{}: the emulator times nothing; leave it out", flag);
  }
  ProfileRequest request{.cases = read_cases(command, device),
                         .selection = read_selection(command),
                         .device = device,
                         .rounds = read_rounds(command),
                         .dry_run = is_set(command, "--dry-run"),
                         .explain = is_set(command, "--explain"),
                         .tuning = read_path(command, "--tuning"),
                         .output = read_path(command, "--output")};
  with(command, "--peer", [&](const std::string& text) { set_peer(request, text); });
  if (is_set(command, "--overwrite")) request.if_exists = IfExists::overwrite;
  if (is_set(command, "--append")) request.if_exists = IfExists::append;
  refuse_as_output(read_path(command, "--cases"), "case file", request.output);
  refuse_as_output(request.tuning, "tuning file", request.output);
  if (const char* named = runtime::tuning_file_from_environment())
    refuse_as_output(named, "tuning file", request.output);
  const bool quick = is_set(command, "--quick");
  for (Case& gemm : request.cases) gemm.quick = quick;
  return request;
}

TuneRequest read_tune_flags(const CLI::App& command) {
  DeviceKind device{};
  require(runtime::device_from_environment(device));
  if (device == DeviceKind::emulator) fail("tune needs a GPU, as the emulator times nothing: unset KUKRI_DEVICE");
  TuneRequest request{
      .cases = read_cases(command, device), .rounds = read_rounds(command), .output = read_path(command, "--output")};
  with(command, "--candidates", [&](const std::string& text) { request.candidates = parse_integer(text); });
  if (request.output.empty()) {
    const char* const named = runtime::tuning_file_from_environment();
    if (named == nullptr) fail("tune needs a file for its results: add --output=FILE.json or set KUKRI_TUNING_FILE");
    request.output = named;
  }
  return request;
}

/// `90`, `9.0`, `sm_90` or `sm_90a`.
int parse_capability(const std::string& text) {
  std::string word = normalized(text);
  if (word.starts_with("sm_")) word.erase(0, 3);
  if (word.ends_with('a')) word.pop_back();
  std::erase(word, '.');
  if (word.empty() || word.find_first_not_of("0123456789") != std::string::npos) {
    fail("'{}' is not a compute capability, such as 90 or sm_90a", text);
  }
  return parse_integer(word);
}

CompileRequest read_compile_flags(const CLI::App& command) {
  constexpr int kMaxSms = 4096;
  const DeviceKind device = read_device(command);
  CompileRequest request{.cases = read_cases(command, device),
                         .selection = read_selection(command),
                         .device = device,
                         .tuning = read_path(command, "--tuning")};
  with(command, "--arch", [&](const std::string& text) { request.capability = parse_capability(text); });
  with(command, "--sms", [&](const std::string& text) {
    request.sm_count = parse_integer(text);
    if (request.sm_count > kMaxSms) fail("{} is more than {}", text, kMaxSms);
  });
  return request;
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
  if (profile->parsed()) return read_profile_flags(*profile);
  if (tune->parsed()) return read_tune_flags(*tune);
  if (compile->parsed()) return read_compile_flags(*compile);
  if (layout->parsed()) return drawing;
  if (info->parsed()) return InfoRequest{};
  return TextRequest{app.help()};
}

}  // namespace kukri::cli
