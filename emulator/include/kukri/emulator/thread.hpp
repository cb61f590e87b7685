// The emulator's side of arch/thread.hpp, which says what each function does.
#pragma once

#include <kukri/emulator/machine.hpp>

namespace kukri::arch::inline emulated {

inline int thread_index() { return emulator::machine->place->thread; }
inline int block_index() { return emulator::machine->place->block; }
inline int block_count() { return emulator::machine->blocks; }
inline int cluster_rank(Site site = Site::current()) { return issue(__func__, site, 90).place->rank; }

template <class T>
T shfl_sync(T value, int lane, Site site = Site::current()) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = issue(__func__, site).threads->shuffle(bits, lane);
  __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}
template <class T>
T shfl_xor_sync(T value, int mask, Site site = Site::current()) {
  return shfl_sync(value, thread_index() ^ mask, site);
}
inline bool any_sync(bool mine, Site site = Site::current()) {
  return issue(__func__, site).threads->maximum(mine ? 1 : 0) != 0;
}
inline uint32_t redux_max_sync(uint32_t value, Site site = Site::current()) {
  return issue(__func__, site).threads->maximum(value);
}

inline bool elect_sync(Site site = Site::current()) { return issue(__func__, site, 90).threads->elect(); }

inline void sync_warp(Site site = Site::current()) { issue(__func__, site).threads->sync_warp(); }
inline void sync_block(Site site = Site::current()) { issue(__func__, site).threads->sync_block(false); }
inline bool sync_block_or(bool mine, Site site = Site::current()) {
  return issue(__func__, site).threads->sync_block(redux_max_sync(mine ? 1 : 0, site) != 0);
}

inline void bar_sync(int id, int threads, Site site = Site::current()) {
  issue(__func__, site).threads->named_barrier(id, threads, true);
}
inline void bar_arrive(int id, int threads, Site site = Site::current()) {
  issue(__func__, site).threads->named_barrier(id, threads, false);
}

inline void barrier_cluster_arrive(Site site = Site::current()) {
  issue(__func__, site, 90).threads->cluster_arrive(false);
}
inline void barrier_cluster_arrive_relaxed(Site site = Site::current()) {
  issue(__func__, site, 90).threads->cluster_arrive(true);
}
inline void barrier_cluster_wait(Site site = Site::current()) { issue(__func__, site, 90).threads->cluster_wait(); }

template <int count>
void setmaxnreg_dec(Site site = Site::current()) {
  issue_on_hopper(__func__, site).threads->set_registers(count, false);
}
template <int count>
void setmaxnreg_inc(Site site = Site::current()) {
  issue_on_hopper(__func__, site).threads->set_registers(count, true);
}

// Emulated kernels never overlap.
inline void griddepcontrol_wait() {}
inline void griddepcontrol_launch_dependents() {}

inline uint64_t globaltimer(Site site = Site::current()) { return issue(__func__, site).threads->time(); }
inline void trap(Site site = Site::current()) { issue(__func__, site).threads->trap(); }

}  // namespace kukri::arch::inline emulated
