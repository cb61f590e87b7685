#include "runtime/jit/host_compiler.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>
#include <sstream>
#include <string_view>

#include "runtime/jit/cache.hpp"
#include "runtime/jit/embedded.hpp"
#include "runtime/support/process.hpp"

namespace kukri::runtime {
namespace {

namespace fs = std::filesystem;

/// A kernel spends its time in the emulator's library, so -O2 would only slow the compile. -g1 gives line numbers.
constexpr const char* kHostFlags[] = {"-std=c++20",          "-O1",   "-g1",  "-DKUKRI_EMULATOR",
                                      "-fvisibility=hidden", "-fPIC", "-pipe"};

using Command = std::vector<std::string>;

bool write_text(const fs::path& path, std::string_view text) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  return static_cast<bool>(std::ofstream(path, std::ios::binary) << text << std::flush);
}

std::string text_of_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(text).str();
}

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
    if (!path_.empty() && write_text(path_ / name, text)) return {};
    return Status::error(StatusCode::compile_failed,
                         "compiling a kernel for the emulator needs a temporary folder: set TMPDIR to a writable one");
  }

 private:
  fs::path path_;
};

Status run_compiler(const Command& command, std::string& log) {
  const Status status = run_process(command, log);
  if (status.ok()) return {};
  return Status::error(StatusCode::compile_failed,
                       "could not compile a kernel for the emulator with the C++20 compiler that CXX names, or else "
                       "c++: %s%s%s",
                       status.message(), log.empty() ? "" : "\n", log.c_str());
}

/// Reports and debuggers name the files in `folder` as an #include does.
Command including(Command command, const fs::path& folder) {
  command.insert(command.end(), {"-I", folder, fmt::format("-ffile-prefix-map={}/=", folder.string())});
  return command;
}

/// kukri's headers in a folder of the cache, with a precompiled header of the parts that all kernels are made of.
/// Parsing those is over half of a kernel's compile. Other processes may fill or delete the folder at any time, so a
/// compile that uses it can fail for no fault of the kernel's.
class PrecompiledHeaders {
 public:
  /// `toolchain` is all that they depend on.
  PrecompiledHeaders(const Command& compiler, const std::string& toolchain) {
    std::error_code error;
    const fs::path cache = fs::absolute(cache_directory(), error);
    if (error || cache_directory().empty()) return;
    // A precompiled header holds the paths of its sources, so a cache that has moved needs another.
    const size_t hash = std::hash<std::string>{}(fmt::format("{}\n{}", toolchain, cache.string()));
    folder_ = cache / fmt::format("{:016x}{}", hash, kExtension);
    compiler_ = including(compiler, folder_);
  }

