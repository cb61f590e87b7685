#include "cli/routine_plan.hpp"

#include <deque>
#include <mutex>
#include <semaphore>
#include <thread>

#include <kukri/linalg.hpp>

#include "cli/error.hpp"
#include "cli/progress.hpp"
#include "cli/routine_operands.hpp"
#include "runtime/support/guard.hpp"
#include "runtime/support/parallel.hpp"

namespace kukri::cli {
namespace {

using runtime::Platform;

/// A device that can only be described, and so is enough to prepare a call for.
struct Description final : Device {
  DeviceInfo target;

  Status describe(DeviceInfo& info) override {
    info = target;
    return {};
  }
  Status resident_clusters(const Kernel&, int& count) override {
    count = 1;
    return {};
  }
  Status allocate(void*&, size_t) override { return refusal(); }
  void release(void*) override {}
  Status copy(void*, const void*, size_t) override { return refusal(); }
  Status encode(const TensorDescription&, arch::TensorMap&) override { return refusal(); }
  Status encode_im2col(const Im2colDescription&, arch::TensorMap&) override { return refusal(); }
  Status launch(const Kernel&, int, void**, cudaStream_t) override { return refusal(); }
  Status synchronize(cudaStream_t) override { return refusal(); }

  static Status refusal() { return Status::error(StatusCode::no_device, "nothing runs while cases are planned"); }
};

thread_local Description description;

/// Compiles for another platform and counts the kernels. The library asks once for each.
struct Counter {
  const Platform* real = nullptr;
  KernelCounts counts;
  std::mutex mutex;
  /// Cases are prepared side by side, and so are the kernels of each.
  std::counting_semaphore<> cores{std::max(1U, std::thread::hardware_concurrency())};

  Status compile(const runtime::Source& source, int capability, runtime::Compiled& compiled) {
    cores.acquire();
    Status status = runtime::guarded([&] { return real->compile(source, capability, compiled); });
    cores.release();
    const std::scoped_lock lock(mutex);
    ++counts.distinct;
    if (status.ok()) counts.add(compiled);
    return status;
  }
} counter;

constexpr Platform kPlanning{[]() -> Device& { return description; },
                             [](const runtime::Source& source, int capability, runtime::Compiled& compiled) {
                               return counter.compile(source, capability, compiled);
                             },
                             [](const std::string&, const void*&) { return Status{}; }};

/// `function` is routine_workspace or prepare_routine.
void ask(decltype(&prepare_routine) function, const Platform& platform, const DeviceInfo& target, Job& job) {
  description.target = target;
  const runtime::ThreadPlatform chosen(platform);
  const RoutineOperands operands = outline_routine(job.gemm, User::kukri);
  size_t bytes = 0;
  const Status status = function(operands.call(job.gemm, 0), operands.options(job.gemm, nullptr), bytes);
  job.gemm.workspace_bytes = static_cast<int64_t>(bytes);
  if (!status.ok()) job.trials.front().give_up(status.message());
}

}  // namespace

Job plan_routine(const Case& gemm, const DeviceInfo& target) {
  Job job{.gemm = gemm, .trials = {Trial{}}};
  ask(routine_workspace, kPlanning, target, job);
  return job;
}

KernelCounts compile_routines(std::vector<Job>& jobs, const DeviceInfo& target) {
  // The library remembers its kernels by the address of their platform, so each run needs one of its own.
  static std::deque<Platform> platforms;
  const Platform& platform = platforms.emplace_back(kPlanning);
  require(runtime::current_platform(counter.real));
  counter.counts = {};
  Progress progress("cases compiled", jobs.size());
  require(runtime::in_parallel(jobs.size(), [&](size_t index) {
    if (jobs[index].runnable()) ask(prepare_routine, platform, target, jobs[index]);
    progress.advance();
    return Status{};
  }));
  return counter.counts;
}

}  // namespace kukri::cli
