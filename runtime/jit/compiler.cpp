#include "runtime/jit/compiler.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include <kukri/runtime.hpp>

#include "runtime/jit/cache.hpp"
#include "runtime/jit/embedded.hpp"

namespace kukri::runtime {
namespace {

namespace fs = std::filesystem;

enum class Compiling : uint8_t { by_environment, allowed, forbidden };
std::atomic<Compiling> compiling = Compiling::by_environment;

Status check_compiling_allowed() {
  const Compiling chosen = compiling;
  const char* const variable = chosen == Compiling::by_environment ? std::getenv("KUKRI_NO_COMPILE") : nullptr;
  const std::string_view value = variable != nullptr ? variable : "";
  if (chosen != Compiling::forbidden && (value.empty() || value == "0")) return {};
  if (chosen != Compiling::forbidden && value != "1") {
    return Status::error(StatusCode::invalid_argument, "KUKRI_NO_COMPILE is '%s': it must be 1 or 0", variable);
  }
  return Status::error(
      StatusCode::compile_failed,
      "it is not in the cache '%s', and %s forbids compiling: cover this call with its prepare function "
      "or `kukri compile` beforehand",
      cache_directory().c_str(), value.empty() ? "forbid_compiling()" : "KUKRI_NO_COMPILE");
}

/// The headers next to the libraries that were loaded come first. NVIDIA's wheels ship them with the CUDA runtime,
/// which may be installed apart from NVRTC.
std::vector<std::string> header_folders() {
  std::vector<std::string> folders;
  for (const void* function :
       {reinterpret_cast<const void*>(&nvrtcVersion), reinterpret_cast<const void*>(&cudaGetErrorString)}) {
    if (Dl_info library{}; dladdr(function, &library) != 0) {
      folders.push_back(fs::path(library.dli_fname).parent_path().parent_path() / "include");
    }
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(fs::path(root) / "include");
  }
  folders.emplace_back(KUKRI_TOOLKIT_INCLUDE_DIR);
  folders.emplace_back("/usr/local/cuda/include");
  folders.erase(std::ranges::unique(folders).begin(), folders.end());
  return folders;
}

std::pair<int, int> nvrtc_version() {
  std::pair version(0, 0);
  nvrtcVersion(&version.first, &version.second);
  return version;
}

/// The major and minor version of the toolkit that has these headers, or zeros.
std::pair<int, int> version_of_headers(const fs::path& folder) {
  constexpr std::string_view kDefinition = "#define CUDART_VERSION ";
  std::ifstream file(folder / "cuda_runtime_api.h");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(kDefinition)) continue;
    int number = 0;
    std::istringstream(line.substr(kDefinition.size())) >> number;
    return {number / 1000, number % 1000 / 10};
  }
  return {0, 0};
}

Status choose_flags(int capability, std::vector<std::string>& flags) {
  flags = {"--std=c++20", fmt::format("--gpu-architecture=sm_{}{}", capability, capability == 90 ? "a" : ""),
           "--ptxas-options=-v"};
  // From 12.9 on NVRTC keeps a cache of its own, which would store each kernel twice and loses the assembler's log.
  if (nvrtc_version() >= std::pair(12, 9)) flags.emplace_back("--no-cache");
  const char* const variable = std::getenv("KUKRI_BARRIER_TIMEOUT_MS");
  const std::string_view timeout = variable != nullptr ? variable : "";
  if (timeout.empty()) return {};
  if (timeout.size() > 9 || timeout[0] == '0' || timeout.find_first_not_of("0123456789") != std::string_view::npos) {
    return Status::error(StatusCode::invalid_argument,
                         "KUKRI_BARRIER_TIMEOUT_MS is '%s': it must be a whole number of milliseconds, such as 2000",
                         variable);
  }
  flags.push_back(fmt::format("-DKUKRI_BARRIER_TIMEOUT_MS={}", timeout));
  return {};
}

