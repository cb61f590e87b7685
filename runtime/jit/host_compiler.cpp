#include "runtime/jit/host_compiler.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string_view>

#include "runtime/jit/embedded.hpp"
#include "runtime/support/process.hpp"

namespace kukri::runtime {
namespace {

namespace fs = std::filesystem;

/// A kernel spends its time in the emulator's library, so -O2 would only slow the compile. -g1 gives line numbers.
constexpr const char* kHostFlags[] = {"-std=c++20",          "-O1",   "-g1",     "-DKUKRI_EMULATOR",
                                      "-fvisibility=hidden", "-fPIC", "-shared", "-pipe"};

/// A new temporary folder, which is removed with all that it holds.
class Scratch {
 public:
  Scratch() {
    std::error_code error;
    std::string pattern = fs::temp_directory_path(error) / "kukri-XXXXXX";
    if (!error && mkdtemp(pattern.data()) != nullptr) path_ = pattern;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code error;
    fs::remove_all(path_, error);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

  Status write(const char* name, std::string_view text) const {
    if (!path_.empty()) {
      std::error_code error;
      fs::create_directories((path_ / name).parent_path(), error);
      if (std::ofstream(path_ / name) << text << std::flush) return {};
    }
    return Status::error(StatusCode::compile_failed,
                         "compiling a kernel for the emulator needs a temporary folder: set TMPDIR to a writable one");
  }

 private:
  fs::path path_;
};

Status run_compiler(const std::vector<std::string>& command, std::string& log) {
  const Status status = run_process(command, log);
  if (status.ok()) return {};
  return Status::error(StatusCode::compile_failed,
                       "could not compile a kernel for the emulator with the C++20 compiler that CXX names, or else "
                       "c++: %s%s%s",
                       status.message(), log.empty() ? "" : "\n", log.c_str());
}

Status build_shared_object(std::vector<std::string> command, const std::string& source, Compiled& compiled) {
  fs::path toolkit;
  KUKRI_TRY(find_toolkit_headers(toolkit, true));
  const Scratch scratch;
  for (const EmbeddedHeader& header : embedded_headers()) KUKRI_TRY(scratch.write(header.name, header.text));
  KUKRI_TRY(scratch.write("kernel.cpp", source));

  const fs::path& folder = scratch.path();
  // Reports and debuggers then name a header as an #include does.
  command.push_back(fmt::format("-ffile-prefix-map={}/=", folder.string()));
  command.insert(command.end(), {"-I", folder, "-isystem", toolkit, folder / "kernel.cpp", "-o", folder / "kernel.so"});
  KUKRI_TRY(run_compiler(command, compiled.log));
  std::ostringstream binary;
  if (!(binary << std::ifstream(folder / "kernel.so", std::ios::binary).rdbuf())) {
    return Status::error(StatusCode::compile_failed,
                         "%s wrote no kernel for the emulator: set CXX to a C++20 compiler\n%s",
                         command.front().c_str(), compiled.log.c_str());
  }
  compiled.binary = std::move(binary).str();
  return {};
}

}  // namespace

std::vector<std::string> host_compiler() {
  const char* const variable = std::getenv("CXX");
  std::istringstream text(variable != nullptr ? variable : "");
  std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
  if (words.empty()) words.emplace_back("c++");
  return words;
}

Status compile_for_emulator(const std::string& source, Compiled& compiled) {
  std::vector<std::string> command = host_compiler();
  std::string identity;  // The compiler's version, and the machine that it compiles for.
  for (const char* question : {"--version", "-dumpmachine"}) {
    std::vector<std::string> asking = command;
    asking.emplace_back(question);
    std::string answer;
    KUKRI_TRY(run_compiler(asking, answer));
    identity += answer;
  }
  command.insert(command.end(), std::begin(kHostFlags), std::end(kHostFlags));
  const std::string key = fmt::format("{}{}\nCUDA {}\n{}\n{}", identity, fmt::join(command, " "), compiler_version(),
                                      embedded_headers_hash(), source);
  return find_or_build(key, compiled, [&] { return build_shared_object(command, source, compiled); });
}

}  // namespace kukri::runtime
