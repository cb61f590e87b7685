// Timing by CUDA graphs of back-to-back calls, in rounds that alternate between the contenders.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <vector>

#include <kukri/host/status.hpp>

namespace kukri::cli {

/// Successive calls go through this much input, so that none of them finds its own in the L2 cache.
inline constexpr int64_t kRotationBytes = int64_t{256} << 20;

/// The length of a timed graph. There are no more sets of inputs than calls.
struct Pace {
  double graph_seconds = 8e-3;
  int most_calls = 2048;
};

inline constexpr Pace kQuickPace{3e-4, 32};

template <auto destroy>
struct Destroy {
  void operator()(auto* handle) const { destroy(handle); }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

/// Enqueues the call with this number in the rotation of inputs.
using Call = std::function<Status(int number)>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;

/// For a Stream to own.
cudaStream_t create_stream();

struct Graph {
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
  int calls = 0;

  void launch(cudaStream_t stream) const;
};

/// Launches nothing. The call's kernels must be loaded already.
Graph capture(const Call& call, int calls, cudaStream_t stream);

/// How many calls fill a graph, in whole laps of the `sets` sets of inputs.
int calls_per_graph(int sets, double seconds_per_call, Pace pace = {});

/// Captures calls_per_graph() calls, for which it times a lap.
Graph record(const Call& call, int sets, Pace pace, cudaStream_t stream);

/// Of one call outside any graph, which includes any time that the GPU waits for its launches.
double seconds_of_one(const Call& call, int number, cudaStream_t stream);

/// For each graph, the median over the rounds of the seconds that one call takes. Each round runs them all, in the
/// opposite order to the last. If `eviction` is not null, kRotationBytes are written there before each timing.
std::vector<double> race(const std::vector<Graph>& graphs, int rounds, void* eviction, cudaStream_t stream);

double median(std::vector<double> values);

}  // namespace kukri::cli
