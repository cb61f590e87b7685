// Which weights dropout keeps. That depends on the seed and a weight's place alone, so every kernel agrees.
#pragma once

#include <kukri/attention/work.hpp>

namespace kukri::attention::detail {

/// Philox2x32-10, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
KUKRI_DEVICE Fragment<uint32_t, 2> philox(uint32_t x, uint32_t y, uint32_t key) {
  KUKRI_UNROLL
  for (int round = 0; round < 10; ++round, key += 0x9e3779b9U) {
    const uint64_t product = uint64_t{0xd256d193U} * x;
    x = static_cast<uint32_t>(product >> 32) ^ key ^ y;
    y = static_cast<uint32_t>(product);
  }
  return {{x, y}};
}

/// A bit for each of a thread's accumulators.
template <int cols>
struct Kept {
  uint32_t words[ceil_div(cols, 64)] = {};

  KUKRI_DEVICE bool operator[](int i) const { return ((words[i / 32] >> (i % 32)) & 1) != 0; }
};

/// One draw serves two queries and two keys that are 8 apart. A thread has all four, whichever of them are rows.
class Dropout {
 public:
  KUKRI_DEVICE explicit Dropout(const Params& params, bool enabled) : problem_(params.problem) {
    if (enabled) stream_ = philox(element_of<uint32_t>(params.seed, 0, 0), element_of<uint32_t>(params.seed, 0, 1), 0);
  }

  /// `row` is the thread's first, and `first_col` a multiple of 16.
  template <int cols, bool by_keys>
  [[nodiscard]] KUKRI_DEVICE Kept<cols> draw(int sequence, int head, int row, int first_col) const {
    const uint32_t key = stream_[0] + (static_cast<uint32_t>(sequence) * problem_.heads) + head;
    Kept<cols> kept;
    KUKRI_UNROLL
    for (int pair = 0; pair < cols / 8; ++pair) {
      const int col = first_col + (2 * (tile::lane_index() & 3)) + (16 * (pair / 2)) + (pair % 2);
      const auto bits = philox((by_keys ? col : row) ^ stream_[1], by_keys ? row : col, key);
      KUKRI_UNROLL
      for (int corner = 0; corner < 4; ++corner) {
        const int down = corner % 2;
        const int right = corner / 2;
        const uint32_t random = (bits[by_keys ? right : down] >> (16 * (by_keys ? down : right))) & 0xffff;
        const int i = (8 * (pair / 2)) + (2 * corner) + (pair % 2);
        kept.words[i / 32] |= random >= problem_.drop_below ? 1U << (i % 32) : 0;
      }
    }
    return kept;
  }

 private:
  const Problem& problem_;
  Fragment<uint32_t, 2> stream_{};
};

}  // namespace kukri::attention::detail
