// The tuning choices of a GEMM kernel, as one value.
#pragma once

#include <kukri/core/formula.hpp>
#include <kukri/core/integers.hpp>
#include <kukri/core/macros.hpp>

namespace kukri::gemm {

struct Extent {
  int m = 1;
  int n = 1;
  int k = 1;

  bool operator==(const Extent&) const = default;
};
KUKRI_FIELDS(Extent, m, n, k);

/// The instructions that do the work.
enum class Backend : uint8_t {
  hopper,      ///< sm_90a alone: TMA and wgmma, or for f64 and c128 mma.sync. f32 and c64 need tf32 or f32x3.
  ampere,      ///< sm_80 and later: cp.async and mma.sync, for any type. FP8 needs sm_89.
  volta,       ///< Any GPU: mma.m8n8k4, for f16. Only sm_70 and sm_75 have tensor cores for it.
  cuda_cores,  ///< Any GPU: fused multiply-adds, for f32 and c64.
  half2,       ///< Any GPU: paired multiply-adds, for f16 with f16 sums.
  batched,     ///< sm_80 and later: a block multiplies several whole matrices of a batch. For any type but FP8.
};

/// The enumerator's own spelling.
KUKRI_HOST_DEVICE constexpr const char* name_of(Backend backend) {
  return kukri::detail::name_in({"hopper", "ampere", "volta", "cuda_cores", "half2", "batched"}, backend);
}

enum class Schedule : uint8_t {
  cooperative,  ///< The consumers share each tile. It moves the fewest bytes per product.
  pingpong,     ///< Two consumers take tiles in turn, so one's epilogue runs under the other's products.
};

KUKRI_HOST_DEVICE constexpr const char* name_of(Schedule schedule) {
  return kukri::detail::name_in({"cooperative", "pingpong"}, schedule);
}

/// For Config::slices.
inline constexpr int kStreamK = 0;

struct Config {
  /// What a block multiplies in one step. <kukri/gemm/rules.hpp> has each back end's limits.
  Extent tile{128, 128, 64};
  /// Blocks that run together. Those along m share each load of B, and those along n each load of A. Those along
  /// k each sum a slice of K, and add up their sums in shared memory.
  Extent cluster{};
  /// Steps of A and B that shared memory holds. 0 means as many as fit on Hopper, and 3 for Backend::ampere.
  int stages = 0;
  Schedule schedule = Schedule::cooperative;
  /// Compute the transpose of D from the transposes of B and A, so that tile.m runs along N and tile.n along M.
  /// Functors still see the caller's rows and columns.
  bool swap = false;
  Backend backend = Backend::hopper;
  /// The tiles that do not fill a whole wave of the GPU are each cut into this many slices of K (split-K), or with
  /// kStreamK into whatever gives all SMs the same work. The slices' sums meet in the workspace.
  int slices = 1;
  /// Backend::half2 implies Precision::f16_sums.
  Precision precision = Precision::full;
  /// For an A or B whose lines do not start at multiples of 16 bytes. On Hopper, warps fetch f16 or bf16 that TMA
  /// cannot reach, which is quicker than an aligned copy where the product is small or reads the operand only once.
  /// Elsewhere cp.async copies elements of 4 or 8 bytes one by one.
  bool unaligned = false;
  /// How a block's warps share its tile, except on Hopper. Those along k each sum a part of every step. Zeros leave
  /// the choice open.
  Extent warps{0, 0, 0};
  /// On Hopper, 64, 128, 192 or 256 makes one kernel serve every tile.n that rounds up to this, so that tiles can fit
  /// each problem at no cost in compiles. With 0 it is compiled for tile.n alone.
  int widest = 0;

  bool operator==(const Config&) const = default;

  /// Whether f32 and c64 get what Precision::fma asks for.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool multiplies_by_fma() const {
    return backend == Backend::cuda_cores || (backend == Backend::batched && precision != Precision::tf32);
  }
  /// The precision that the kernel keeps.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Precision kept_precision() const {
    return backend == Backend::half2 ? Precision::f16_sums : precision;
  }
};
KUKRI_FIELDS(Config, tile, cluster, stages, schedule, swap, backend, slices, precision, unaligned, warps, widest);

}  // namespace kukri::gemm
