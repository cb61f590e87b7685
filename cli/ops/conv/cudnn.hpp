// The same convolution by cuDNN's graph interface, with f32 sums.
#pragma once

#include <chrono>

#include "cli/ops/conv/shape.hpp"

namespace kukri::cli {

/// Such as "9.19.0", or "none: " and why. It needs no GPU.
std::string cudnn_version();

/// One of cuDNN's execution plans.
struct Engine {
  std::string name;
  Call call;  ///< It owns the plan, whose kernels a graph can launch only while that lives.
};

/// How many plans to build, or to try: the 10 that PyTorch's benchmark mode would, and more while they come cheaply.
class EngineQuota {
 public:
  [[nodiscard]] bool is_met_by(size_t count) const { return count >= (Clock::now() < deadline_ ? 24 : 10); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point deadline_ = Clock::now() + std::chrono::milliseconds(200);
};

/// The first plans of cuDNN's heuristics, and then of its fallbacks, that it can build and that fit the workspace.
/// Throws with the call that failed and its status if there is none, or no cuDNN.
std::vector<Engine> cudnn_engines(const ConvShape& shape, const Operands& operands, cudaStream_t stream);

/// Those that run, fastest first, found in a fraction of a second. One call of each weeds out the slow, and the rest
/// race in short graphs. Throws with the first failure if none runs.
std::vector<Engine> rank_engines(const std::vector<Engine>& engines, const Operands& operands, cudaStream_t stream);

/// Throws if cuDNN refuses the description of the case or of its addresses. It needs no GPU.
void describe_to_cudnn(const ConvShape& shape, const Operands& operands);

}  // namespace kukri::cli
