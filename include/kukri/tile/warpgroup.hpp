// A thread's place in its warp and warpgroup, and the turns that two warpgroups take.
#pragma once

#include <kukri/arch.hpp>

namespace kukri::tile {

KUKRI_DEVICE int lane_index() { return arch::thread_index() & (arch::kWarpThreads - 1); }

/// The whole warp calls it. The shuffle shows the compiler that all lanes agree, so that branches on the result
/// do not count as divergent, which would serialise wgmma.
KUKRI_DEVICE int warp_index() { return arch::shfl_sync(arch::thread_index() >> 5, 0); }

namespace detail {
/// arch::shared_memory(), for the whole warp. The shuffle keeps the compiler from working the address out again
/// wherever it is used, from a slow special register.
KUKRI_DEVICE arch::SharedAddress shared_start() { return arch::shfl_sync(arch::shared_memory(), 0); }

/// Combines the values of each `lanes` neighbouring lanes, and gives them all the result. The whole warp calls it.
template <int lanes = arch::kWarpThreads, class T, class Combine>
KUKRI_DEVICE T reduce_lanes(T value, Combine combine) {
  KUKRI_UNROLL
  for (int mask = lanes / 2; mask > 0; mask >>= 1) value = combine(value, arch::shfl_xor_sync(value, mask));
  return value;
}

template <int lanes = arch::kWarpThreads, class T>
KUKRI_DEVICE T sum_lanes(T value) {
  return reduce_lanes<lanes>(value, [](T x, T y) { return x + y; });
}
}  // namespace detail

/// Among each four neighbouring lanes, word i of lane j trades places with word j of lane i.
KUKRI_DEVICE void transpose_in_quad(Fragment<uint32_t, 4>& words) {
  KUKRI_UNROLL
  for (int bit = 1; bit <= 2; ++bit) {
    const bool high = (lane_index() & bit) != 0;
    KUKRI_UNROLL
    for (int i = 0; i < 4; ++i) {
      if ((i & bit) != 0) continue;
      const uint32_t theirs = arch::shfl_xor_sync(high ? words[i] : words[i | bit], bit);
      words[i] = high ? theirs : words[i];
      words[i | bit] = high ? words[i | bit] : theirs;
    }
  }
}

/// Lets two warpgroups, numbered 0 and 1, do something alternately. Number 0 goes first.
class Turns {
 public:
  static constexpr int kBytes = 16;

  KUKRI_DEVICE Turns(arch::SharedAddress barriers, int me)
      : mine_(barriers + (8 * me)), other_(barriers + (8 * (1 - me))), parity_(1 - me) {}

  /// One thread calls it, before a fence_mbarrier_init() and a block barrier.
  static KUKRI_DEVICE void init(arch::SharedAddress barriers) {
    arch::mbarrier_init(barriers, arch::kWarpgroupThreads);
    arch::mbarrier_init(barriers + 8, arch::kWarpgroupThreads);
  }

  KUKRI_DEVICE void wait() {
    arch::mbarrier_wait(mine_, parity_);
    parity_ ^= 1;
  }
  KUKRI_DEVICE void pass() const { arch::mbarrier_arrive(other_); }

 private:
  arch::SharedAddress mine_;
  arch::SharedAddress other_;
  int parity_;
};

}  // namespace kukri::tile
