#include "cli/harness/timing.hpp"

#include <algorithm>
#include <cmath>

#include "cli/support/error.hpp"

namespace kukri::cli {
namespace {

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Event mark(cudaStream_t stream) {
  cudaEvent_t handle = nullptr;
  require(cudaEventCreate(&handle), "create an event");
  Event event(handle);
  require(cudaEventRecord(handle, stream), "record an event");
  return event;
}

/// One launch of a graph, or one call, between two events.
class Timing {
 public:
  Timing(const Graph& graph, cudaStream_t stream) : calls_(graph.calls), start_(mark(stream)) {
    graph.launch(stream);
    stop_ = mark(stream);
  }

  Timing(const Call& call, int number, cudaStream_t stream) : calls_(1), start_(mark(stream)) {
    require(call(number));
    stop_ = mark(stream);
  }

  /// Waits for the launch.
  [[nodiscard]] double seconds_per_call() const {
    float milliseconds = 0;
    require(cudaEventSynchronize(stop_.get()), "run the kernels");
    require(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "read the clock");
    return 1e-3 * milliseconds / calls_;
  }

 private:
  int calls_;
  Event start_;
  Event stop_;
};

}  // namespace

cudaStream_t create_stream() {
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return stream;
}

void Graph::launch(cudaStream_t stream) const { require(cudaGraphLaunch(executable.get(), stream), "launch a graph"); }

Graph capture(const Call& call, int calls, cudaStream_t stream) {
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "start a graph");
  Status status;
  for (int number = 0; number < calls && status.ok(); ++number) status = call(number);
  // The capture ends even after a failure, or the stream would be of no more use.
  cudaGraph_t handle = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(stream, &handle);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(handle);
  require(status);
  require(ended, "capture a graph");
  cudaGraphExec_t executable = nullptr;
  require(cudaGraphInstantiateWithFlags(&executable, handle, 0), "instantiate a graph");
  return {decltype(Graph::executable)(executable), calls};
}

int calls_per_graph(int sets, double seconds_per_call, Pace pace) {
  const double laps = std::round(pace.graph_seconds / (sets * seconds_per_call));
  const int most_laps = pace.most_calls / sets;
  return sets * static_cast<int>(std::clamp<double>(laps, 1, most_laps));
}

Graph record(const Call& call, int sets, Pace pace, cudaStream_t stream) {
  Graph lap = capture(call, sets, stream);
  lap.launch(stream);  // A first launch also uploads the graph.
  const int calls = calls_per_graph(sets, Timing(lap, stream).seconds_per_call(), pace);
  if (calls == sets) return lap;
  return capture(call, calls, stream);
}

double seconds_of_one(const Call& call, int number, cudaStream_t stream) {
  return Timing(call, number, stream).seconds_per_call();
}

std::vector<double> race(const std::vector<Graph>& graphs, int rounds, void* eviction, cudaStream_t stream) {
  // The host stays ahead of the GPU, from this untimed launch on, so no timing includes the cost of launching.
  graphs.back().launch(stream);
  std::vector<std::vector<Timing>> timings(graphs.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < graphs.size(); ++turn) {
      const size_t index = round % 2 == 0 ? turn : graphs.size() - 1 - turn;
      if (eviction != nullptr) require(cudaMemsetAsync(eviction, 0, kRotationBytes, stream), "clear the L2 cache");
      timings[index].emplace_back(graphs[index], stream);
    }
  }
  std::vector<double> medians;
  for (const std::vector<Timing>& launches : timings) {
    std::vector<double> seconds(launches.size());
    std::ranges::transform(launches, seconds.begin(), &Timing::seconds_per_call);
    medians.push_back(median(seconds));
  }
  return medians;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace kukri::cli
