// Architecture tags. A GEMM ignores them: its kernel suits the GPU that the program is built for.
#pragma once

#include <cutlass/cutlass.h>

namespace cutlass::arch {

#define KUKRI_TAG(capability)                                \
  struct Sm##capability {                                    \
    static constexpr int kMinComputeCapability = capability; \
  };
KUKRI_TAG(50)
KUKRI_TAG(60)
KUKRI_TAG(61)
KUKRI_TAG(70)
KUKRI_TAG(75)
KUKRI_TAG(80)
KUKRI_TAG(86)
KUKRI_TAG(89)
KUKRI_TAG(90)
#undef KUKRI_TAG

}  // namespace cutlass::arch
