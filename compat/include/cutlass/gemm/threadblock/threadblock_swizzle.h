// Tags for the order of tiles. A GEMM ignores them, since kukri's scheduler has its own.
#pragma once

#include <cutlass/gemm/gemm.h>

namespace cutlass::gemm::threadblock {

template <int N = 1>
struct GemmIdentityThreadblockSwizzle {};
struct GemmBatchedIdentityThreadblockSwizzle {};
struct GemmSplitKHorizontalThreadblockSwizzle {};

}  // namespace cutlass::gemm::threadblock
