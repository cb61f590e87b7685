// mbarrier: 8 bytes of shared memory that count arrivals and bytes. Its phase ends when both have all come in.
//
// An arrival and a wait order memory only if the scope of each includes the other's thread. So a barrier that other
// blocks signal, by an arrival, a multicast load or st_async(), takes the functions that end in _cluster.
//
// To turn a hang into an error, define KUKRI_BARRIER_TIMEOUT_MS: a wait that lasts longer than that traps.
#pragma once

#include <kukri/arch/thread.hpp>
#include <kukri/arch/types.hpp>

namespace kukri::arch {

KUKRI_DEVICE void mbarrier_init(SharedAddress barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Comes between mbarrier_init() and the block or cluster barrier that lets others use the mbarrier.
KUKRI_DEVICE void fence_mbarrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

KUKRI_DEVICE void mbarrier_arrive(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives at an address from mapa(), and orders no memory. That block must not have exited.
KUKRI_DEVICE void mbarrier_arrive_cluster_relaxed(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// The same, after this thread's accesses to its own block's shared memory. A full release at cluster scope would also
/// wait for its writes to global memory.
KUKRI_DEVICE void mbarrier_arrive_cluster(SharedAddress barrier) {
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  mbarrier_arrive_cluster_relaxed(barrier);
}

/// Adds `bytes` to what the phase waits for, and then arrives.
KUKRI_DEVICE void mbarrier_arrive_expect_tx(SharedAddress barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// Whether the phase of this parity has ended. It waits a short while first. Parity 1 passes on a fresh barrier.
KUKRI_DEVICE bool mbarrier_try_wait(SharedAddress barrier, int parity) {
  int done = 0;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
               : "=r"(done)
               : "r"(barrier), "r"(parity)
               : "memory");
  return done != 0;
}

namespace detail {

template <class Done>
KUKRI_DEVICE void spin_until(Done done) {
#ifdef KUKRI_BARRIER_TIMEOUT_MS
  const uint64_t start = globaltimer();
  while (!done()) {
    if (globaltimer() - start > uint64_t{KUKRI_BARRIER_TIMEOUT_MS} * 1000000) trap();
  }
#else
  while (!done()) {
  }
#endif
}

}  // namespace detail

/// Waits until the phase of this parity has ended. A thread that falls two phases behind waits for ever.
KUKRI_DEVICE void mbarrier_wait(SharedAddress barrier, int parity) {
  detail::spin_until([&] { return mbarrier_try_wait(barrier, parity); });
}

/// The same for a barrier that other blocks signal. It orders shared memory alone: a full acquire at cluster scope
/// would also empty L1.
KUKRI_DEVICE void mbarrier_wait_cluster(SharedAddress barrier, int parity) {
  detail::spin_until([&] {
    int done = 0;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.relaxed.cluster.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(barrier), "r"(parity)
        : "memory");
    return done != 0;
  });
  asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
}

}  // namespace kukri::arch
