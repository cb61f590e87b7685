#include "cli/harness/bench.hpp"

#include "cli/harness/target.hpp"

namespace kukri::cli {
namespace {

Setup setup_of(const Job& job, const DeviceContext& device) {
  Setup setup{device, job.quick ? kQuickPace : Pace{}, !device.emulated && job.subject->baseline != kNoBaseline};
  for (const Measurement& each : job.measurements) {
    setup.workspace_bytes = std::max(setup.workspace_bytes, each.needed.workspace.bytes());
  }
  return setup;
}

/// A contender that has been checked.
struct Entrant {
  Contender contender;
  Graph graph{};  ///< Of no calls, unless the case is timed in graphs.
  Finding finding{};
  Measurement* measurement = nullptr;  ///< Null for a baseline.
};

/// Runs the contender once, or records it and runs its graph, and judges the result. Throws if a call is refused.
Entrant enter(const Contender& contender, const Experiment& experiment, const Arena& arena) {
  const DeviceContext& device = experiment.setup.device;
  testing::Matrix* const guarded = arena.guarded_output();
  if (guarded != nullptr) guarded->reset();
  contender.restore();
  contender.poison();
  Status status = contender.call(0);
  if (!device.emulated || status.code() != StatusCode::device_error) require(status);
  if (status.ok() && guarded != nullptr) status = guarded->check_guards();
  if (!status.ok()) return {.contender = contender, .finding = {status.message()}};

  Graph graph;
  if (experiment.in_graphs && !device.emulated) {
    graph = record(contender.call, contender.sets, experiment.setup.pace, device.stream);
    contender.restore();
    contender.poison();
    graph.launch(device.stream);
  }
  return {contender, std::move(graph), contender.examine()};
}

/// Adds each planned measurement that runs, right or wrong.
void enter_kukri(Job& job, Experiment& experiment, const Arena& arena, std::vector<Entrant>& entrants) {
  for (Measurement& each : job.measurements) {
    if (each.outcome != Outcome::planned) continue;
    std::string why;
    attempt(why, [&] { entrants.push_back(enter(experiment.kukri(each), experiment, arena)); });
    if (!why.empty()) {
      within(joined(each.config.label(), ": ", why), [&] { experiment.setup.device.recover(); });
      each.give_up(why);
      continue;
    }
    entrants.back().measurement = &each;
    const auto& [mistakes, error, remark] = entrants.back().finding;
    each.outcome = mistakes.empty() ? Outcome::right : Outcome::wrong;
    each.note = mistakes.empty() ? remark : mistakes;
    each.error = error;
  }
}

/// Adds those that run and are right. If there are none, the job's note says why.
void enter_baselines(Job& job, Experiment& experiment, std::any& handles, std::vector<Entrant>& entrants) {
  if (!experiment.setup.with_baselines) return;
  const auto try_to = [&](const std::function<void()>& step) {
    std::string why;
    attempt(why, step);
    if (!why.empty()) within("the peer: " + why, [&] { experiment.setup.device.recover(); });
    if (job.baseline_note.empty()) job.baseline_note = why;
  };
  std::vector<Contender> baselines;
  try_to([&] { baselines = experiment.baselines(handles); });
  size_t right = 0;
  for (const Contender& baseline : baselines) {
    if (right == experiment.most_baselines) break;
    try_to([&] {
      Entrant entrant = within(baseline.name, [&] { return enter(baseline, experiment, Arena()); });
      const std::string& mistakes = entrant.finding.mistakes;
      if (!mistakes.empty()) fail("{} is wrong: {}", baseline.name.empty() ? "it" : baseline.name, mistakes);
      entrants.push_back(std::move(entrant));
      ++right;
    });
  }
  if (right > 0) job.baseline_note.clear();
}

/// The median seconds of a call of each.
std::vector<double> time_calls(std::vector<Entrant>& entrants, const Experiment& experiment, int rounds) {
  const DeviceContext& device = experiment.setup.device;
  if (experiment.in_graphs) {
    std::vector<Graph> graphs;
    for (Entrant& entrant : entrants) graphs.push_back(std::move(entrant.graph));
    return race(graphs, rounds, experiment.eviction, device.stream);
  }
  std::vector<std::vector<double>> seconds(entrants.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < entrants.size(); ++turn) {
      const size_t index = round % 2 == 0 ? turn : entrants.size() - 1 - turn;
      entrants[index].contender.restore();
      // This clears the L2 cache, and also keeps the GPU busy while the host enqueues the first kernels.
      device.set_bytes(experiment.eviction, 0, kRotationBytes);
      seconds[index].push_back(seconds_of_one(entrants[index].contender.call, 0, device.stream));
    }
  }
  std::vector<double> medians(seconds.size());
  std::ranges::transform(seconds, medians.begin(), median);
  return medians;
}

}  // namespace

double bytes_needed(const Job& job, bool emulated) {
  Arena arena;
  const std::unique_ptr<Experiment> experiment = job.subject->experiment(arena, setup_of(job, {emulated}));
  // A testing::Matrix has up to three copies.
  return emulated && experiment ? (3 * arena.bytes()) + experiment->host_bytes : arena.bytes();
}

void require_experiment(const Job& job) {
  if (Arena arena; job.subject->experiment(arena, {})) return;
  fail("the tool cannot check or time {}: use kukri compile, or kukri profile --dry-run",
       job.subject->benchmark->schema.title);
}

Bench::Bench(runtime::DeviceKind kind, size_t bytes)
    : emulated_(kind == runtime::DeviceKind::emulator),
      device_(choose_device(kind)),
      memory_(device_, emulated_ ? 0 : bytes),
      stream_(emulated_ ? nullptr : create_stream()) {}

void Bench::measure(Job& job, int rounds) {
  Arena arena = emulated_ ? Arena(device_) : Arena(memory_.data());
  const auto experiment = job.subject->experiment(arena, setup_of(job, {emulated_, stream_.get()}));
  experiment->prepare();

  std::vector<Entrant> entrants;
  if (experiment->baselines_first) enter_baselines(job, *experiment, handles_, entrants);
  const size_t before = entrants.size();
  enter_kukri(job, *experiment, arena, entrants);
  if (emulated_ || entrants.size() == before) return;
  if (!experiment->baselines_first) enter_baselines(job, *experiment, handles_, entrants);

  const std::vector<double> seconds = time_calls(entrants, *experiment, rounds);
  for (size_t index = 0; index < entrants.size(); ++index) {
    const Entrant& entrant = entrants[index];
    if (entrant.measurement != nullptr) {
      entrant.measurement->seconds = seconds[index];
    } else if (job.baseline_seconds == 0 || seconds[index] < job.baseline_seconds) {
      job.baseline_seconds = seconds[index];
      job.baseline_error = entrant.finding.error;
      job.baseline_name = entrant.contender.name;
    }
  }
}

}  // namespace kukri::cli
