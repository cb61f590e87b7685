// TMA (cp.async.bulk.tensor): one thread moves a whole box between global and shared memory.
//
// The shared address is a multiple of 128, or of 8 swizzle widths. The inner position is a multiple of 16 bytes.
#pragma once

#include <kukri/arch/types.hpp>

namespace kukri::arch {

KUKRI_DEVICE void prefetch_tensormap(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

// The tiled instructions take the map's rank, from 3 to 5. The position is their operands 0 to 4.
#define KUKRI_TILED_FORM(before, rank, between, position, after, ...)                                               \
  asm volatile(before rank between position after ::"r"(at.inner), "r"(at.outer), "r"(at.batch), "r"(at.higher[0]), \
               "r"(at.higher[1]), "l"(&map), "l"(static_cast<uint64_t>(policy)), __VA_ARGS__                        \
               : "memory")
#define KUKRI_TILED(before, between, ...)                                                                  \
  static_assert(rank >= 3 && rank <= 5, "a tiled map has rank 3, 4 or 5");                                 \
  if constexpr (rank == 3) KUKRI_TILED_FORM(before, "3d", between, "[%5, {%0, %1, %2}]", __VA_ARGS__);     \
  if constexpr (rank == 4) KUKRI_TILED_FORM(before, "4d", between, "[%5, {%0, %1, %2, %3}]", __VA_ARGS__); \
  if constexpr (rank == 5) KUKRI_TILED_FORM(before, "5d", between, "[%5, {%0, %1, %2, %3, %4}]", __VA_ARGS__)

/// Elements outside the tensor arrive as zeros, so the barrier always receives the whole box's bytes.
template <int rank = 3>
KUKRI_DEVICE void tma_load(SharedAddress to, const TensorMap& map, TensorPosition at, SharedAddress barrier,
                           CachePolicy policy = CachePolicy::normal) {
  KUKRI_TILED("cp.async.bulk.tensor.", ".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%7], ",
              ", [%8], %6;", "r"(to), "r"(barrier));
}

/// The box and its byte count land at the same two addresses in each block whose rank is a bit of `blocks`.
template <int rank = 3>
KUKRI_DEVICE void tma_load_multicast(SharedAddress to, const TensorMap& map, TensorPosition at, SharedAddress barrier,
                                     uint16_t blocks, CachePolicy policy = CachePolicy::normal) {
  KUKRI_TILED("cp.async.bulk.tensor.",
              ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint [%7], ",
              ", [%8], %9, %6;", "r"(to), "r"(barrier), "h"(blocks));
}

/// Brings a box into L2. It changes nothing that a kernel can see, so it may come before griddepcontrol_wait().
template <int rank = 3>
KUKRI_DEVICE void tma_prefetch(const TensorMap& map, TensorPosition at, CachePolicy policy = CachePolicy::normal) {
  KUKRI_TILED("cp.async.bulk.prefetch.tensor.", ".L2.global.L2::cache_hint ", ", %6;", "n"(0));
}

/// The position is not negative. What falls outside the tensor is dropped, but in units of 16 bytes: a row that
/// ends inside one overwrites the rest of it.
template <int rank = 3>
KUKRI_DEVICE void tma_store(const TensorMap& map, TensorPosition at, SharedAddress from,
                            CachePolicy policy = CachePolicy::normal) {
  KUKRI_TILED("cp.async.bulk.tensor.", ".global.shared::cta.bulk_group.L2::cache_hint ", ", [%7], %6;", "r"(from));
}

#undef KUKRI_TILED
#undef KUKRI_TILED_FORM

// Every form takes the same operands, and its text names those that it needs.
#define KUKRI_IM2COL_FORM(rank, bases, taps, multicast, mask)                                                       \
  asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes" multicast \
               ".L2::cache_hint [%0], [%1, {%2, " bases ", %6}], [%7], {" taps "}, " mask "%12;" ::"r"(to),         \
               "l"(&map), "r"(at.channel), "r"(at.pixel[0]), "r"(at.pixel[1]), "r"(at.pixel[2]), "r"(at.image),     \
               "r"(barrier), "h"(static_cast<uint16_t>(at.offset[0])), "h"(static_cast<uint16_t>(at.offset[1])),    \
               "h"(static_cast<uint16_t>(at.offset[2])), "h"(blocks), "l"(static_cast<uint64_t>(policy))            \
               : "memory")
#define KUKRI_IM2COL(multicast, mask)                                                                  \
  static_assert(dimensions >= 1 && dimensions <= 3, "im2col mode takes 1, 2 or 3 spatial dimensions"); \
  if constexpr (dimensions == 1) KUKRI_IM2COL_FORM("3d", "%3", "%8", multicast, mask);                 \
  if constexpr (dimensions == 2) KUKRI_IM2COL_FORM("4d", "%3, %4", "%8, %9", multicast, mask);         \
  if constexpr (dimensions == 3) KUKRI_IM2COL_FORM("5d", "%3, %4, %5", "%8, %9, %10", multicast, mask)

/// Each row of the box is the channels of one pixel, base + offset. The base steps along W from `at`; past the upper
/// corner it returns to the lower one and carries into H, D and then the image. The map is Device::encode_im2col()'s,
/// with as many spatial dimensions. Zeros and the byte count are as for tma_load().
template <int dimensions>
KUKRI_DEVICE void tma_load_im2col(SharedAddress to, const TensorMap& map, Im2colPosition at, SharedAddress barrier,
                                  CachePolicy policy = CachePolicy::normal) {
  const uint16_t blocks = 0;
  KUKRI_IM2COL("", "");
}

/// `blocks` is as for tma_load_multicast().
template <int dimensions>
KUKRI_DEVICE void tma_load_im2col_multicast(SharedAddress to, const TensorMap& map, Im2colPosition at,
                                            SharedAddress barrier, uint16_t blocks,
                                            CachePolicy policy = CachePolicy::normal) {
  KUKRI_IM2COL(".multicast::cluster", "%11, ");
}

#undef KUKRI_IM2COL
#undef KUKRI_IM2COL_FORM

/// Closes a group of this thread's stores. It may be empty.
KUKRI_DEVICE void tma_commit_group() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Waits until at most `pending` of this thread's newest groups still read shared memory.
template <int pending>
KUKRI_DEVICE void tma_wait_group_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

}  // namespace kukri::arch
