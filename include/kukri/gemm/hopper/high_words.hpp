// Two-level summation of f64 accumulators, without registers for a second set.
//
// A rounding error is in proportion to the sum that it is made on. So now and then each sum's high word moves to shared
// memory, and its accumulator goes on from what is left. The error then grows with that period, and hardly with K.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/core/fragment.hpp>

namespace kukri::gemm::detail {

/// For one tile. Each of `threads` threads has `count` accumulators.
template <int count, int threads>
class HighWords {
 public:
  using Sums = Fragment<double, count>;

  /// `memory` has 4 bytes for every accumulator.
  KUKRI_DEVICE HighWords(arch::SharedAddress memory, int thread) : mine_(memory + (16 * thread)) {}

  KUKRI_DEVICE void take_from(Sums& acc) {
    KUKRI_UNROLL
    for (int i = 0; i < count; i += 4) {
      Words words{};
      if (held_) words = arch::ld_shared<Words>(address(i));
      KUKRI_UNROLL
      for (int j = 0; j < 4; ++j) {
        const double total = acc[i + j] + value_of(words[j]);
        const auto high = static_cast<uint32_t>(bit_cast<uint64_t>(total) >> 32);
        words[j] = (high & kExponent) == kExponent ? 0 : high;  // An infinity less itself would be NaN.
        acc[i + j] = total - value_of(words[j]);
      }
      arch::st_shared(address(i), words);
    }
    held_ = true;
  }

  KUKRI_DEVICE void add_to(Sums& acc) const {
    if (!held_) return;
    KUKRI_UNROLL
    for (int i = 0; i < count; i += 4) {
      const auto words = arch::ld_shared<Words>(address(i));
      KUKRI_UNROLL
      for (int j = 0; j < 4; ++j) acc[i + j] += value_of(words[j]);
    }
  }

 private:
  using Words = Fragment<uint32_t, 4>;
  static constexpr uint32_t kExponent = 0x7ff00000;

  static KUKRI_DEVICE double value_of(uint32_t high) { return bit_cast<double>(uint64_t{high} << 32); }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress address(int i) const { return mine_ + (4 * i * threads); }

  arch::SharedAddress mine_;
  bool held_ = false;
};

}  // namespace kukri::gemm::detail