  /// Makes them if they are missing. It returns false at once if another thread or process is doing that.
  [[nodiscard]] bool make_ready() const {
    if (folder_.empty()) return false;
    std::error_code error;
    fs::last_write_time(folder_, fs::file_time_type::clock::now(), error);
    if (is_whole()) return true;
    fs::create_directories(folder_, error);
    const int lock = open((folder_ / "lock").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (lock < 0) return false;
    const std::unique_ptr<const int, void (*)(const int*)> closer(&lock, [](const int* file) { close(*file); });
    return flock(lock, LOCK_EX | LOCK_NB) == 0 && (is_whole() || build());
  }

  /// g++ and clang++ both look for a .gch file beside the header that -include names.
  [[nodiscard]] Command compiler() const {
    Command command = compiler_;
    command.insert(command.end(), {"-include", folder_ / kPrelude});
    return command;
  }

  void discard() const {
    std::error_code error;
    fs::remove(binary(), error);
  }

 private:
  static constexpr const char* kExtension = ".precompiled";
  static constexpr const char* kPrelude = "prelude.hpp";
  /// Each takes about 50 MB, and every new compiler or build of kukri brings one.
  static constexpr size_t kMostFolders = 4;

  static std::string prelude() {
    std::string text = "#include <kukri/arch.hpp>\n#include <kukri/core.hpp>\n#include <kukri/tile.hpp>\n";
    for (const EmbeddedHeader& header : embedded_headers()) {
      if (std::string_view(header.name).starts_with("kukri/epilogue/"))
        text += fmt::format("#include <{}>\n", header.name);
    }
    return text;
  }

  /// Whether `holds(path, text)` for each source file.
  template <class Holds>
  [[nodiscard]] bool for_all_sources(Holds holds) const {
    return holds(folder_ / kPrelude, prelude()) &&
           std::ranges::all_of(embedded_headers(),
                               [&](const EmbeddedHeader& header) { return holds(folder_ / header.name, header.text); });
  }

  [[nodiscard]] fs::path binary() const { return (folder_ / kPrelude) += ".gch"; }

  [[nodiscard]] bool is_whole() const {
    std::error_code error;
    return fs::exists(binary(), error) &&
           for_all_sources([](const fs::path& path, std::string_view text) { return text_of_file(path) == text; });
  }

  /// It leaves sound sources alone, as a compiler may be reading them.
  [[nodiscard]] bool build() const {
    discard();
    remove_least_recently_used();
    const auto provide = [](const fs::path& path, std::string_view text) {
      return text_of_file(path) == text || write_text(path, text);
    };
    const fs::path draft = folder_ / "draft";
    Command command = compiler_;
    command.insert(command.end(), {"-x", "c++-header", folder_ / kPrelude, "-o", draft});
    std::string log;
    std::error_code error;
    if (for_all_sources(provide) && run_process(command, log).ok()) fs::rename(draft, binary(), error);
    fs::remove(draft, error);
    return fs::exists(binary(), error);
  }

  void remove_least_recently_used() const {
    std::vector<std::pair<fs::file_time_type, fs::path>> others;
    std::error_code error;
    for (fs::directory_iterator entry(folder_.parent_path(), error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      if (entry->path().extension() != kExtension || entry->path() == folder_) continue;
      std::error_code gone;
      others.emplace_back(entry->last_write_time(gone), entry->path());
    }
    std::ranges::sort(others, std::greater());
    for (size_t i = kMostFolders - 1; i < others.size(); ++i) fs::remove_all(others[i].second, error);
  }

  fs::path folder_;  ///< Empty if there is no cache.
  Command compiler_;
};

/// Compiles the scratch folder's kernel.cpp.
Status compile_kernel(const Command& compiler, const fs::path& folder, Compiled& compiled) {
  Command command = including(compiler, folder);
  command.insert(command.end(), {"-shared", folder / "kernel.cpp", "-o", folder / "kernel.so"});
  KUKRI_TRY(run_compiler(command, compiled.log));
  compiled.binary = text_of_file(folder / "kernel.so");
  if (!compiled.binary.empty()) return {};
  return Status::error(StatusCode::compile_failed,
                       "%s wrote no kernel for the emulator: set CXX to a C++20 compiler\n%s", command.front().c_str(),
                       compiled.log.c_str());
}

Status build_shared_object(Command compiler, const std::string& toolchain, const std::string& source,
                           Compiled& compiled) {
  fs::path toolkit;
  KUKRI_TRY(find_toolkit_headers(toolkit, true));
  compiler.insert(compiler.end(), {"-isystem", toolkit});
  const Scratch scratch;
  KUKRI_TRY(scratch.write("kernel.cpp", source));

  const PrecompiledHeaders headers(compiler, toolchain + toolkit.string());
  const bool ready = source.starts_with("#include <kukri/") && headers.make_ready();
  if (ready && compile_kernel(headers.compiler(), scratch.path(), compiled).ok()) return {};

  // Only a compile that shares nothing can tell whether the kernel is at fault.
  for (const EmbeddedHeader& header : embedded_headers()) KUKRI_TRY(scratch.write(header.name, header.text));
  KUKRI_TRY(compile_kernel(compiler, scratch.path(), compiled));
  if (ready) headers.discard();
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
  const std::string toolchain = fmt::format("{}{}\nCUDA {}\n{}\n", identity, fmt::join(command, " "),
                                            compiler_version(), embedded_headers_hash());
  return find_or_build(toolchain + source, compiled,
                       [&] { return build_shared_object(command, toolchain, source, compiled); });
}

}  // namespace kukri::runtime
