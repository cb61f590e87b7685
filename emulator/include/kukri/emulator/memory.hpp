// The emulator's side of shared.hpp, global.hpp, mbarrier.hpp, tma.hpp and cp_async.hpp in arch/, which say what each
// function does.
#pragma once

#include <kukri/core/fragment.hpp>
#include <kukri/emulator/machine.hpp>

namespace kukri::arch::inline emulated {

inline SharedAddress shared_memory() { return emulator::shared_base(emulator::machine->place->rank); }

template <class T>
T ld_shared(SharedAddress address, Site site = Site::current()) {
  static_assert(16 % sizeof(T) == 0, "ld_shared moves 1, 2, 4, 8 or 16 bytes");
  return *static_cast<const T*>(issue(__func__, site).shared->load(address, sizeof(T)));
}
template <class T>
void st_shared(SharedAddress address, const T& value, Site site = Site::current()) {
  static_assert(16 % sizeof(T) == 0, "st_shared moves 1, 2, 4, 8 or 16 bytes");
  *static_cast<T*>(issue(__func__, site).shared->store(address, sizeof(T))) = value;
}

template <class T>
T ld_global(const void* address, Site site = Site::current()) {
  static_assert(16 % sizeof(T) == 0, "ld_global moves 1, 2, 4, 8 or 16 bytes");
  issue(__func__, site).threads->check_global(address, sizeof(T));
  T value;
  __builtin_memcpy(static_cast<void*>(&value), address, sizeof(T));
  return value;
}
inline int ld_global_relaxed(const int* address, Site site = Site::current()) { return ld_global<int>(address, site); }
template <class T>
void st_global(void* address, const T& value, Site site = Site::current()) {
  static_assert(16 % sizeof(T) == 0, "st_global moves 1, 2, 4, 8 or 16 bytes");
  issue(__func__, site).threads->check_global(address, sizeof(T));
  __builtin_memcpy(address, &value, sizeof(T));
}
template <class T>
void st_global_vector(void* address, const T& value, Site site = Site::current()) {
  st_global(address, value, site);
}
inline void prefetch_global_l2(const void* /*address*/) {}
inline void red_global_max(uint32_t* address, uint32_t value, Site site = Site::current()) {
  issue(__func__, site).threads->check_global(address, sizeof value);
  uint32_t old = __atomic_load_n(address, __ATOMIC_RELAXED);  // Other host threads may be running launches too.
  while (old < value && !__atomic_compare_exchange_n(address, &old, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

inline SharedAddress mapa(SharedAddress address, int rank, Site site = Site::current()) {
  return issue(__func__, site, 90).shared->map(address, rank);
}
template <class T>
T ld_shared_cluster(SharedAddress address, int rank, Site site = Site::current()) {
  const SharedAddress remote = mapa(address, rank, site);
  return *static_cast<const T*>(issue(__func__, site, 90).shared->load_in_cluster(remote, sizeof(T)));
}
inline void st_async(SharedAddress address, const Fragment<uint32_t, 4>& w, SharedAddress barrier,
                     Site site = Site::current()) {
  issue(__func__, site, 90).mbarriers->store_async(address, &w, 16, barrier);
}
inline void fence_proxy_async(Site site = Site::current()) { issue(__func__, site, 90).shared->fence_proxy(); }

template <int count, bool transpose = false>
Fragment<uint32_t, count> ldmatrix(SharedAddress row, Site site = Site::current()) {
  static_assert(count == 1 || count == 2 || count == 4, "ldmatrix moves 1, 2 or 4 matrices");
  Fragment<uint32_t, count> w;
  issue(__func__, site, 75).shared->load_matrices(row, w.storage, count, transpose);
  return w;
}
template <int count, bool transpose = false>
void stmatrix(SharedAddress row, const Fragment<uint32_t, count>& w, Site site = Site::current()) {
  static_assert(count == 1 || count == 2 || count == 4, "stmatrix moves 1, 2 or 4 matrices");
  issue(__func__, site, 90).shared->store_matrices(row, w.storage, count, transpose);
}

inline void mbarrier_init(SharedAddress barrier, int arrivals, Site site = Site::current()) {
  issue(__func__, site, 80).mbarriers->init(barrier, arrivals);
}
inline void fence_mbarrier_init(Site site = Site::current()) { issue(__func__, site, 90).mbarriers->fence_init(); }
inline void mbarrier_arrive(SharedAddress barrier, Site site = Site::current()) {
  issue(__func__, site, 80).mbarriers->arrive(barrier, 0);
}
inline void mbarrier_arrive_cluster(SharedAddress barrier, Site site = Site::current()) {
  issue(__func__, site, 90).mbarriers->arrive_cluster(barrier);
}
inline void mbarrier_arrive_cluster_relaxed(SharedAddress barrier, Site site = Site::current()) {
  issue(__func__, site, 90).mbarriers->arrive_cluster(barrier);
}
inline void mbarrier_arrive_expect_tx(SharedAddress barrier, int bytes, Site site = Site::current()) {
  issue(__func__, site, 90).mbarriers->arrive(barrier, bytes);
}
inline bool mbarrier_try_wait(SharedAddress barrier, int parity, Site site = Site::current()) {
  return issue(__func__, site, 90).mbarriers->try_wait(barrier, parity);
}
inline void mbarrier_wait(SharedAddress barrier, int parity, Site site = Site::current()) {
  issue(__func__, site, 90).mbarriers->wait(barrier, parity);
}
inline void mbarrier_wait_cluster(SharedAddress barrier, int parity, Site site = Site::current()) {
  issue(__func__, site, 90).mbarriers->wait(barrier, parity);
}

inline void prefetch_tensormap(const TensorMap& map, Site site = Site::current()) {
  issue(__func__, site, 90).tma->prefetch(map);
}
template <int rank = 3>
void tma_load(SharedAddress to, const TensorMap& map, TensorPosition at, SharedAddress barrier,
              CachePolicy /*policy*/ = CachePolicy::normal, Site site = Site::current()) {
  issue(__func__, site, 90).tma->load(to, map, rank, at, barrier, 1U << emulator::machine->place->rank);
}
template <int rank = 3>
void tma_load_multicast(SharedAddress to, const TensorMap& map, TensorPosition at, SharedAddress barrier,
                        uint16_t blocks, CachePolicy /*policy*/ = CachePolicy::normal, Site site = Site::current()) {
  issue(__func__, site, 90).tma->load(to, map, rank, at, barrier, blocks);
}
template <int dimensions>
void tma_load_im2col(SharedAddress to, const TensorMap& map, Im2colPosition at, SharedAddress barrier,
                     CachePolicy /*policy*/ = CachePolicy::normal, Site site = Site::current()) {
  issue(__func__, site, 90).tma->load_im2col(to, map, dimensions, at, barrier, 1U << emulator::machine->place->rank);
}
template <int dimensions>
void tma_load_im2col_multicast(SharedAddress to, const TensorMap& map, Im2colPosition at, SharedAddress barrier,
                               uint16_t blocks, CachePolicy /*policy*/ = CachePolicy::normal,
                               Site site = Site::current()) {
  issue(__func__, site, 90).tma->load_im2col(to, map, dimensions, at, barrier, blocks);
}
template <int rank = 3>
void tma_prefetch(const TensorMap& map, TensorPosition /*at*/, CachePolicy /*policy*/ = CachePolicy::normal,
                  Site site = Site::current()) {
  issue(__func__, site, 90).tma->prefetch(map);
}
template <int rank = 3>
void tma_store(const TensorMap& map, TensorPosition at, SharedAddress from,
               CachePolicy /*policy*/ = CachePolicy::normal, Site site = Site::current()) {
  issue(__func__, site, 90).tma->store(map, rank, at, from);
}
inline void tma_commit_group(Site site = Site::current()) { issue(__func__, site, 90).tma->commit(); }
template <int pending>
void tma_wait_group_read(Site site = Site::current()) {
  issue(__func__, site, 90).tma->wait(pending);
}

template <int bytes>
void cp_async(SharedAddress to, const void* from, int valid = bytes, Site site = Site::current()) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16, "cp.async moves 4, 8 or 16 bytes");
  issue(__func__, site, 80).cp_async->copy(to, from, bytes, valid);
}
template <int bytes>
void cp_async_if(bool wanted, SharedAddress to, const void* from, int valid, Site site = Site::current()) {
  if (wanted) cp_async<bytes>(to, from, valid, site);
}
inline void cp_async_commit_group(Site site = Site::current()) { issue(__func__, site, 80).cp_async->commit(); }
template <int pending>
void cp_async_wait_group(Site site = Site::current()) {
  issue(__func__, site, 80).cp_async->wait(pending);
}
inline void cp_async_mbarrier_arrive_noinc(SharedAddress barrier, Site site = Site::current()) {
  issue(__func__, site, 80).cp_async->arrive(barrier);
}

}  // namespace kukri::arch::inline emulated
