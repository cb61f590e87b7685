// CUDA streams and graphs for the tests that need a GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <kukri/host/cuda_device.hpp>
#include <kukri/testing/buffer.hpp>

namespace kukri::test {

inline Status cuda(cudaError_t error) { return kukri::detail::to_status(error, "call CUDA"); }

/// It is ordered with no other stream, the default one included.
class Stream {
 public:
  Stream() { testing::detail::require(cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking))); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { static_cast<void>(cudaStreamDestroy(stream_)); }

  operator cudaStream_t() const { return stream_; }

  Status copy(void* to, const testing::Buffer& from) const {
    return cuda(cudaMemcpyAsync(to, from.data(), from.bytes(), cudaMemcpyDefault, stream_));
  }
  Status wait() const { return cuda(cudaStreamSynchronize(stream_)); }

 private:
  cudaStream_t stream_ = nullptr;
};

/// The work that a function enqueues on a stream.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    if (runnable_ != nullptr) static_cast<void>(cudaGraphExecDestroy(runnable_));
    if (graph_ != nullptr) static_cast<void>(cudaGraphDestroy(graph_));
  }

  /// Call it once. The global mode is the strictest: it fails on any call that might wait for the GPU.
  template <class Enqueue>
  Status capture(cudaStream_t stream, Enqueue enqueue) {
    KUKRI_TRY(cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)));
    Status enqueued = enqueue();
    Status ended = kukri::detail::to_status(cudaStreamEndCapture(stream, &graph_), "end the capture");
    if (!enqueued.ok()) return enqueued;
    if (!ended.ok()) return ended;
    return kukri::detail::to_status(cudaGraphInstantiate(&runnable_, graph_, 0), "instantiate the graph");
  }

  Status replay(cudaStream_t stream) const {
    return kukri::detail::to_status(cudaGraphLaunch(runnable_, stream), "launch the graph");
  }

 private:
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t runnable_ = nullptr;
};

}  // namespace kukri::test
