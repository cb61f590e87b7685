// `kukri compile`: fills the kernel cache ahead of time.
#include <set>

#include "cli/args/cases.hpp"
#include "cli/commands/commands.hpp"
#include "cli/harness/target.hpp"
#include "cli/support/output.hpp"
#include "runtime/jit/cache.hpp"

namespace kukri::cli {
namespace {

/// The most shared memory that a block may have, which decides what tiles fit.
int shared_bytes_of(int capability) {
  const std::map<int, int> kibibytes{{75, 64},   {80, 163},  {86, 99},   {87, 163}, {89, 99}, {90, 227},
                                     {100, 227}, {103, 227}, {110, 227}, {120, 99}, {121, 99}};
  std::vector<int> known;
  for (const auto& [number, size] : kibibytes) {
    if (number == capability) return size << 10;
    known.push_back(number);
  }
  fail("--arch: {} is not one of {}", capability, fmt::join(known, ", "));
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

/// The device, with what --arch and --sms replace.
Target target_of(const GivenFlags& given, const std::vector<Job>& jobs) {
  std::optional<int> capability;
  given.with("--arch", [&](const std::string& text) { capability = parse_capability(text); });
  const std::optional<int> sm_count = given.number("--sms", 4096);
  Target target = planning_target(read_device(given), jobs);
  if (capability && capability != target.info.capability) {
    target.info.capability = *capability;
    target.info.shared_bytes = shared_bytes_of(*capability);
    if (!sm_count) fail("--arch needs --sms too, since the choice of kernels depends on the GPU's SMs");
  }
  target.info.sm_count = sm_count.value_or(target.info.sm_count);
  const std::string shape = fmt::format("sm_{} with {} SMs", target.info.capability, target.info.sm_count);
  target.name = capability || sm_count ? shape : fmt::format("{} ({})", target.name, shape);
  return target;
}

[[noreturn]] void refuse_cache() {
  fail("the kernel cache '{}' cannot be written: set KUKRI_CACHE_DIR to a writable folder with room",
       runtime::cache_directory().string());
}

/// A line for each cause, since a range of sizes would repeat it thousands of times.
std::string failures(const std::vector<Job>& jobs) {
  std::set<std::string> causes;
  std::string text;
  for (const Job& job : jobs) {
    for (const Measurement& each : job.measurements) {
      if (each.outcome == Outcome::planned || !causes.insert(each.note).second) continue;
      text += fmt::format("{}: {}\n", job.subject->label(), each.note);
    }
  }
  return text;
}

/// Returns whether every case has its kernels in the cache now.
bool compile(const GivenFlags& given, const Benchmarks& benchmarks) {
  std::vector<Job> jobs = jobs_of(read_cases(given, benchmarks, read_device(given) == runtime::DeviceKind::emulator));
  const int sweep = read_sweep(given);
  const Target target = target_of(given, jobs);
  use_tuning(given.path("--tuning"));
  const std::filesystem::path cache = runtime::cache_directory();
  std::error_code error;
  std::filesystem::create_directories(cache, error);
  if (error) refuse_cache();

  show(fmt::format("Compiling for {} into {}\n", target.name, cache.string()));
  plan_all(jobs, sweep, target.info);
  const auto [kernels, were_cached, compiled, unsaved] = compile_all(jobs, target.info);
  if (unsaved > 0) refuse_cache();
  show(fmt::format("{}{} of {} cases are covered. Distinct kernels: {}, of which {} already cached and {} compiled\n",
                   failures(jobs), std::ranges::count_if(jobs, &Job::runnable), jobs.size(), kernels, were_cached,
                   compiled));
  return all_are(jobs, Outcome::planned);
}

}  // namespace

Command compile_command(const Benchmarks& benchmarks) {
  Command command{"compile", "Fill the kernel cache ahead of time; needs no GPU",
                  [&](const GivenFlags& given) { return compile(given, benchmarks); }};
  add_case_flags(command, schemas_of(benchmarks));
  add_kernel_flags(command, schemas_of(benchmarks));
  command.add("Target",
              {{"--arch", "NUMBER", "A compute capability, such as 90 or sm_90a (this GPU's, else an H100's)"},
               {"--sms", "N", "The GPU's SMs (this GPU's, else 132)"},
               {"--device", "gpu|emu", "emu compiles for the CPU emulator (KUKRI_DEVICE, else gpu)"},
               kTuningFlag});
  return command;
}

}  // namespace kukri::cli
