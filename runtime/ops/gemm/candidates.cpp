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

// For lists of products in f64, c64 and c128.
constexpr Config kAmpereWide[] = {{.tile = {64, 64, 16}, .backend = Backend::ampere}};

constexpr Config on(Backend backend, gemm::Extent tile, int stages, gemm::Extent warps, int blocks_along_k = 1) {
  return {.tile = tile, .cluster = {1, 1, blocks_along_k}, .stages = stages, .backend = backend, .warps = warps};
}
constexpr Config mma(gemm::Extent tile, int stages, gemm::Extent warps, int blocks_along_k = 1) {
  return on(Backend::ampere, tile, stages, warps, blocks_along_k);
}
constexpr Config cores(gemm::Extent tile, int stages, gemm::Extent warps, int blocks_along_k = 1) {
  return on(Backend::cuda_cores, tile, stages, warps, blocks_along_k);
}

// A lane's two neighbours of c128 take a store each. So only a swapped kernel fills whole sectors of a row-major D.
constexpr Config swapped(Config config) {
  config.swap = true;
  return config;
}

constexpr Config kF64[] = {
    mma({128, 128, 16}, 4, {4, 2}),  mma({128, 96, 16}, 4, {4, 2}),   mma({128, 64, 32}, 3, {4, 2}),
    mma({64, 64, 16}, 4, {2, 2}),    mma({64, 64, 32}, 3, {2, 2, 2}), mma({32, 64, 32}, 4, {1, 2, 2}),
    mma({64, 32, 16}, 4, {2, 2}),    mma({32, 32, 32}, 4, {1, 1, 4}), mma({32, 32, 16}, 4, {2, 2}),
    mma({16, 32, 64}, 4, {1, 1, 4}), mma({16, 16, 64}, 4, {1, 1, 4}),
};
constexpr Config kC128[] = {
    swapped(mma({64, 64, 16}, 3, {4, 1})), swapped(mma({32, 64, 16}, 3, {2, 2})), swapped(mma({32, 32, 16}, 3, {2, 2})),
    mma({32, 32, 16}, 3, {2, 1, 2}),       mma({16, 32, 32}, 3, {1, 1, 4}),       mma({16, 16, 32}, 4, {1, 1, 4}),
    mma({16, 16, 32}, 4, {1, 1, 4}, 2),
};
constexpr Config kWidenedF32[] = {
    mma({64, 64, 32}, 4, {2, 2}),     mma({32, 64, 32}, 4, {1, 2, 2}), mma({32, 32, 64}, 4, {1, 1, 4}),
    mma({32, 32, 32}, 4, {2, 2}),     mma({16, 64, 32}, 3, {1, 4}),    mma({16, 32, 64}, 4, {1, 1, 4}),
    mma({16, 16, 128}, 3, {1, 1, 4}), mma({64, 64, 16}, 3, {2, 2}), mma({32, 32, 16}, 3, {2, 2}),
};
constexpr Config kWidenedC64[] = {
    mma({64, 64, 16}, 4, {2, 2}),
    mma({32, 32, 16}, 4, {2, 2}),
    mma({16, 32, 32}, 4, {1, 1, 4}),
    mma({16, 16, 64}, 3, {1, 1, 4}),
    mma({32, 64, 16}, 3, {2, 2}),
    mma({32, 32, 32}, 3, {2, 2, 2}),
};
constexpr Config kSplitF32[] = {
    mma({128, 64, 32}, 4, {4, 2}),   mma({64, 64, 32}, 4, {2, 2}),     mma({32, 64, 32}, 4, {1, 2, 2}),
    mma({32, 32, 64}, 4, {1, 1, 4}), mma({16, 16, 128}, 3, {1, 1, 8}),
};
constexpr Config kSplitC64[] = {
    mma({64, 64, 16}, 4, {2, 2}),
    mma({32, 64, 16}, 4, {1, 2, 2}),
    mma({32, 32, 32}, 4, {1, 1, 4}),
    mma({16, 16, 64}, 3, {1, 1, 8}),
};
constexpr Config kMoreTf32[] = {
    mma({64, 64, 32}, 4, {2, 2}),    mma({64, 64, 64}, 3, {2, 2, 2}),  mma({32, 64, 32}, 4, {1, 2, 2}),
    mma({32, 32, 64}, 4, {1, 1, 4}), mma({16, 16, 128}, 3, {1, 1, 4}),
};
// For 16-bit elements. Those of int8 are twice as deep.
constexpr Config kMoreNarrow[] = {
    mma({128, 64, 64}, 4, {2, 2}),    mma({64, 64, 128}, 3, {2, 2, 2}), mma({32, 64, 128}, 4, {1, 2, 2}),
    mma({16, 64, 128}, 4, {1, 2, 2}), mma({32, 32, 128}, 4, {1, 1, 4}), mma({16, 16, 256}, 4, {1, 1, 4}),
    mma({32, 32, 64}, 3, {2, 2}),
};
// For f32. Those of c64 are half as deep.
constexpr Config kMoreCores[] = {
    cores({64, 64, 16}, 4, {2, 2}), cores({32, 64, 32}, 4, {1, 2, 2}), cores({32, 32, 32}, 4, {1, 1, 4}),
    cores({32, 32, 16}, 3, {2, 2}), cores({16, 16, 64}, 4, {1, 1, 4}),
};

