// Global memory, in whole vectors or by an atomic operation.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/core/fragment.hpp>

namespace kukri::arch {

/// T has 1, 2, 4, 8 or 16 bytes, and the address is a multiple of that.
template <class T>
KUKRI_DEVICE T ld_global(const void* address) {
  __builtin_assume(__isGlobal(address));
  return *static_cast<const T*>(__builtin_assume_aligned(address, sizeof(T)));
}
/// Goes past L1, so it may read a word that another kernel is still writing, and leaves no stale copy for a later load.
KUKRI_DEVICE int ld_global_relaxed(const int* address) {
  int value = 0;
  asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(__cvta_generic_to_global(address)));
  return value;
}
template <class T>
KUKRI_DEVICE void st_global(void* address, const T& value) {
  __builtin_assume(__isGlobal(address));
  *static_cast<T*>(__builtin_assume_aligned(address, sizeof(T))) = value;
}

/// The same, always in one instruction. In a long run of st_global() the compiler may split some into words.
template <class T>
KUKRI_DEVICE void st_global_vector(void* address, const T& value) {
  const auto to = __cvta_generic_to_global(address);
  if constexpr (sizeof(T) == 16) {
    const auto words = bit_cast<Fragment<uint32_t, 4>>(value);
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]),
                 "r"(words[3])
                 : "memory");
  } else if constexpr (sizeof(T) == 8) {
    const auto words = bit_cast<Fragment<uint32_t, 2, 8>>(value);
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(words[0]), "r"(words[1]) : "memory");
  } else {
    st_global(address, value);
  }
}

/// Asks L2 for the 32 bytes around an address.
KUKRI_DEVICE void prefetch_global_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

/// Atomically raises `*address` to `value`. It orders no other access.
KUKRI_DEVICE void red_global_max(uint32_t* address, uint32_t value) {
  asm volatile("red.relaxed.gpu.global.max.u32 [%0], %1;" ::"l"(__cvta_generic_to_global(address)), "r"(value)
               : "memory");
}

}  // namespace kukri::arch
