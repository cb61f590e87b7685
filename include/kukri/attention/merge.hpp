// Combines the parts that the splits of the keys have left, in a fixed order.
#pragma once

#include <kukri/attention/softmax.hpp>
#include <kukri/tile/for_each_job.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::attention::detail {

/// A block takes a query. Each warp adds up some of the parts, so that all loads are under way at once.
template <DataType type>
struct MergeKernel {
  static constexpr arch::Launch kLaunch = MergeParams::kLaunch;

  static KUKRI_DEVICE void run(const MergeParams& params) {
    constexpr int kWarps = MergeParams::kWarps;
    const Problem& problem = params.problem;
    const int warp = tile::warp_index();
    const int lane = tile::lane_index();
    const int floats = part_floats(params.v_size);
    const auto place = [](int of_warp, int col) { return arch::shared_memory() + (4 * ((256 * of_warp) + col)); };
    tile::detail::for_each_job(params, [&](int64_t job) {
      const float* const parts = problem.scratch + (job * params.splits * floats);
      float top = -infinity();
      KUKRI_NO_UNROLL
      for (int split = lane; split < params.splits; split += arch::kWarpThreads) {
        top = fmaxf(top, parts[(split * floats) + params.v_size]);
      }
      top = tile::detail::reduce_lanes(top, [](float x, float y) { return fmaxf(x, y); });
      const auto weight = [&](int split) { return weight_below(parts[(split * floats) + params.v_size], top); };
      float total = 0;
      KUKRI_NO_UNROLL
      for (int split = lane; split < params.splits; split += arch::kWarpThreads) {
        total += weight(split) * parts[(split * floats) + params.v_size + 1];
      }
      total = tile::detail::sum_lanes(total);

      KUKRI_NO_UNROLL
      for (int col = 4 * lane; col < params.v_size; col += 4 * arch::kWarpThreads) {
        Fragment<float, 4> sums{};
        KUKRI_UNROLL_4
        for (int split = warp; split < params.splits; split += kWarps) {
          const auto part = arch::ld_global<Fragment<float, 4>>(parts + (split * floats) + col);
          const float factor = weight(split);
          KUKRI_UNROLL
          for (int i = 0; i < 4; ++i) sums[i] += factor * part[i];
        }
        arch::st_shared(place(warp, col), sums);
      }
      arch::sync_block();

      const int col = arch::thread_index();
      if (col >= params.out.size[1]) return;
      const int token = static_cast<int>(job) % problem.queries;
      const int head = static_cast<int>(job) / problem.queries % problem.heads;
      const int batch = static_cast<int>(job) / problem.queries / problem.heads;
      const Conclusion end = conclude(top, total, sink_of(problem, head));
      float sum = 0;
      KUKRI_UNROLL
      for (int other = 0; other < kWarps; ++other) sum += arch::ld_shared<float>(place(other, col));
      using T = ElementOf<type>;
      static_cast<T*>(params.out.data)[offset_of(params.out, batch, head, token) + (col * params.out.stride[1])] =
          NumericConverter<T, float>::convert(sum * end.factor);
      if (col == 0) store_lse(problem, batch, head, token, end.lse);
    });
  }
};

}  // namespace kukri::attention::detail
