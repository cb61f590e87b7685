#include "cli/routine_bench.hpp"

#include <algorithm>

#include <kukri/host/cuda_device.hpp>
#include <kukri/linalg.hpp>

#include "cli/error.hpp"
#include "cli/routine_inputs.hpp"

namespace kukri::cli {
namespace {

Status run_kukri(const Case& gemm, const RoutineOperands& operands, int number, cudaStream_t stream,
                 Refinement& outcome) {
  RoutineCall call = operands.call(gemm, number);
  call.outcome = &outcome;
  return run_routine(call, operands.options(gemm, stream));
}

/// A right refined_solve says how it got there.
void settle(Job& job, const Finding& finding, const Refinement& outcome) {
  Trial& trial = job.trials.front();
  trial.settle(finding);
  if (trial.outcome != Outcome::right || job.gemm.routine->routine != Routine::refined_solve) return;
  trial.note = fmt::format("corrections: {}{}", outcome.iterations, outcome.fell_back ? ", and it fell back" : "");
}

}  // namespace

RoutineBench::RoutineBench(size_t bytes)
    : memory_(cuda_device(), bytes),
      stream_(create_stream()),
      site_{runtime::DeviceKind::gpu, stream_.get()},
      peer_(cuda_device(), site_) {}

void RoutineBench::recover() const {
  static_cast<void>(cudaGetLastError());  // Or the next check would take a refused launch for its own.
  site_.wait();
}

RoutineBench::Contender RoutineBench::enter(const Way& way, const Case& gemm, const RoutineOperands& operands,
                                            bool is_peer) const {
  Contender contender{way, operands};
  restore(operands, site_);
  poison_results(gemm, operands, site_);
  require(way.call(0));
  if (is_timed_in_graphs(gemm)) {
    contender.graph = record(way.call, operands.a.count, pace_of(gemm), site_.stream);
    restore(operands, site_);
    contender.graph.launch(site_.stream);
  }
  contender.finding = examine_routine(gemm, operands, site_, {is_peer, way.wide_pivots});
  return contender;
}

std::vector<RoutineBench::Contender> RoutineBench::enter_peers(Job& job, void* base) {
  if (job.gemm.peer == PeerKind::none) return {};
  const Case gemm = peer_form_of(job.gemm);
  const RoutineOperands operands = place_routine(gemm, User::peer, base);
  prepare_inputs(gemm, operands, site_);
  std::string why;
  std::vector<Way> ways;
  attempt(why, [&] { ways = peer_.ways(gemm, operands); });
  std::vector<Contender> peers;
  for (const Way& way : ways) {
    attempt(why, [&] {
      Contender peer = within(way.name, [&] { return enter(way, gemm, operands, true); });
      if (!peer.finding.mistakes.empty()) fail("{} is wrong: {}", way.name, peer.finding.mistakes);
      peers.push_back(std::move(peer));
    });
  }
  if (!why.empty()) recover();
  if (peers.empty()) job.peer_note = why;
  return peers;
}

std::vector<double> RoutineBench::time(std::vector<Contender>& contenders, int rounds) const {
  if (contenders.front().graph.calls > 0) {
    std::vector<Graph> graphs;
    for (Contender& contender : contenders) graphs.push_back(std::move(contender.graph));
    const RoutineOperands& operands = contenders.front().operands;
    const bool stay_in_l2 = operands.a.count * (operands.a.stride + operands.b.stride) < kRotationBytes;
    return race(graphs, rounds, stay_in_l2 ? memory_.data() : nullptr, site_.stream);
  }
  std::vector<std::vector<double>> seconds(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < contenders.size(); ++turn) {
      const size_t index = round % 2 == 0 ? turn : contenders.size() - 1 - turn;
      restore(contenders[index].operands, site_);
      // This also keeps the GPU busy while the host enqueues the first kernels.
      require(cudaMemsetAsync(memory_.data(), 0, kRotationBytes, site_.stream), "clear the L2 cache");
      seconds[index].push_back(seconds_of_one(contenders[index].way.call, 0, site_.stream));
    }
  }
  std::vector<double> medians(seconds.size());
  std::ranges::transform(seconds, medians.begin(), median);
  return medians;
}

void RoutineBench::measure(Job& job, int rounds) {
  char* const base = memory_.data<char>() + kRotationBytes;
  const RoutineOperands operands = place_routine(job.gemm, User::kukri, base);
  prepare_inputs(job.gemm, operands, site_);
  Refinement outcome;
  const Way ours{"kukri", [&](int number) { return run_kukri(job.gemm, operands, number, site_.stream, outcome); }};
  std::vector<Contender> contenders;
  std::string why;
  attempt(why, [&] { contenders.push_back(enter(ours, job.gemm, operands, false)); });
  if (contenders.empty()) {
    within(why, [&] { recover(); });
    return job.trials.front().give_up(why);
  }
  settle(job, contenders.front().finding, outcome);

  for (Contender& peer : enter_peers(job, base + static_cast<int64_t>(operands.bytes))) {
    contenders.push_back(std::move(peer));
  }
  const std::vector<double> seconds = time(contenders, rounds);
  job.trials.front().seconds = seconds.front();
  if (seconds.size() == 1) return;
  const size_t fastest = std::min_element(seconds.begin() + 1, seconds.end()) - seconds.begin();
  job.peer_seconds = seconds[fastest];
  job.peer_error = contenders[fastest].finding.error;
  job.peer_engine = contenders[fastest].way.name;
}

void check_routine_on_host(Job& job, Device& device) {
  const Case& gemm = job.gemm;
  const testing::Buffer memory(device, static_cast<size_t>(outline_routine(gemm, User::emulator).bytes));
  const RoutineOperands operands = place_routine(gemm, User::emulator, memory.data());
  const Site site;
  prepare_inputs(gemm, operands, site);
  restore(operands, site);
  poison_results(gemm, operands, site);
  Refinement outcome;
  const Status status = run_kukri(gemm, operands, 0, nullptr, outcome);
  if (!status.ok() && status.code() != StatusCode::device_error) return job.trials.front().give_up(status.message());
  settle(job, status.ok() ? examine_routine(gemm, operands, site) : Finding{status.message()}, outcome);
}

}  // namespace kukri::cli
