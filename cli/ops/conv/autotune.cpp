#include <map>

#include "cli/ops/conv/cudnn.hpp"

namespace kukri::cli {
namespace {

constexpr Pace kRankingPace{.graph_seconds = 5e-4, .most_calls = 32};
constexpr int kRankingRounds = 3;

/// One call's time can be out by its launch and by what it finds in L2, but not by more than this.
bool could_win(double seconds, double best) { return seconds < (2 * best) + 100e-6; }

}  // namespace

std::vector<Engine> rank_engines(const std::vector<Engine>& engines, const Operands& operands, cudaStream_t stream) {
  std::string why;
  std::multimap<double, const Engine*> by_one_call;
  const EngineQuota quota;
  for (const Engine& engine : engines) {
    if (quota.is_met_by(by_one_call.size())) break;
    attempt(why, [&] {
      require(engine.call(0));  // It loads the kernels.
      by_one_call.emplace(seconds_of_one(engine.call, 1, stream), &engine);
    });
    static_cast<void>(cudaGetLastError());
  }

  std::vector<Graph> graphs;
  std::vector<const Engine*> racing;
  double best = 0;
  for (const auto& [seconds, engine] : by_one_call) {
    if (racing.empty()) best = seconds;
    if (!could_win(seconds, best)) break;
    attempt(why, [&] {
      graphs.push_back(record(engine->call, std::min(operands.a.count, kRankingPace.most_calls), kRankingPace, stream));
      racing.push_back(engine);
    });
    static_cast<void>(cudaGetLastError());
  }
  if (racing.empty()) fail("{}", why);

  const std::vector<double> medians = race(graphs, kRankingRounds, operands.eviction, stream);
  std::multimap<double, const Engine*> by_race;
  for (size_t index = 0; index < racing.size(); ++index) by_race.emplace(medians[index], racing[index]);
  std::vector<Engine> ranked;
  for (const auto& [seconds, engine] : by_race) {
    ranked.push_back({fmt::format("{}, of {} plans timed", engine->name, by_one_call.size()), engine->call});
  }
  return ranked;
}

}  // namespace kukri::cli
