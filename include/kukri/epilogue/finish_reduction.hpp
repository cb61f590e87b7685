// The second step of a sum or a maximum over blocks of D.
#pragma once

#include <kukri/epilogue/functor.hpp>
#include <kukri/epilogue/reduction_params.hpp>
#include <kukri/tile/for_each_job.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::epilogue::detail {

/// Lanes take lines, and warps take runs.
class FinishReduction {
  static constexpr int kWarps = FinishReductionParams::kWarps;
  static constexpr int kLoads = 8;  ///< That a thread has in flight.

 public:
  static constexpr arch::Launch kLaunch = FinishReductionParams::kLaunch;

  static KUKRI_DEVICE void run(const FinishReductionParams& params) {
    tile::detail::for_each_job(params, [&](int64_t job) {
      if (params.results.type == DataType::f64) return run_job<double>(params, job);
      run_job<float>(params, job);
    });
  }

 private:
  template <class T>
  static KUKRI_DEVICE void run_job(const FinishReductionParams& params, int64_t job) {
    const AnyConstView& partials = params.partials;
    const Reducer<T> reducer{params.takes_maximum};
    const int warp = arch::thread_index() >> 5;
    const int lane = tile::lane_index();
    const bool shares_result = params.lines > 1;
    const int64_t row = shares_result ? job % params.down() : (32 * (job % params.down())) + lane;
    const int64_t col = job / params.down() % params.results.cols;
    const int64_t batch = job / params.down() / params.results.cols;
    const int64_t last_line = lesser((row + 1) * params.lines, partials.rows);
    const int64_t last_run = lesser((col + 1) * params.runs, partials.cols);

    T total = reducer.identity();
    for (int64_t line = (row * params.lines) + (shares_result ? lane : 0); line < last_line; line += 32) {
      const T* const first = partials.matrix_of<const T>(batch) + partials.offset(line, 0);
      KUKRI_NO_UNROLL
      for (int64_t run = (col * params.runs) + warp; run < last_run; run += int64_t{kLoads} * kWarps) {
        T values[kLoads];
        KUKRI_UNROLL
        for (int i = 0; i < kLoads; ++i) {
          const int64_t at = run + (int64_t{i} * kWarps);
          values[i] = at < last_run ? first[at * partials.col_stride] : reducer.identity();
        }
        KUKRI_UNROLL
        for (const T value : values) total = reducer(total, value);
      }
    }
    const auto place = [&](int of_warp) { return arch::shared_memory() + (8 * ((32 * of_warp) + lane)); };
    arch::st_shared(place(warp), total);
    arch::sync_block();
    if (warp != 0) return;
    for (int other = 1; other < kWarps; ++other) total = reducer(total, arch::ld_shared<T>(place(other)));
    if (shares_result) total = tile::detail::reduce_lanes(total, reducer);
    // Adding 0 leaves one sign of zero, whichever a maximum met first.
    if (shares_result ? lane == 0 : row < params.results.rows)
      params.results.matrix_of<T>(batch)[params.results.offset(row, col)] = total + 0;
  }
};

}  // namespace kukri::epilogue::detail
