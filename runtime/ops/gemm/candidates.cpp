#include "runtime/ops/gemm/candidates.hpp"

namespace kukri::runtime {
namespace {

using gemm::Backend;
using gemm::Config;

constexpr auto kPingpong = gemm::Schedule::pingpong;

constexpr Config kHopper[] = {
    // Large problems. The sizes differ so that one of them fills the last wave.
    {.tile = {128, 256, 64}},
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {128, 224, 64}, .cluster = {2, 1}},
    {.tile = {192, 192, 64}, .cluster = {2, 1}},
    {.tile = {192, 160, 64}},
    {.tile = {128, 192, 64}, .cluster = {2, 1}},
    {.tile = {192, 128, 64}, .cluster = {1, 2}},
    {.tile = {128, 176, 64}, .cluster = {2, 1}},
    {.tile = {128, 160, 64}},
    {.tile = {192, 96, 64}, .cluster = {1, 2}},
    {.tile = {128, 128, 64}, .cluster = {1, 2}},
    {.tile = {128, 112, 64}, .cluster = {2, 2}},
    {.tile = {128, 104, 64}},
    {.tile = {192, 64, 64}},
    // Short K, where the epilogue counts.
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 144, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {64, 64, 64}, .schedule = kPingpong},
    // A few hundred rows, in pairs of blocks that read B once between them.
    {.tile = {128, 160, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {128, 144, 64}, .swap = true},
    {.tile = {128, 112, 64}, .swap = true},
    {.tile = {192, 80, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {128, 80, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {64, 160, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {64, 112, 64}, .cluster = {1, 2}, .swap = true},
    {.tile = {64, 160, 64}, .cluster = {2, 1}},
    {.tile = {64, 96, 64}, .cluster = {2, 1}},
    {.tile = {64, 64, 128}, .cluster = {1, 2}, .swap = true},
    // Few rows, or few columns.
    {.tile = {64, 96, 64}, .swap = true},
    {.tile = {64, 64, 128}, .swap = true},
    {.tile = {64, 32, 128}},
    {.tile = {64, 32, 128}, .swap = true},
    {.tile = {64, 8, 128}, .swap = true},
    {.tile = {64, 32, 64}},
    {.tile = {64, 16, 64}},
    // Little of D and a deep K.
    {.tile = {128, 160, 64}, .cluster = {1, 1, 2}},
    {.tile = {128, 144, 64}, .cluster = {1, 1, 2}, .swap = true},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
    {.tile = {64, 32, 128}, .cluster = {1, 1, 2}, .swap = true},
    {.tile = {64, 32, 128}, .cluster = {1, 1, 4}, .swap = true},
    {.tile = {64, 16, 128}, .cluster = {1, 1, 8}, .swap = true},
};

// A small product, or a large operand that is read once.
constexpr Config kHopperUnaligned[] = {
    {.tile = {64, 32, 32}, .stages = 4, .unaligned = true},
    {.tile = {64, 64, 32}, .stages = 4, .unaligned = true},
    {.tile = {64, 128, 32}, .stages = 4, .unaligned = true},
    {.tile = {128, 256, 32}, .stages = 4, .unaligned = true},
    {.tile = {64, 16, 64}, .stages = 4, .unaligned = true},
    {.tile = {64, 32, 64}, .stages = 4, .unaligned = true},
    {.tile = {64, 64, 64}, .stages = 4, .unaligned = true},
    {.tile = {64, 128, 64}, .stages = 3, .unaligned = true},
    {.tile = {64, 16, 128}, .stages = 4, .swap = true, .unaligned = true},
    {.tile = {64, 48, 64}, .stages = 5, .swap = true, .unaligned = true},
};

// The weights are the kernel's A, so tile.n runs along M.
constexpr Config kHopperPacked[] = {
    {.tile = {256, 128, 128}, .swap = true}, {.tile = {128, 192, 128}, .cluster = {2, 1}, .swap = true},
    {.tile = {128, 128, 128}, .swap = true}, {.tile = {256, 64, 128}, .swap = true},
    {.tile = {128, 64, 256}, .swap = true},  {.tile = {256, 32, 128}, .swap = true},
    {.tile = {128, 32, 256}, .swap = true},  {.tile = {256, 16, 256}, .swap = true},
    {.tile = {128, 16, 256}, .swap = true},  {.tile = {64, 16, 256}, .cluster = {1, 1, 2}, .swap = true},
};

// Multicast A only: a cluster along M could straddle two experts and leave one block idle.
constexpr Config kHopperGrouped[] = {
    {.tile = {128, 256, 64}, .cluster = {1, 2}},
    {.tile = {128, 192, 64}, .cluster = {1, 2}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .cluster = {1, 2}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {64, 128, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}},
    {.tile = {64, 64, 64}},
    {.tile = {128, 32, 64}, .swap = true},
    {.tile = {64, 32, 128}, .swap = true},
    {.tile = {64, 32, 128}, .cluster = {1, 1, 2}, .swap = true},
};

constexpr Config kHopperExtras[] = {
    // A costly functor, or a large D, hides under the other consumer's products.
    {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    // This one only gains for int8.
    {.tile = {128, 208, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    // Only the kernel's A can be read without being transposed or split first.
    {.tile = {128, 256, 64}, .cluster = {2, 1}, .swap = true},
    {.tile = {128, 128, 64}, .cluster = {2, 1}, .swap = true},
};

// Once they are adapted, one gives a gated kernel a tile of 64 x 16, whatever the orders of B and D.
constexpr Config kLastResorts[] = {
    {.tile = {64, 32, 64}},
    {.tile = {128, 16, 64}},
    {.tile = {128, 16, 64}, .swap = true},
};

// All but the first fit the 99 KiB of shared memory of the smaller GPUs.
constexpr Config kAmpere[] = {
    {.tile = {128, 256, 64}, .backend = Backend::ampere},
    {.tile = {128, 256, 32}, .stages = 4, .backend = Backend::ampere},
    {.tile = {128, 128, 64}, .backend = Backend::ampere},
    {.tile = {64, 128, 64}, .backend = Backend::ampere},
    {.tile = {64, 64, 64}, .backend = Backend::ampere},
};

constexpr Config kAmpereInt8[] = {
    {.tile = {128, 256, 64}, .stages = 4, .backend = Backend::ampere},
    {.tile = {128, 128, 128}, .backend = Backend::ampere},
    {.tile = {64, 64, 128}, .backend = Backend::ampere},
};

// The first does not fit 99 KiB, and only the last two suit f32x3.
constexpr Config kAmpereF32[] = {
    {.tile = {128, 256, 32}, .backend = Backend::ampere},
    {.tile = {128, 128, 32}, .backend = Backend::ampere},
    {.tile = {64, 128, 32}, .backend = Backend::ampere},
    {.tile = {64, 64, 32}, .backend = Backend::ampere},
};

// Warps with 32 x 32 sums do best. Only the last of each list fits 99 KiB.
constexpr Config kAmpereF64[] = {
    {.tile = {128, 64, 32}, .backend = Backend::ampere},
    {.tile = {64, 64, 16}, .backend = Backend::ampere},
};

constexpr Config kAmpereC128[] = {
    {.tile = {64, 128, 16}, .backend = Backend::ampere},
    {.tile = {64, 64, 16}, .backend = Backend::ampere},
};

constexpr Config kVolta[] = {
    {.tile = {128, 128, 32}, .backend = Backend::volta},
    {.tile = {64, 64, 32}, .backend = Backend::volta},
};

constexpr Config kCudaCores[] = {
    {.tile = {128, 256, 8}, .backend = Backend::cuda_cores},
    {.tile = {128, 128, 8}, .backend = Backend::cuda_cores},
    {.tile = {64, 128, 16}, .backend = Backend::cuda_cores},
    {.tile = {64, 64, 16}, .backend = Backend::cuda_cores},
};

constexpr Config kCudaCoresC64[] = {
    {.tile = {128, 128, 8}, .backend = Backend::cuda_cores},
    {.tile = {64, 128, 8}, .backend = Backend::cuda_cores},
    {.tile = {64, 64, 8}, .backend = Backend::cuda_cores},
};

constexpr Config kHalf2[] = {
    {.tile = {128, 128, 32}, .backend = Backend::half2},
    {.tile = {64, 64, 32}, .backend = Backend::half2},
};

}  // namespace

std::span<const Config> candidate_kernels(Backend backend, DataType type) {
  switch (backend) {
    case Backend::hopper:
      return kHopper;
    case Backend::ampere:
      if (is_int8(type)) return kAmpereInt8;
      if (type == DataType::f32) return kAmpereF32;
      if (type == DataType::f64) return kAmpereF64;
      if (type == DataType::c128) return kAmpereC128;
      return kAmpere;
    case Backend::volta:
      return kVolta;
    case Backend::cuda_cores:
      if (type == DataType::c64) return kCudaCoresC64;
      return kCudaCores;
    case Backend::half2:
      return kHalf2;
  }
  return {};
}

std::span<const Config> packed_candidates() { return kHopperPacked; }

std::span<const Config> unaligned_candidates() { return kHopperUnaligned; }

std::span<const Config> grouped_candidates() { return kHopperGrouped; }

std::span<const Config> hopper_extras() { return kHopperExtras; }

std::span<const Config> last_resorts() { return kLastResorts; }

}  // namespace kukri::runtime
