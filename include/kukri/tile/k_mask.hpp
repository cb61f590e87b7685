// Zeroes what lies outside a range of K, in a K-major operand of 8-bit elements.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/operand_tile.hpp>
#include <kukri/tile/vector.hpp>

namespace kukri::tile::detail {

/// The bytes from `begin` to before `end`, and otherwise zeros. Either may lie outside the vector.
KUKRI_DEVICE Vector masked(Vector vector, int begin, int end) {
  const auto below = [](int bytes) { return bytes >= 4 ? ~0U : (1U << (8 * greater(bytes, 0))) - 1; };
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) vector[i] &= below(end - (4 * i)) & ~below(begin - (4 * i));
  return vector;
}

/// The same for each line of a tile in shared memory. The threads take a line each, so the swizzle spreads their
/// accesses over all banks.
template <OperandTile tile, int threads>
KUKRI_DEVICE void mask_along_k(arch::SharedAddress start, int begin, int end, int thread) {
  static_assert(size_of(tile.type) == 1 && tile.major == arch::Major::k && threads % 8 == 0);
  constexpr layout::SwizzledTile storage = tile.storage();
  KUKRI_NO_UNROLL
  for (int k = 0; k < tile.depth; k += 16) {
    if (k >= begin && k + 16 <= end) continue;
    const bool keeps_some = k + 16 > begin && k < end;
    arch::SharedAddress address = start + storage.offset(k, thread);
    KUKRI_NO_UNROLL
    for (int line = thread; line < tile.extent; line += threads, address += threads * storage.width) {
      arch::st_shared(address, keeps_some ? masked(arch::ld_shared<Vector>(address), begin - k, end - k) : Vector{});
    }
  }
}

}  // namespace kukri::tile::detail
