// The kernels of the backward pass that work on one number for each query.
//
//   lse          the forward pass's, times log2(e) unless scores are explicit; infinity where the query saw nothing
//   delta        sum(out * dout) - dlse
//   correction   what the dq pass adds to the weights' base-2 logarithm: see gradients.hpp
#pragma once

#include <kukri/attention/softmax.hpp>
#include <kukri/tile/for_each_job.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::attention::detail {

template <DataType type, bool strided>
struct StatisticsKernel {
  static constexpr arch::Launch kLaunch = StatisticsParams::kLaunch;

  static KUKRI_DEVICE void run(const StatisticsParams& params) {
    using T = ElementOf<type>;
    constexpr int kLanes = StatisticsParams::kRowLanes;
    const Problem& problem = params.problem;
    const int lane = arch::thread_index() % kLanes;
    tile::detail::for_each_job(params, [&](int64_t job) {
      const int64_t wanted = (job * (kLaunch.threads / kLanes)) + (arch::thread_index() / kLanes);
      const int row = static_cast<int>(lesser(wanted, problem.rows() - 1));
      const int token = row % problem.queries;
      const int head = row / problem.queries % problem.heads;
      const int batch = row / problem.queries / problem.heads;
      const auto load = [&](const AnyConstTensor& tensor, int col) {
        const T* const first = static_cast<const T*>(tensor.data) + offset_of(tensor, batch, head, token);
        return NumericArrayConverter<float, T, 8>::convert(load_chunk<strided>(first, col, tensor.stride[1]));
      };
      const float lse = element_of<float>(problem.lse, head, token, batch);
      float delta = 0;
      for (int col = 8 * lane; col < params.out.size[1]; col += 8 * kLanes) {
        const Array<float, 8> out = load(params.out, col);
        const Array<float, 8> dout = load(params.dout, col);
        KUKRI_UNROLL
        for (int i = 0; i < 8; ++i) delta += out[i] * dout[i];
      }
      delta = tile::detail::sum_lanes<kLanes>(delta);
      if (lane != 0 || wanted != row) return;
      if (params.dlse.present()) delta -= element_of<float>(params.dlse, head, token, batch);
      const bool empty = lse == -infinity();
      problem.statistics(Statistic::lse)[row] = empty ? infinity() : lse * (params.explicit_scores ? 1 : kLog2e);
      problem.statistics(Statistic::delta)[row] = empty ? 0 : delta;
      problem.statistics(Statistic::correction)[row] = 0;
    });
  }
};

/// A sink is a key whose value is 0, so its dS is its weight times -delta. A block adds those up for a head.
struct SinkGradientKernel {
  static constexpr arch::Launch kLaunch = SinkGradientParams::kLaunch;

  static KUKRI_DEVICE void run(const SinkGradientParams& params) {
    const Problem& problem = params.problem;
    const auto place = [](int warp) { return arch::shared_memory() + (4 * warp); };
    tile::detail::for_each_job(params, [&](int64_t job) {
      const int head = static_cast<int>(job);
      const float sink = sink_of(problem, head);
      float sum = 0;
      for (int64_t i = arch::thread_index(); i < int64_t{problem.batches} * problem.queries; i += kLaunch.threads) {
        const int batch = static_cast<int>(i) / problem.queries;
        const int token = static_cast<int>(i) % problem.queries;
        const float lse = element_of<float>(problem.lse, head, token, batch);
        const float delta = problem.statistics(Statistic::delta)[problem.row_of(batch, head, token)];
        if (lse != -infinity()) sum -= weight_below(sink, lse) * delta;
      }
      sum = tile::detail::sum_lanes(sum);
      if (tile::lane_index() == 0) arch::st_shared(place(arch::thread_index() >> 5), sum);
      arch::sync_block();
      if (arch::thread_index() != 0) return;
      for (int warp = 1; warp < kLaunch.threads / arch::kWarpThreads; ++warp)
        sum += arch::ld_shared<float>(place(warp));
      static_cast<float*>(params.dsinks.data)[params.dsinks.offset(0, head)] = sum;
    });
  }
};

}  // namespace kukri::attention::detail
