// Shared memory: plain accesses, the 8 x 8 matrix moves, and the way to a peer block's.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/fragment.hpp>

namespace kukri::arch {

/// The start of the block's Launch::shared_bytes. It is a multiple of 1024, as the widest swizzle needs.
KUKRI_DEVICE SharedAddress shared_memory() {
  extern __shared__ __align__(1024) unsigned char kukri_shared[];
  return static_cast<SharedAddress>(__cvta_generic_to_shared(kukri_shared));
}

/// T has 1, 2, 4, 8 or 16 bytes, and the address is a multiple of that.
template <class T>
KUKRI_DEVICE T ld_shared(SharedAddress address) {
  return *static_cast<const T*>(__builtin_assume_aligned(__cvta_shared_to_generic(address), sizeof(T)));
}
template <class T>
KUKRI_DEVICE void st_shared(SharedAddress address, const T& value) {
  *static_cast<T*>(__builtin_assume_aligned(__cvta_shared_to_generic(address), sizeof(T))) = value;
}

/// The same place in the shared memory of the cluster's block `rank`. Only functions that say so take the result.
KUKRI_DEVICE SharedAddress mapa(SharedAddress address, int rank) {
  SharedAddress remote = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
  return remote;
}

/// ld_shared() from the same place in the cluster's block `rank`.
template <class T>
KUKRI_DEVICE T ld_shared_cluster(SharedAddress address, int rank) {
  Fragment<uint32_t, sizeof(T) / 4, 4> w;
  const SharedAddress remote = mapa(address, rank);
  if constexpr (sizeof(T) == 4) {
    asm volatile("ld.shared::cluster.b32 %0, [%1];" : "=r"(w[0]) : "r"(remote) : "memory");
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("ld.shared::cluster.v2.b32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "r"(remote) : "memory");
  } else {
    asm volatile("ld.shared::cluster.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(remote)
                 : "memory");
  }
  return bit_cast<T>(w);
}

/// Writes 16 bytes to an address from mapa(), and then counts them at an mbarrier of the same block.
KUKRI_DEVICE void st_async(SharedAddress address, const Fragment<uint32_t, 4>& w, SharedAddress barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(address),
      "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(barrier)
      : "memory");
}

/// TMA and wgmma read through the async proxy. Each thread that wrote what they will read calls this before the
/// barrier ahead of them.
KUKRI_DEVICE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// The warp moves 1, 2 or 4 matrices of 8 x 8 16-bit elements. Lanes 8j to 8j + 7 give the 16-byte rows of matrix j.
// Word j of lane l holds columns 2 * (l % 4) and the next of row l / 4, or with `transpose` those rows of that column.
#define KUKRI_MATRIX_MOVE(name, operands, ...)                                                \
  if constexpr (transpose) {                                                                  \
    asm volatile(name ".sync.aligned.m8n8.trans.shared.b16" operands __VA_ARGS__ : "memory"); \
  } else {                                                                                    \
    asm volatile(name ".sync.aligned.m8n8.shared.b16" operands __VA_ARGS__ : "memory");       \
  }

template <int count, bool transpose = false>
KUKRI_DEVICE Fragment<uint32_t, count> ldmatrix(SharedAddress row) {
  static_assert(count == 1 || count == 2 || count == 4, "ldmatrix moves 1, 2 or 4 matrices");
  Fragment<uint32_t, count> w;
  if constexpr (count == 1) {
    KUKRI_MATRIX_MOVE("ldmatrix", ".x1 {%0}, [%1];", : "=r"(w[0]) : "r"(row))
  } else if constexpr (count == 2) {
    KUKRI_MATRIX_MOVE("ldmatrix", ".x2 {%0, %1}, [%2];", : "=r"(w[0]), "=r"(w[1]) : "r"(row))
  } else {
    KUKRI_MATRIX_MOVE("ldmatrix", ".x4 {%0, %1, %2, %3}, [%4];", : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]),
                      "=r"(w[3]) : "r"(row))
  }
  return w;
}

template <int count, bool transpose = false>
KUKRI_DEVICE void stmatrix(SharedAddress row, const Fragment<uint32_t, count>& w) {
  static_assert(count == 1 || count == 2 || count == 4, "stmatrix moves 1, 2 or 4 matrices");
  if constexpr (count == 1) {
    KUKRI_MATRIX_MOVE("stmatrix", ".x1 [%0], {%1};", : : "r"(row), "r"(w[0]))
  } else if constexpr (count == 2) {
    KUKRI_MATRIX_MOVE("stmatrix", ".x2 [%0], {%1, %2};", : : "r"(row), "r"(w[0]), "r"(w[1]))
  } else {
    KUKRI_MATRIX_MOVE("stmatrix", ".x4 [%0], {%1, %2, %3, %4};", : : "r"(row), "r"(w[0]), "r"(w[1]), "r"(w[2]),
                      "r"(w[3]))
  }
}

#undef KUKRI_MATRIX_MOVE

}  // namespace kukri::arch
