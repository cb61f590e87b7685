#include "runtime/ops/gemm/candidates.hpp"

#include "runtime/ops/gemm/hopper_candidates.hpp"

namespace kukri::runtime {
namespace {

using gemm::Backend;
using gemm::Config;

// All but the first fit the 99 KiB of shared memory of the smaller GPUs.
constexpr Config kAmpere[] = {
    {.tile = {128, 256, 64}, .backend = Backend::ampere},
    {.tile = {128, 256, 32}, .stages = 4, .backend = Backend::ampere},
    {.tile = {128, 128, 64}, .backend = Backend::ampere},
    {.tile = {64, 128, 64}, .backend = Backend::ampere},
    {.tile = {64, 64, 64}, .backend = Backend::ampere},
};

// For int8 and FP8.
constexpr Config kAmpereBytes[] = {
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

constexpr Config kF64[] = {
    mma({128, 128, 16}, 4, {4, 2}),  mma({128, 96, 16}, 4, {4, 2}),   mma({128, 64, 32}, 3, {4, 2}),
    mma({64, 64, 16}, 4, {2, 2}),    mma({64, 64, 32}, 3, {2, 2, 2}), mma({32, 64, 32}, 4, {1, 2, 2}),
    mma({64, 32, 16}, 4, {2, 2}),    mma({32, 32, 32}, 4, {1, 1, 4}), mma({32, 32, 16}, 4, {2, 2}),
    mma({16, 32, 64}, 4, {1, 1, 4}), mma({16, 16, 64}, 4, {1, 1, 4}),
};
// A lane's two neighbours of c128 take a store each. So only a swapped kernel fills whole sectors of a row-major D.
constexpr Config kC128[] = {
    swapped(mma({64, 64, 16}, 3, {4, 1})), swapped(mma({32, 64, 16}, 3, {2, 2})), swapped(mma({32, 32, 16}, 3, {2, 2})),
    mma({32, 32, 16}, 3, {2, 1, 2}),       mma({16, 32, 32}, 3, {1, 1, 4}),       mma({16, 16, 32}, 4, {1, 1, 4}),
    mma({16, 16, 32}, 4, {1, 1, 4}, 2),
};
constexpr Config kWidenedF32[] = {
    mma({64, 64, 32}, 4, {2, 2}),     mma({32, 64, 32}, 4, {1, 2, 2}), mma({32, 32, 64}, 4, {1, 1, 4}),
    mma({32, 32, 32}, 4, {2, 2}),     mma({16, 64, 32}, 3, {1, 4}),    mma({16, 32, 64}, 4, {1, 1, 4}),
    mma({16, 16, 128}, 3, {1, 1, 4}), mma({64, 64, 16}, 3, {2, 2}),    mma({32, 32, 16}, 3, {2, 2}),
};
constexpr Config kWidenedC64[] = {
    mma({64, 64, 16}, 4, {2, 2}),    mma({32, 32, 16}, 4, {2, 2}), mma({16, 32, 32}, 4, {1, 1, 4}),
    mma({16, 16, 64}, 3, {1, 1, 4}), mma({32, 64, 16}, 3, {2, 2}), mma({32, 32, 32}, 3, {2, 2, 2}),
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
// For 16-bit elements. Those of int8 and FP8 are twice as deep.
constexpr Config kMoreNarrow[] = {
    mma({128, 64, 64}, 4, {2, 2}),    mma({64, 64, 128}, 3, {2, 2, 2}), mma({32, 64, 128}, 4, {1, 2, 2}),
    mma({16, 64, 128}, 4, {1, 2, 2}), mma({32, 32, 128}, 4, {1, 1, 4}), mma({16, 16, 256}, 4, {1, 1, 4}),
    mma({32, 32, 64}, 3, {2, 2}),
};
// For where registers allow a warp only 32 x 32 sums.
constexpr Config kMoreFp8[] = {mma({128, 64, 128}, 3, {4, 2})};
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
      return fixed_width_candidates();
    case Backend::ampere:
      if (size_of(type) == 1) return kAmpereBytes;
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
  if (is_fp8(type)) add(kMoreFp8, size);
  if (precision == Precision::tf32) add(kMoreTf32, size);
  if (type == DataType::f32 && precision != Precision::tf32)
    add(splits ? std::span<const Config>(kSplitF32) : kWidenedF32, size);
  if (type == DataType::c64) add(splits ? std::span<const Config>(kSplitC64) : kWidenedC64, size);
  if (type == DataType::f64) add(kF64, size);
  if (type == DataType::c128) add(kC128, size);
  return configs;
}

}  // namespace kukri::runtime
