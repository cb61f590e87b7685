// The host cannot refuse offsets that lie on the device. If they fall or leave the tokens, the other kernels skip some
// rows and give others to two sequences, so this one follows them and makes every result NaN.
#pragma once

#include <kukri/attention/elements.hpp>
#include <kukri/attention/params.hpp>
#include <kukri/tile/for_each_job.hpp>

namespace kukri::attention::detail {

/// Each block reads all the offsets, and then has some of the results' elements.
struct CheckOffsetsKernel {
  static constexpr arch::Launch kLaunch = CheckOffsetsParams::kLaunch;

  static KUKRI_DEVICE void run(const CheckOffsetsParams& params) {
    tile::detail::for_each_job(params, [&](int64_t job) {
      const bool bad = falls(params.offsets.queries, params.queries) || falls(params.offsets.keys, params.keys);
      if (!arch::sync_block_or(bad)) return;
      for (const AnyTensor& result : params.results) {
        const int64_t per_head = result.size[0] * result.size[1];
        KUKRI_NO_UNROLL
        for (int64_t i = (job * kLaunch.threads) + arch::thread_index(); i < result.channels * per_head;
             i += CheckOffsetsParams::jobs() * kLaunch.threads) {
          const int64_t at = (i / per_head * result.channel_stride) +
                             (i % per_head / result.size[1] * result.stride[0]) +
                             (i % result.size[1] * result.stride[1]);
          if (result.type == DataType::f32) {
            arch::st_global(static_cast<uint32_t*>(result.data) + at, ~0U);
          } else {
            arch::st_global(static_cast<uint16_t*>(result.data) + at, uint16_t{0xffff});
          }
        }
      }
    });
  }

 private:
  /// Whether this thread finds a step down on the way from 0 through the offsets to `tokens`.
  static KUKRI_DEVICE bool falls(const AnyConstView& offsets, int tokens) {
    bool found = false;
    KUKRI_NO_UNROLL
    for (int i = arch::thread_index(); i <= offsets.cols; i += kLaunch.threads) {
      const int before = i > 0 ? element_of<int>(offsets, 0, i - 1) : 0;
      found |= (i < offsets.cols ? element_of<int>(offsets, 0, i) : tokens) < before;
    }
    return found;
  }
};

}  // namespace kukri::attention::detail
