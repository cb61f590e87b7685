// The most that a thread moves at once, and how to cut it out of memory that is not aligned.
#pragma once

#include <kukri/core/fragment.hpp>

namespace kukri::tile::detail {

using Vector = Fragment<uint32_t, 4>;

/// The 16 bytes that start `shift` bytes, fewer than 16, into a window. It moves by 8, by 4, and then by what is left.
KUKRI_DEVICE Vector shifted(const Vector (&window)[2], int shift) {
  uint32_t words[8];
  KUKRI_UNROLL
  for (int i = 0; i < 8; ++i) words[i] = window[i / 4][i % 4];
  KUKRI_UNROLL
  for (int i = 0; i < 6; ++i) words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
  KUKRI_UNROLL
  for (int i = 0; i < 5; ++i) words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
  Vector result;
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i)
    result[i] = static_cast<uint32_t>(((uint64_t{words[i + 1]} << 32) | words[i]) >> (8 * (shift & 3)));
  return result;
}

}  // namespace kukri::tile::detail
