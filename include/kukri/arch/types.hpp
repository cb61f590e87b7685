// The plain values that instructions take. Host code, the GPU and the emulator all see these.
#pragma once

#include <kukri/core/integers.hpp>
#include <kukri/core/macros.hpp>

namespace kukri::arch {

inline constexpr int kWarpThreads = 32;
inline constexpr int kWarpgroupThreads = 128;

/// The instructions that a kernel needs. sm_90a is Hopper alone; the others mean that GPU or any later one.
enum class Target : uint8_t { sm_70, sm_80, sm_90a, sm_89 };

KUKRI_HOST_DEVICE constexpr const char* name_of(Target target) {
  if (target == Target::sm_70) return "sm_70";
  if (target == Target::sm_89) return "sm_89";
  return target == Target::sm_80 ? "sm_80" : "sm_90a";
}

/// Whether a GPU of this compute capability (90 for 9.0) has the target's instructions.
KUKRI_HOST_DEVICE constexpr bool runs_on(Target target, int capability) {
  if (target == Target::sm_90a) return capability == 90;
  if (target == Target::sm_89) return capability >= 89;
  return capability >= (target == Target::sm_80 ? 80 : 70);
}

/// What each block of a kernel needs.
struct Launch {
  Target target = Target::sm_70;
  int threads = kWarpThreads;  ///< A multiple of 32.
  int shared_bytes = 0;
  int cluster = 1;        ///< Blocks in a cluster.
  int blocks_per_sm = 1;  ///< The compiler leaves registers for this many.
  /// The kernel calls griddepcontrol_wait() before it touches global memory, so it may start while the one ahead of
  /// it in the stream is still running.
  bool starts_early = false;
};

/// A byte address in shared memory. It is a number and not a pointer, so that every access goes through arch/.
using SharedAddress = uint32_t;

/// What TMA knows about a tensor in global memory and the box that one copy moves. Device::encode() makes it, and
/// it reaches a kernel inside an argument.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

/// A position in a tensor map, in elements, innermost dimension first.
struct TensorPosition {
  int inner = 0;
  int outer = 0;
  int batch = 0;
  int higher[2] = {};  ///< In a map of rank 4 or 5.
};

/// Where a copy in im2col mode starts. The arrays are in the order W, H, D; a map ignores axes that it lacks.
struct Im2colPosition {
  int channel = 0;
  int pixel[3] = {};  ///< The first base pixel: each is its axis's `lower` plus a whole number of steps.
  int image = 0;
  int offset[3] = {};  ///< Added to every base pixel of the copy. From 0 to 2^im2col_bits() - 1.
};

/// The width of im2col mode's corners, which are signed, and of its offsets, which are not.
KUKRI_HOST_DEVICE constexpr int im2col_bits(int dimensions) { return 16 / dimensions; }

/// How long L2 should keep what a copy touches. The values are those that `createpolicy` gives.
enum class CachePolicy : uint64_t {
  normal = 0x1000000000000000,
  evict_first = 0x12f0000000000000,
  evict_last = 0x14f0000000000000,
};

/// Which way an operand of a product is contiguous: along K, or along M (for A) or N (for B).
enum class Major : uint8_t { k, mn };

/// The 64 bits that tell wgmma where an operand lies in shared memory. `swizzle` is 16 (none), 32, 64 or 128 bytes.
KUKRI_HOST_DEVICE constexpr uint64_t matrix_descriptor(SharedAddress start, int leading_bytes, int stride_bytes,
                                                       int swizzle) {
  const uint64_t mode = (swizzle == 128 ? 1 : 0) + (swizzle == 64 ? 2 : 0) + (swizzle == 32 ? 3 : 0);
  return ((start & 0x3ffffU) >> 4) | (static_cast<uint64_t>(leading_bytes >> 4) << 16) |
         (static_cast<uint64_t>(stride_bytes >> 4) << 32) | (mode << 62);
}

/// The same descriptor, starting `bytes` further on. Shared memory is too small for a carry out of the address.
KUKRI_HOST_DEVICE constexpr uint64_t advance_descriptor(uint64_t descriptor, int bytes) {
  return (descriptor & 0xffffffff00000000) | (static_cast<uint32_t>(descriptor) + (static_cast<uint32_t>(bytes) >> 4));
}

}  // namespace kukri::arch