Status run_nvrtc(const std::string& source, const std::vector<std::string>& flags, Compiled& compiled) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const EmbeddedHeader& header : embedded_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  std::vector<const char*> options(flags.size());
  std::ranges::transform(flags, options.begin(), &std::string::c_str);

  nvrtcProgram program = nullptr;
  nvrtcResult result = nvrtcCreateProgram(&program, source.c_str(), "kukri.cu", static_cast<int>(names.size()),
                                          texts.data(), names.data());
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);
  if (result == NVRTC_SUCCESS) result = nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());

  size_t size = 0;
  if (nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS) {
    compiled.log.resize(size - 1);  // The size counts a final NUL, for which a string always has room.
    nvrtcGetProgramLog(program, compiled.log.data());
  }
  if (result == NVRTC_SUCCESS) result = nvrtcGetCUBINSize(program, &size);
  if (result != NVRTC_SUCCESS) {
    return Status::error(StatusCode::compile_failed, "NVRTC %s could not compile a kernel (%s):\n%s",
                         compiler_version().c_str(), nvrtcGetErrorString(result), compiled.log.c_str());
  }
  compiled.binary.resize(size);
  nvrtcGetCUBIN(program, compiled.binary.data());
  return {};
}

std::string key_of(const std::string& source, const std::vector<std::string>& flags) {
  return fmt::format("NVRTC {} {}\n{}\n{}", compiler_version(), fmt::join(flags, " "), embedded_headers_hash(), source);
}

}  // namespace

std::string compiler_version() {
  const auto [major, minor] = nvrtc_version();
  return fmt::format("{}.{}", major, minor);
}

Status find_toolkit_headers(fs::path& folder, bool for_host) {
  const std::vector<std::string> folders = header_folders();
  std::vector<const char*> needed = {"cuda_fp8.h"};
  if (for_host) needed.insert(needed.end(), {"crt/host_defines.h", "nv/target"});
  // Headers of NVRTC's own version are best, then those of its major version, and then any.
  const std::pair wanted = nvrtc_version();
  int best = -1;
  for (const fs::path candidate : folders) {
    std::error_code error;
    if (!std::ranges::all_of(needed, [&](const char* name) { return fs::exists(candidate / name, error); })) continue;
    const std::pair version = version_of_headers(candidate);
    const int match = version == wanted ? 2 : version.first == wanted.first ? 1 : 0;
    if (match > best) {
      best = match;
      folder = candidate;
    }
  }
  if (best >= 0) return {};
  return Status::error(StatusCode::compile_failed,
                       "compiling a kernel needs the CUDA toolkit's headers, and there is no %s in %s: set "
                       "CUDA_HOME to a toolkit",
                       fmt::to_string(fmt::join(needed, " with ")).c_str(),
                       fmt::to_string(fmt::join(folders, ", ")).c_str());
}

bool is_compiling_forbidden() { return !check_compiling_allowed().ok(); }

void set_compiling_forbidden(std::optional<bool> forbidden) {
  compiling = forbidden ? (*forbidden ? Compiling::forbidden : Compiling::allowed) : Compiling::by_environment;
}

Status find_or_build(const std::string& key, Compiled& compiled, const std::function<Status()>& build) {
  compiled = {};
  if (std::optional<std::string> binary = read_cache(key)) {
    compiled = {.binary = std::move(*binary), .log = "", .was_cached = true, .is_cached = true};
    return {};
  }
  KUKRI_TRY(check_compiling_allowed());
  KUKRI_TRY(build());
  write_cache(key, compiled.binary);
  compiled.is_cached = read_cache(key).has_value();
  return {};
}

Status compile_for_gpu(const std::string& source, int capability, Compiled& compiled) {
  std::vector<std::string> flags;
  KUKRI_TRY(choose_flags(capability, flags));
  return find_or_build(key_of(source, flags), compiled, [&]() -> Status {
    fs::path toolkit;
    KUKRI_TRY(find_toolkit_headers(toolkit));
    flags.push_back("--include-path=" + toolkit.string());
    return run_nvrtc(source, flags, compiled);
  });
}

bool is_cached_for_gpu(const std::string& source, int capability) {
  std::vector<std::string> flags;
  return choose_flags(capability, flags).ok() && read_cache(key_of(source, flags)).has_value();
}

}  // namespace kukri::runtime

void kukri::forbid_compiling(bool forbidden) { runtime::set_compiling_forbidden(forbidden); }
