#include "cli/case_flags.hpp"

#include <algorithm>

#include "cli/case_file.hpp"
#include "cli/case_text.hpp"
#include "cli/conv_text.hpp"
#include "cli/csv.hpp"
#include "cli/flag_tables.hpp"
#include "cli/routine_text.hpp"

namespace kukri::cli {
namespace {

using runtime::DeviceKind;

/// In the order of Kind.
constexpr const char* kKinds[] = {"GEMMs", "convolutions", "BLAS routines and solvers"};

const char* name_of(Kind kind) { return kKinds[static_cast<int>(kind)]; }

std::vector<std::string> words(const std::string& text) { return split(text, ','); }

std::vector<Case> cases_from_flags(const GivenFlags& given, DeviceKind device) {
  constexpr int kEmulatedSide = 256;
  Case base;
  if (device == DeviceKind::emulator) base.m = base.n = base.k = kEmulatedSide;
  std::vector<Draft> drafts{{base}};
  const auto vary = [&](const char* flag, auto parse, auto field) {
    given.cross(drafts, flag, parse, [&](Draft& draft, auto value) { draft.gemm.*field = value; });
  };
  const auto vary_operand = [&](const char* flag, void (*set)(Draft&, const std::string&)) {
    given.cross(drafts, flag, words, set);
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
  given.cross(drafts, "--scales", list_of<parse_scales>, [](Draft& draft, Scales scales) { draft.scales = scales; });
  vary("--epilogue", list_of<parse_epilogue>, &Case::epilogue);
  vary("--groups", counts, &Case::groups);
  const auto vary_weights = [&](const char* flag, auto parse, auto field) {
    given.cross(drafts, flag, parse, [&](Draft& draft, auto value) { draft.gemm.weights.*field = value; });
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

std::vector<Case> convolutions_from_flags(const GivenFlags& given, DeviceKind device, int dimensions) {
  const bool small = device == DeviceKind::emulator;
  ConvDraft base(dimensions);
  base.set("images", small ? "2" : "32");
  base.set("channels", small ? "64" : "128");
  base.set("size", small ? "10" : "28");
  base.set("filter_size", "3");
  std::vector<ConvDraft> drafts{base};
  const auto vary = [&](const char* flag, const char* field) {
    given.cross(drafts, flag, words_and_ranges, [&](ConvDraft& draft, const auto& word) { draft.set(field, word); });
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

std::vector<Case> routines_from_flags(const GivenFlags& given, DeviceKind device,
                                      const std::vector<Routine>& routines) {
  std::vector<RoutineDraft> drafts;
  for (const Routine routine : routines) {
    drafts.emplace_back(routine).set("n", device == DeviceKind::emulator ? "150" : "4096");
  }
  const auto vary = [&](const char* flag, const char* field) {
    given.cross(drafts, flag, words_and_ranges, [&](RoutineDraft& draft, const auto& word) { draft.set(field, word); });
  };
  for (const auto& [flag, field] : kBorrowedFlags) vary(flag, field);
  for (const Flag& flag : kRoutineFlags) vary(flag.name, flag.name + 2);
  std::vector<Case> cases(drafts.size());
  std::ranges::transform(drafts, cases.begin(), &RoutineDraft::completed);
  return cases;
}

std::vector<Case> cases_from_file(const GivenFlags& given, const std::string& path,
                                  const std::optional<Operation>& operation) {
  const int dimensions = operation ? operation->dimensions : 0;
  const std::string text = read_file(path, kMaxCaseMebibytes);
  std::vector<Case> cases =
      within(path, [&] { return dimensions > 0 ? parse_cases_in(text, dimensions) : parse_cases(text); });
  const Kind kind = kind_of(cases.front());
  if (operation && operation->kind != kind) fail("--operation: {} holds {}; leave the flag out", path, name_of(kind));
  given.with("--suite", [&](const std::string& names) { cases = select_suites(cases, split(names, ',')); });
  if (operation && kind == Kind::routine) {
    std::erase_if(
        cases, [&](const Case& gemm) { return std::ranges::count(operation->routines, gemm.routine->routine) == 0; });
    if (cases.empty()) fail("--operation: {} has no such case", path);
  }
  if (kind != Kind::convolution || !given.has("--pass")) return cases;
  given.with("--pass", [&](const std::string& names) {
    const std::vector<Pass> passes = list_of<parse_pass>(names);
    std::erase_if(cases, [&](const Case& gemm) { return std::ranges::count(passes, gemm.conv->pass) == 0; });
    if (cases.empty()) fail("{} has no such case", path);
  });
  return cases;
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
  flags = {"--swap", "--unaligned", "--backend", "--config", "--sweep"};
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
void refuse_foreign_flags(const GivenFlags& given, Kind kind) {
  const std::vector<std::string> own = flags_of(kind);
  for (const Kind other : {Kind::gemm, Kind::convolution, Kind::routine}) {
    for (const std::string& flag : flags_of(other)) {
      if (!given.has(flag) || std::ranges::count(own, flag) > 0) continue;
      if (kind != Kind::gemm) {
        fail("{} is for {}, not {} (see kukri {} --help)", flag, name_of(other), name_of(kind), given.command);
      }
      fail("{} is for {}: add --operation={}, or leave it out", flag, name_of(other),
           other == Kind::routine ? "trsm" : "conv2d");
    }
  }
}

}  // namespace

std::vector<Case> read_cases(const GivenFlags& given, DeviceKind device) {
  std::optional<Operation> operation;
  given.with("--operation", [&](const std::string& text) { operation = parse_operations(text); });
  const std::vector<std::string>& files = given.texts.at("--cases");
  std::vector<Case> cases;
  if (!files.empty()) cases = cases_from_file(given, files.front(), operation);
  const Kind kind = cases.empty() ? operation.value_or(Operation{}).kind : kind_of(cases.front());
  if (kind != Kind::gemm && given.command == "tune") {
    fail("tuning files hold only GEMMs: {}", kind == Kind::routine
                                                 ? "time BLAS routines and solvers with kukri profile"
                                                 : "compare a convolution's kernels with kukri profile --sweep");
  }
  refuse_foreign_flags(given, kind);
  if (!cases.empty()) return cases;
  if (kind == Kind::routine) return routines_from_flags(given, device, operation->routines);
  return kind == Kind::gemm ? cases_from_flags(given, device)
                            : convolutions_from_flags(given, device, operation->dimensions);
}

}  // namespace kukri::cli
