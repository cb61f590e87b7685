// The one __global__ function. A kernel is a class that it runs.
#pragma once

#include <kukri/arch/types.hpp>

namespace kukri {
namespace arch {

/// Whether the device pass now being compiled has the target's instructions. Always false in the host pass.
KUKRI_HOST_DEVICE constexpr bool compiling_for([[maybe_unused]] Target target) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  return runs_on(target, 90);
#elif defined(__CUDA_ARCH__)
  return target != Target::sm_90a && runs_on(target, __CUDA_ARCH__ / 10);
#else
  return false;
#endif
}

namespace detail {

/// Makes ptxas warn if it generates code for plain sm_90. The preprocessor cannot tell that build from one for sm_90a,
/// which also has a pass for compute_90, but ptxas only parses that.
KUKRI_DEVICE void warn_unless_sm_90a() {
#if __CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
  asm volatile(
      ".pragma \"kukri: this GEMM needs -arch=sm_90a, or kukri::runtime, to use TMA and wgmma; in sm_90 they are\";");
#endif
}

}  // namespace detail
}  // namespace arch

/// Runs `Body::run(arguments...)`, where `Body::kLaunch` is an arch::Launch.
///
/// For a GPU that lacks the kernel's instructions this compiles to nothing and allows a single thread, which is how
/// the host finds out before it launches.
template <class Body, class... Arguments>
__global__ void __launch_bounds__(arch::compiling_for(Body::kLaunch.target) ? Body::kLaunch.threads : 1,
                                  Body::kLaunch.blocks_per_sm) entry(const __grid_constant__ Arguments... arguments) {
  if constexpr (arch::compiling_for(Body::kLaunch.target)) Body::run(arguments...);
}

}  // namespace kukri