constexpr Config whole(int rows, int cols, int warps) {
  return {.tile = {rows, cols}, .backend = Backend::batched, .warps = {warps}};
}
constexpr Config kBatched[] = {
    whole(16, 16, 4), whole(16, 32, 4),  whole(32, 32, 4),  whole(16, 16, 8),  whole(16, 32, 8),
    whole(32, 32, 8), whole(16, 16, 16), whole(16, 32, 16), whole(32, 32, 16),
};

// Like all of Hopper's, these have the depth that they would have with 16-bit elements.
constexpr Config kHopperSplit[] = {
    {.tile = {128, 128, 64}, .cluster = {2, 1}},
    {.tile = {128, 128, 64}},
    {.tile = {128, 96, 64}},
    {.tile = {192, 96, 64}},
    {.tile = {128, 64, 64}},
    {.tile = {128, 32, 64}},
    {.tile = {128, 128, 64}, .swap = true},
    {.tile = {128, 96, 64}, .swap = true},
    {.tile = {128, 64, 64}, .swap = true},
    {.tile = {128, 32, 64}, .swap = true},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
};

constexpr Config kHopperComplex[] = {
    {.tile = {128, 96, 64}},
    {.tile = {128, 64, 64}},
    {.tile = {128, 32, 64}},
    {.tile = {128, 96, 64}, .swap = true},
    {.tile = {128, 64, 64}, .swap = true},
    {.tile = {128, 32, 64}, .swap = true},
    {.tile = {128, 64, 64}, .cluster = {1, 1, 2}},
};

constexpr Config kHopperF64[] = {
    {.tile = {128, 128, 64}}, {.tile = {128, 96, 64}}, {.tile = {128, 64, 128}},
    {.tile = {64, 96, 128}},  {.tile = {64, 64, 128}}, {.tile = {64, 32, 128}}, swapped({.tile = {64, 96, 128}}), swapped({.tile = {128, 96, 64}}), swapped({.tile = {64, 32, 128}}),
};

constexpr Config kHopperC128[] = {
    swapped({.tile = {64, 128, 128}}), swapped({.tile = {64, 96, 128}}), swapped({.tile = {64, 64, 128}}),
    swapped({.tile = {64, 32, 128}}),  {.tile = {64, 32, 128}}, {.tile = {64, 96, 128}},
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
      if (size_of(type) > 4) return kAmpereWide;
      return kAmpere;
    case Backend::volta:
      return kVolta;
    case Backend::cuda_cores:
      if (type == DataType::c64) return kCudaCoresC64;
      return kCudaCores;
    case Backend::half2:
      return kHalf2;
    case Backend::batched:
      return kBatched;
  }
  return {};
}

std::vector<Config> product_candidates(Backend backend, DataType type, Precision precision) {
  std::vector<Config> configs;
  const auto add = [&](std::span<const Config> listed, int element_bytes) {
    for (Config config : listed) {
      config.tile.k = config.tile.k * element_bytes / size_of(type);
      configs.push_back(config);
    }
  };
  const int size = size_of(type);
  if (backend != Backend::ampere || size <= 2 || precision == Precision::tf32)
    add(candidate_kernels(backend, type), size);
  if (backend == Backend::cuda_cores) add(kMoreCores, 4);
  if (backend != Backend::ampere) return configs;
  const bool splits = precision == Precision::f32x3;
  if (size <= 2) add(kMoreNarrow, 2);
  if (precision == Precision::tf32) add(kMoreTf32, size);
  if (type == DataType::f32 && precision != Precision::tf32)
    add(splits ? std::span<const Config>(kSplitF32) : kWidenedF32, size);
  if (type == DataType::c64) add(splits ? std::span<const Config>(kSplitC64) : kWidenedC64, size);
  if (type == DataType::f64) add(kF64, size);
  if (type == DataType::c128) add(kC128, size);
  return configs;
}

std::span<const Config> heavy_candidates(DataType type) {
  if (type == DataType::f32) return kHopperSplit;
  if (type == DataType::c64) return kHopperComplex;
  return type == DataType::f64 ? std::span<const Config>(kHopperF64) : kHopperC128;
}

std::span<const Config> packed_candidates() { return kHopperPacked; }

std::span<const Config> unaligned_candidates() { return kHopperUnaligned; }

std::span<const Config> grouped_candidates() { return kHopperGrouped; }

std::span<const Config> hopper_extras() { return kHopperExtras; }

std::span<const Config> last_resorts() { return kLastResorts; }

}  // namespace kukri::runtime
