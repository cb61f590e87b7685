#include "cli/profile.hpp"

#include <unistd.h>

#include <algorithm>
#include <functional>

#include "cli/bench.hpp"
#include "cli/case_text.hpp"
#include "cli/error.hpp"
#include "cli/explain.hpp"
#include "cli/host_check.hpp"
#include "cli/progress.hpp"
#include "cli/report.hpp"
#include "cli/routine_bench.hpp"
#include "cli/target.hpp"

namespace kukri::cli {
namespace {

/// A job's rows, and the explanation if that was asked for.
std::string rows_of(const Job& job, const Table& table, const ProfileRequest& request, const Target& target) {
  return table.rows(job) + (request.explain ? explain(job.gemm, target.info) : "");
}

bool dry_run(const ProfileRequest& request) {
  const Target target = planning_target(request.device, request.cases);
  const std::vector<Job> jobs = plan_all(request.cases, request.selection, target.info);
  const Table table(jobs, Results::none);
  show(fmt::format("Planned for {}\n\n{}", target.name, table.header()));
  for (const Job& job : jobs) show(rows_of(job, table, request, target));
  return all_are(jobs, Outcome::planned);
}

/// The jobs of a request with their kernels compiled, and the file for their rows.
struct Run {
  const ProfileRequest& request;
  Target target;
  std::vector<Job> jobs;
  std::optional<CsvWriter> file;

  Run(const ProfileRequest& asked, Target device)
      : request(asked), target(std::move(device)), jobs(plan_all(request.cases, request.selection, target.info)) {
    if (!request.output.empty()) file.emplace(request.output, request.if_exists, csv_header(request.cases.at(0)));
    compile_all(jobs, target.info);
  }

  /// Does each job that can be done, and shows and writes its rows at once.
  void go(Results results, const std::function<void(Job&)>& work) {
    const Table table(jobs, results);
    show(table.header());
    Progress progress("cases done", jobs.size());
    for (Job& job : jobs) {
      if (job.runnable()) within(label(job.gemm), [&] { work(job); });
      if (file) {
        for (const Trial& trial : job.trials) file->write(csv_row(job, trial, target.name));
      }
      show(rows_of(job, table, request, target));
      progress.advance();
    }
  }
};

/// A line for each way in which cuBLASLt's work differs from kukri's.
std::string caveats(const std::vector<Case>& cases) {
  const auto any = [&](auto holds) {
    return std::ranges::any_of(cases, [&](const Case& gemm) { return gemm.peer == PeerKind::cublaslt && holds(gemm); });
  };
  std::string text;
  if (any(is_packed)) text += "For packed weights, cuBLASLt multiplies plain ones of A's type\n";
  if (any([](const Case& gemm) { return gemm.groups > 0; })) {
    text += "For groups, cuBLASLt is called in a loop, with their sizes known on the host\n";
  }
  return text;
}

std::string peer_of(const ProfileRequest& request) {
  const PeerKind kind = request.cases.at(0).peer;
  if (kind == PeerKind::none) return "no peer";
  if (kind == PeerKind::cudnn) return "autotuned cuDNN " + cudnn_version();
  if (kind == PeerKind::vendor) {
    const bool solves =
        std::ranges::any_of(request.cases, [](const Case& gemm) { return !is_blas(gemm.routine->routine); });
    return "cuBLAS " + cublas_version() + (solves ? " and cuSOLVER " + cusolver_version() : "");
  }
  const std::string peers = request.peers > 1 ? fmt::format(" (the best of its first {})", request.peers) : "";
  return fmt::format("cuBLASLt {}{}", peer_version(), peers);
}

bool time_on_gpu(const ProfileRequest& request) {
  Run run(request, gpu_target(request.cases, "profile needs a GPU (--device=emu and --dry-run do not)"));
  std::vector<Case> planned;
  for (const Job& job : run.jobs) planned.push_back(job.gemm);
  require_free_gpu_memory(planned);
  show(fmt::format("{}, {}, median of {} rounds\n{}\n", run.target.name, peer_of(request), request.rounds,
                   caveats(request.cases)));
  if (planned.at(0).routine) {
    RoutineBench bench(largest_need(planned));
    run.go(Results::times, [&](Job& job) { bench.measure(job, request.rounds); });
  } else {
    const Bench bench(largest_need(planned));
    run.go(Results::times, [&](Job& job) { bench.measure(job, {request.rounds, request.peers}); });
  }
  show("\n" + summary(run.jobs));
  return all_are(run.jobs, Outcome::right);
}

bool check_on_emulator(const ProfileRequest& request) {
  Device& device = choose_device(runtime::DeviceKind::emulator);
  DeviceInfo target;
  require(device.describe(target));
  const int64_t memory = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  require_room(request.cases, host_bytes_needed, "host", static_cast<double>(memory),
               fmt::format("but this machine has {} bytes", memory));

  Run run(request, {target, "emulator"});
  show(fmt::format("CPU emulator of an sm_{} GPU with {} SMs: results are verified, and nothing is timed\n\n",
                   target.capability, target.sm_count));
  run.go(Results::checks, [&](Job& job) { check_on_host(job, device); });
  show("\n" + tally(run.jobs));
  return all_are(run.jobs, Outcome::right);
}

}  // namespace

bool profile(const ProfileRequest& request) {
  use_tuning(request.tuning);
  if (request.dry_run) return dry_run(request);
  return request.device == runtime::DeviceKind::gpu ? time_on_gpu(request) : check_on_emulator(request);
}

}  // namespace kukri::cli
