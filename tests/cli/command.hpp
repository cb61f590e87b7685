// Runs the tool in this process, from the words of its command line.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "cli/case_text.hpp"
#include "cli/compile.hpp"
#include "cli/flags.hpp"
#include "cli/profile.hpp"
#include "cli/tune.hpp"
#include "refusal.hpp"

namespace kukri::cli::command {

using Words = std::vector<std::string>;

inline Request parse(const Words& words) {
  std::vector<const char*> pointers{"kukri"};
  for (const std::string& word : words) pointers.push_back(word.c_str());
  return parse_command_line(static_cast<int>(pointers.size()), pointers.data());
}

inline std::vector<std::string> labels(const std::vector<Case>& cases) {
  std::vector<std::string> texts(cases.size());
  std::ranges::transform(cases, texts.begin(), [](const Case& gemm) { return label(gemm); });
  return texts;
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

inline std::string run(const Words& words) {
  return output_of([&] {
    const Request request = parse(words);
    if (const auto* tuning = std::get_if<TuneRequest>(&request)) return tune(*tuning);
    if (const auto* compiling = std::get_if<CompileRequest>(&request)) return compile(*compiling);
    return profile(std::get<ProfileRequest>(request));
  });
}

}  // namespace kukri::cli::command
