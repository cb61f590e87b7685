// Where a thread is, and how it meets the others. Grids, blocks and clusters have one dimension.
#pragma once

#include <kukri/arch/types.hpp>

namespace kukri::arch {

KUKRI_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
KUKRI_DEVICE int block_index() { return static_cast<int>(blockIdx.x); }
KUKRI_DEVICE int block_count() { return static_cast<int>(gridDim.x); }

/// This block's place in its cluster.
KUKRI_DEVICE int cluster_rank() {
  int rank = 0;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// The value that `lane` holds. The whole warp calls it, as it does every function here that ends in _sync.
template <class T>
KUKRI_DEVICE T shfl_sync(T value, int lane) {
  return __shfl_sync(~0U, value, lane);
}

/// The value held by the lane whose number differs from this one's in the bits of `mask`.
template <class T>
KUKRI_DEVICE T shfl_xor_sync(T value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}

/// Whether any lane has `mine` set.
KUKRI_DEVICE bool any_sync(bool mine) { return __any_sync(~0U, static_cast<int>(mine)) != 0; }

/// The largest of the lanes' values. Before sm_80 it takes five shuffles.
KUKRI_DEVICE uint32_t redux_max_sync(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  asm volatile("redux.sync.max.u32 %0, %0, 0xffffffff;" : "+r"(value));
#else
  KUKRI_UNROLL
  for (int mask = 16; mask > 0; mask >>= 1) value = greater(value, shfl_xor_sync(value, mask));
#endif
  return value;
}

/// True in one lane of the warp, the same one every time. Unlike a test of the lane number, it lets the compiler
/// keep the operands of TMA in uniform registers.
KUKRI_DEVICE bool elect_sync() {
  int elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

KUKRI_DEVICE void sync_warp() { __syncwarp(); }
KUKRI_DEVICE void sync_block() { __syncthreads(); }
/// The same barrier, which also tells every thread whether any had `mine` set.
KUKRI_DEVICE bool sync_block_or(bool mine) { return __syncthreads_or(static_cast<int>(mine)) != 0; }

/// Named barrier `id` (1 to 15; sync_block() uses 0) opens when `threads` threads, in whole warps, have reached it.
KUKRI_DEVICE void bar_sync(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
KUKRI_DEVICE void bar_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Every thread of the cluster that has not exited arrives, and then waits for the others.
KUKRI_DEVICE void barrier_cluster_arrive() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
/// Publishes none of this thread's writes, which saves a fence.
KUKRI_DEVICE void barrier_cluster_arrive_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}
KUKRI_DEVICE void barrier_cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

/// A whole warpgroup gives registers to its block's pool, or waits to take them. `count` is 24, 32, ... 256.
template <int count>
KUKRI_DEVICE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}
template <int count>
KUKRI_DEVICE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

/// Returns once the kernel ahead in the stream has finished and its writes can be seen.
KUKRI_DEVICE void griddepcontrol_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel in the stream start early, if it asked to. It orders no memory. Call it after
/// griddepcontrol_wait(): a kernel that starts early may count on everything but the one just ahead having finished.
KUKRI_DEVICE void griddepcontrol_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Nanoseconds on a clock that all blocks share. It ticks about once a microsecond.
KUKRI_DEVICE uint64_t globaltimer() {
  uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// Ends the kernel with an error.
KUKRI_DEVICE void trap() { asm volatile("trap;"); }

}  // namespace kukri::arch
