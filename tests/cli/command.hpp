// Runs the tool, or its first steps, in this process, from the words of its command line.
#pragma once

#include <gmock/gmock.h>

#include "cli/args/cases.hpp"
#include "cli/commands/commands.hpp"
#include "cli/ops/registry.hpp"
#include "cli/support/csv.hpp"
#include "support/runtime.hpp"

namespace kukri::cli {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Words = std::vector<std::string>;

/// The flag for one of the case files in bench/.
inline std::string bench_cases(const char* name) {
  return "--cases=" + (std::filesystem::path(__FILE__).parent_path() / "../../bench" / name).string();
}

/// The message with which `function(arguments...)` fails.
std::string refusal(auto function, const auto&... arguments) {
  try {
    function(arguments...);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "accepted";
}

inline std::vector<const char*> argv_of(const Words& words) {
  std::vector<const char*> argv{"kukri"};
  for (const std::string& word : words) argv.push_back(word.c_str());
  return argv;
}

inline GivenFlags profile_flags(Words flags) {
  static const std::vector<Command> commands = all_commands(all_benchmarks());
  flags.insert(flags.begin(), "profile");
  const std::vector<const char*> argv = argv_of(flags);
  return parse_command_line(static_cast<int>(argv.size()), argv.data(), commands).value();
}

/// With the default sizes of a GPU.
inline Cases cases_of(const Words& flags) { return read_cases(profile_flags(flags), all_benchmarks(), false); }

inline Cases parse_cases(const std::string& text) {
  return complete_cases(parse_case_file(text, schemas_of(all_benchmarks())), all_benchmarks());
}

template <class Shape>
std::vector<Shape> shapes_of(const std::vector<PartialCase>& cases) {
  std::vector<Shape> shapes;
  for (const PartialCase& partial : cases) {
    Fields fields(partial, all_benchmarks().at(partial.schema).schema);
    shapes.emplace_back().read(fields);
  }
  return shapes;
}
template <class Shape>
Shape shape_of(const Words& flags) {
  return shapes_of<Shape>(read_partial_cases(profile_flags(flags), schemas_of(all_benchmarks()), false)).at(0);
}
template <class Shape>
std::vector<Shape> parse_shapes(const std::string& text) {
  return shapes_of<Shape>(parse_case_file(text, schemas_of(all_benchmarks())));
}

inline Words labels(const Cases& cases) {
  Words texts;
  for (const auto& subject : cases) texts.push_back(subject->label());
  return texts;
}

/// All that there is to say about each, for comparing.
inline std::vector<std::pair<Cells, std::string>> contents(const Cases& cases) {
  std::vector<std::pair<Cells, std::string>> all;
  for (const auto& subject : cases) all.emplace_back(subject->cells, subject->baseline);
  return all;
}

/// A case file with the columns that describe the cases in the tool's output.
inline std::string as_case_file(const Cases& cases) {
  Words header;
  for (const auto& [name, value] : cases.at(0)->cells) header.emplace_back(name);
  std::string text = format_csv(header);
  for (const auto& subject : cases) {
    Words row;
    for (const std::string& name : header) row.push_back(subject->cell(name));
    text += format_csv(row);
  }
  return text;
}

/// The first case, planned for an H100.
inline Job planned(const Words& flags) {
  Job job{cases_of(flags).at(0)};
  plan(job, read_sweep(profile_flags(flags)), {});
  return job;
}

/// What `command` shows, and then whether it succeeded or why it stopped.
inline std::string output_of(const std::function<bool()>& command) {
  ::testing::internal::CaptureStdout();
  bool succeeded = false;
  const std::string stop = refusal([&] { succeeded = command(); });
  const std::string text = ::testing::internal::GetCapturedStdout();
  if (stop != "accepted") return text + "stopped: " + stop;
  return text + (succeeded ? "succeeded" : "failed");
}

inline std::string run_tool(const Words& words, const Benchmarks& benchmarks = all_benchmarks()) {
  const std::vector<const char*> argv = argv_of(words);
  return output_of([&] { return run_command_line(static_cast<int>(argv.size()), argv.data(), benchmarks); });
}

inline std::string dry_run(Words flags) {
  flags.insert(flags.begin(), {"profile", "--dry-run"});
  const test::ScopedVariable variable("KUKRI_DEVICE", nullptr);
  return run_tool(flags);
}

}  // namespace kukri::cli
