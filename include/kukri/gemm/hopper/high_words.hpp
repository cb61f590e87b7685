// Two-level summation of f64 accumulators, without registers for a second set.
//
// A rounding error is in proportion to the sum that it is made on. So now and then each sum's high word moves to shared
// memory, and its accumulator goes on from what is left. The error then grows with that period, and hardly with K.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/core/fragment.hpp>

namespace kukri::gemm::detail {

/// Each of `threads` threads has `count` accumulators.
template <int count, int threads>
class HighWords {
 public:
  using Sums = Fragment<double, count>;

  /// `memory` has 4 bytes for every accumulator.
  KUKRI_DEVICE HighWords(arch::SharedAddress memory, int thread) : mine_(memory + (16 * thread)) {}

  /// Adds the words that it `holds` to the accumulators. If it `keeps` any, it then takes the totals' high words.
  KUKRI_DEVICE void exchange(Sums& acc, bool holds, bool keeps) const {
    KUKRI_UNROLL
    for (int i = 0; i < count; i += 4) {
      const arch::SharedAddress address = mine_ + (4 * i * threads);
      Words words{};
      if (holds) words = arch::ld_shared<Words>(address);
      KUKRI_UNROLL
      for (int j = 0; j < 4; ++j) {
        const double total = acc[i + j] + value_of(words[j]);
        const auto high = static_cast<uint32_t>(bit_cast<uint64_t>(total) >> 32);
        words[j] = keeps && (high & kExponent) != kExponent ? high : 0;  // An infinity less itself would be NaN.
        acc[i + j] = total - value_of(words[j]);
      }
      if (keeps) arch::st_shared(address, words);
    }
  }

 private:
  using Words = Fragment<uint32_t, 4>;
  static constexpr uint32_t kExponent = 0x7ff00000;

  static KUKRI_DEVICE double value_of(uint32_t high) { return bit_cast<double>(uint64_t{high} << 32); }

  arch::SharedAddress mine_;
};

}  // namespace kukri::gemm::detail
