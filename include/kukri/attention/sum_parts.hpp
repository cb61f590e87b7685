// Adds up, in a fixed order, the parts of dK or dV that the splits of the queries have left.
#pragma once

#include <kukri/attention/elements.hpp>
#include <kukri/attention/params.hpp>
#include <kukri/tile/for_each_job.hpp>

namespace kukri::attention::detail {

/// A thread takes one chunk.
template <DataType type, bool strided>
struct SumPartsKernel {
  static constexpr arch::Launch kLaunch = SumPartsParams::kLaunch;

  static KUKRI_DEVICE void run(const SumPartsParams& params) {
    using T = ElementOf<type>;
    const AnyTensor& result = params.result;
    tile::detail::for_each_job(params, [&](int64_t job) {
      const int first = 8 * static_cast<int>((job * kLaunch.threads) + arch::thread_index());
      const int row = first / params.size;
      const int col = first % params.size;
      if (first >= params.floats() || col >= result.size[1]) return;
      Array<float, 8> sums;
      sums.clear();
      KUKRI_NO_UNROLL
      for (int split = 0; split < params.splits; ++split) {
        const float* const part = params.parts + (split * params.floats()) + first;
        const auto low = arch::ld_global<Fragment<float, 4>>(part);
        const auto high = arch::ld_global<Fragment<float, 4>>(part + 4);
        KUKRI_UNROLL
        for (int i = 0; i < 8; ++i) sums[i] += i < 4 ? low[i] : high[i - 4];
      }
      const auto keys = static_cast<int>(result.size[0]);
      const auto heads = static_cast<int>(result.channels);
      T* const head =
          static_cast<T*>(result.data) + offset_of(result, row / keys / heads, row / keys % heads, row % keys);
      store_chunk<strided>(head, col, result.stride[1],
                           bit_cast<Chunk<T>>(NumericArrayConverter<T, float, 8>::convert(sums)));
    });
  }
};

}  // namespace kukri::attention::detail
