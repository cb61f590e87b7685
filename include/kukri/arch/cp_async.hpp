// cp.async (sm_80): each thread copies a few bytes from global to shared memory without passing through registers.
#pragma once

#include <kukri/arch/types.hpp>

namespace kukri::arch {

/// Writes `bytes` (4, 8 or 16), of which the first `valid` are read from `from` and the rest are zeros. Both
/// addresses are multiples of `bytes`. With nothing valid, `from` is not read.
template <int bytes>
KUKRI_DEVICE void cp_async(SharedAddress to, const void* from, int valid = bytes) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16, "cp.async moves 4, 8 or 16 bytes");
  if constexpr (bytes == 16) {  // Only these may go past L1.
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %3, %2;" ::"r"(to), "l"(from), "r"(valid), "n"(bytes)
                 : "memory");
  }
}

/// The same if `wanted`. A branch around cp_async() would make the compiler work out its addresses inside that.
template <int bytes>
KUKRI_DEVICE void cp_async_if(bool wanted, SharedAddress to, const void* from, int valid) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16, "cp.async moves 4, 8 or 16 bytes");
#define KUKRI_CP_ASYNC(level)                                             \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %4, 0; @p cp.async." level \
               ".shared.global.L2::128B [%0], [%1], %3, "                 \
               "%2; }" ::"r"(to),                                         \
               "l"(from), "r"(valid), "n"(bytes), "r"(int{wanted})        \
               : "memory")
  if constexpr (bytes == 16) {
    KUKRI_CP_ASYNC("cg");
  } else {
    KUKRI_CP_ASYNC("ca");
  }
#undef KUKRI_CP_ASYNC
}

/// Closes a group of this thread's copies. It may be empty.
KUKRI_DEVICE void cp_async_commit_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `pending` of this thread's newest groups are unfinished. Other threads still need a barrier.
template <int pending>
KUKRI_DEVICE void cp_async_wait_group() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/// Counts as one of the mbarrier's arrivals, once all of this thread's earlier copies have landed, committed or not.
/// Whoever waits for that phase may read them. It publishes no other write.
KUKRI_DEVICE void cp_async_mbarrier_arrive_noinc(SharedAddress barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

}  // namespace kukri::arch
