// Quantises rows with a scale each. A block goes through its row twice, the second time from the cache.
#pragma once

#include <kukri/quantization/loader.hpp>
#include <kukri/tile/for_each_job.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::quantization::detail {

template <int threads, Origin origin, DataType narrow>
struct RowKernel {
  static constexpr arch::Launch kLaunch = RowParams::launch(threads);

  static KUKRI_DEVICE void run(const RowParams& params) {
    const Output& output = params.outputs[0];
    tile::detail::for_each_job(params, [&](int64_t job) {
      const int64_t batch = job / params.rows();
      const int64_t row = job % params.rows();
      float of_norm = 1;
      if constexpr (origin.normalises) {
        of_norm = norm_factor<threads, origin.type>(params, batch, row);
        arch::sync_block();
      }
      uint32_t largest = 0;
      for_each_run<threads, origin>(params, batch, row, [&](int64_t /*col*/, const Run& run) {
        KUKRI_UNROLL
        for (int j = 0; j < kRun; ++j) largest = greater(largest, magnitude_bits(run[j] * of_norm));
      });
      const float scale = scale_for<narrow>(largest_in_block(largest), params.power_of_two);
      if (arch::thread_index() == 0) arch::st_global(output.scales.address(row, 0, batch), scale);
      const float factor = 1 / scale;
      for_each_run<threads, origin>(params, batch, row, [&](int64_t col, Run run) {
        KUKRI_UNROLL
        for (int j = 0; j < kRun; ++j) run[j] = run[j] * of_norm * factor;
        store_run<narrow>(output.values, output.aligned, batch, row, col, run);
      });
    });
  }

 private:
  static KUKRI_DEVICE uint32_t largest_in_block(uint32_t mine) {
    constexpr int kWarps = threads / arch::kWarpThreads;
    mine = tile::detail::reduce_lanes(mine, Larger{});
    if constexpr (kWarps > 1) {
      if (tile::lane_index() == 0) arch::st_shared(arch::shared_memory() + (4 * (arch::thread_index() >> 5)), mine);
      arch::sync_block();
      KUKRI_UNROLL
      for (int warp = 0; warp < kWarps; ++warp)
        mine = greater(mine, arch::ld_shared<uint32_t>(arch::shared_memory() + (4 * warp)));
    }
    return mine;
  }
};

/// Writes Params::factors.
template <int threads, DataType type>
struct NormFactorKernel {
  static constexpr arch::Launch kLaunch = RowParams::launch(threads);

  static KUKRI_DEVICE void run(const RowParams& params) {
    tile::detail::for_each_job(params, [&](int64_t job) {
      const float factor = norm_factor<threads, type>(params, job / params.rows(), job % params.rows());
      if (arch::thread_index() == 0) arch::st_global(params.factors + job, factor);
    });
  }
};

}  // namespace kukri::quantization::detail
