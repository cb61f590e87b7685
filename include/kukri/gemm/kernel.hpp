// The kernel that a Spec stands for.
#pragma once

#include <kukri/gemm/batched/kernel.hpp>
#include <kukri/gemm/hopper/kernel.hpp>
#include <kukri/gemm/multistage/kernel.hpp>

namespace kukri::gemm::detail {

template <Spec spec, class Functor>
using KernelFor = kukri::detail::Conditional<
    spec.config.backend == Backend::hopper, HopperKernel<spec, Functor>,
    kukri::detail::Conditional<spec.config.backend == Backend::batched, BatchedKernel<spec, Functor>,
                               MultistageKernel<spec, Functor>>>;

}  // namespace kukri::gemm::detail
