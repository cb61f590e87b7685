#include "cli/compile.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "cli/case_text.hpp"
#include "cli/error.hpp"
#include "cli/plan.hpp"
#include "cli/report.hpp"
#include "cli/target.hpp"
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

Target target_of(const CompileRequest& request) {
  Target target = planning_target(request.device, request.cases);
  if (request.capability && request.capability != target.info.capability) {
    target.info.capability = *request.capability;
    target.info.shared_bytes = shared_bytes_of(*request.capability);
    if (!request.sm_count) fail("--arch needs --sms too, since the choice of kernels depends on the GPU's SMs");
  }
  target.info.sm_count = request.sm_count.value_or(target.info.sm_count);
  const std::string shape = fmt::format("sm_{} with {} SMs", target.info.capability, target.info.sm_count);
  target.name = request.capability || request.sm_count ? shape : fmt::format("{} ({})", target.name, shape);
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
    for (const Trial& trial : job.trials) {
      if (trial.outcome == Outcome::planned || !causes.insert(trial.note).second) continue;
      text += fmt::format("{}: {}\n", label(job.gemm), trial.note);
    }
  }
  return text;
}

}  // namespace

bool compile(const CompileRequest& request) {
  const Target target = target_of(request);
  use_tuning(request.tuning);
  const std::filesystem::path cache = runtime::cache_directory();
  std::error_code error;
  std::filesystem::create_directories(cache, error);
  if (error) refuse_cache();

  show(fmt::format("Compiling for {} into {}\n", target.name, cache.string()));
  std::vector<Job> jobs = plan_all(request.cases, request.selection, target.info);
  const auto [kernels, were_cached, compiled, unsaved] = compile_all(jobs, target.info);
  if (unsaved > 0) refuse_cache();
  show(fmt::format("{}{} of {} cases are covered. Distinct kernels: {}, of which {} already cached and {} compiled\n",
                   failures(jobs), std::ranges::count_if(jobs, &Job::runnable), jobs.size(), kernels, were_cached,
                   compiled));
  return all_are(jobs, Outcome::planned);
}

}  // namespace kukri::cli
