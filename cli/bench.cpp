#include "cli/bench.hpp"

#include <algorithm>

#include <kukri/host/cuda_device.hpp>
#include <kukri/runtime.hpp>

#include "cli/autotune.hpp"
#include "cli/error.hpp"
#include "cli/tolerance.hpp"

namespace kukri::cli {

Bench::Bench(size_t bytes) : memory_(cuda_device(), bytes), stream_(create_stream()) {}

Bench::Contender Bench::enter(const Call& call, const Case& gemm, const Operands& operands, Tolerance tolerance) const {
  if (const Status status = call(0); !status.ok()) {
    static_cast<void>(cudaGetLastError());  // Or the next check would take a refused launch for its own.
    return {.finding = {status.message()}};
  }
  Graph graph = record(call, operands.a.count, pace_of(gemm), stream_.get());
  poison_output(operands, stream_.get());
  graph.launch(stream_.get());
  return {std::move(graph), examine(gemm, operands, tolerance, stream_.get())};
}

std::vector<Bench::Contender> Bench::enter_cublaslt(const Case& gemm, const Operands& operands, int most) const {
  if (!peer_library_) peer_library_ = open_peer_library();
  const Peer peer(peer_library_, gemm, operands, most);
  std::vector<Contender> peers;
  for (size_t choice = 0; choice < peer.choices(); ++choice) {
    const Call call = [&](int number) { return peer.run(number, choice, stream_.get()); };
    peers.push_back(enter(call, gemm, operands, tolerance_of_peer(gemm)));
  }
  return peers;
}

std::vector<Bench::Contender> Bench::enter_cudnn(const Case& gemm, const Operands& operands) const {
  constexpr int kFinalists = 2;
  std::vector<Contender> peers;
  int right = 0;
  for (const Engine& engine : rank_engines(cudnn_engines(gemm, operands, stream_.get()), operands, stream_.get())) {
    Contender& peer = peers.emplace_back(enter(engine.call, gemm, operands, tolerance_of_peer(gemm)));
    peer.engine = engine;
    if (peer.finding.mistakes.empty() && ++right == kFinalists) break;
  }
  return peers;
}

Bench::Contender Bench::enter_matmul(const Case& gemm, const Operands& operands) const {
  const Call call = [&](int number) {
    const gemm::detail::Problem problem = problem_of(gemm, operands, number, stream_.get());
    return matmul(problem.a, problem.b, problem.d, problem.options);
  };
  return enter(call, gemm, operands, tolerance_of(gemm, gemm.precision));
}

std::vector<Bench::Contender> Bench::enter_peers(Job& job, const Operands& operands, int most) const {
  if (most == 0 || job.gemm.peer == PeerKind::none) return {};
  std::vector<Contender> peers;
  try {
    const std::optional<Case> separate = separate_peer_of(job.gemm);
    const Case gemm = separate.value_or(job.gemm);
    const Operands own = separate ? place(gemm, memory_.data<char>() + operands.bytes) : operands;
    if (separate) prepare_data(gemm, own, stream_.get());
    if (job.gemm.peer == PeerKind::plain) {
      peers.push_back(enter_matmul(gemm, own));
    } else {
      peers = gemm.conv ? enter_cudnn(gemm, own) : enter_cublaslt(gemm, own, most);
    }
  } catch (const std::runtime_error& refusal) {
    static_cast<void>(cudaGetLastError());
    require(cudaStreamSynchronize(stream_.get()), "run the peer");
    job.peer_note = refusal.what();
    return {};
  }
  const Contender& first = peers.front();
  const std::string note = (first.graph.calls > 0 ? "it disagrees with the reference: " : "") + first.finding.mistakes;
  std::erase_if(peers, [](const Contender& peer) { return !peer.finding.mistakes.empty(); });
  if (peers.empty()) job.peer_note = note;
  return peers;
}

void Bench::measure(Job& job, Method method) const {
  const Operands operands = place(job.gemm, memory_.data());
  prepare_data(job.gemm, operands, stream_.get());

  std::vector<Contender> peers = enter_peers(job, operands, method.peers);
  std::vector<Graph> graphs;
  graphs.reserve(peers.size() + job.trials.size());
  for (Contender& peer : peers) graphs.push_back(std::move(peer.graph));
  std::vector<Trial*> timed;
  for (Trial& trial : job.trials) {
    if (trial.outcome != Outcome::planned) continue;
    const Call call = [&](int number) { return job.run(trial, operands, number, stream_.get()); };
    Contender ours = within(trial.kernel_text(), [&] { return enter(call, job.gemm, operands, job.tolerance(trial)); });
    if (ours.graph.calls == 0) {
      trial.give_up(ours.finding.mistakes);
      continue;
    }
    trial.settle(ours.finding);
    graphs.push_back(std::move(ours.graph));
    timed.push_back(&trial);
  }
  if (timed.empty()) return;

  const std::vector<double> seconds = race(graphs, method.rounds, operands.eviction, stream_.get());
  for (size_t index = 0; index < timed.size(); ++index) timed[index]->seconds = seconds[peers.size() + index];
  if (peers.empty()) return;
  const size_t fastest = std::min_element(seconds.data(), seconds.data() + peers.size()) - seconds.data();
  job.peer_seconds = seconds[fastest];
  job.peer_error = peers[fastest].finding.error;
  job.peer_engine = peers[fastest].engine.name;
}

}  // namespace kukri::cli
